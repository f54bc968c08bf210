/* Converts between ports and addresses. */
#include "extensions/nats/exported_port.h"

#include "extensions/nats/state.h"

void exported_ports_init(cay_nats *nats) {
    exported_port_table *table = &nats->exported_ports;
    table->by_port = HASH_TABLE_OF(exported_port, by_port, port, nats->hash_seed);
    table->by_token = HASH_TABLE_OF(exported_port, by_token, token, nats->hash_seed);
    list_init(&table->unobserved);
    list_init(&table->observed);
}

static cay_status export_port(cay_nats *nats, cay_port port, token *port_token) {
    if (nats->has_exited) return cay_proxy_error(CAY_CLOSED, "the connection is closed");
    cay_status status = fill_random(port_token, sizeof *port_token);
    if (status) return status;
    exported_port *self = malloc(sizeof *self);
    if (!self) return report_no_memory("an exported port");
    *self = (exported_port){.port = port, .token = *port_token};
    list_init(&self->inbound_channels);
    hash_table_insert(&nats->exported_ports.by_port, self);
    hash_table_insert(&nats->exported_ports.by_token, self);
    list_append(&nats->exported_ports.unobserved, &self->in_table);
    return CAY_OK;
}

cay_status port_to_address(cay_nats *nats, cay_port port, port_address *address) {
    outbound_channel *remote = hash_table_find(&nats->outbound.by_port, &port);
    if (remote) {
        outbound_mark_used(nats, remote);
        *address = remote->address;
        return CAY_OK;
    }
    address->node = nats->node;
    const exported_port *self = hash_table_find(&nats->exported_ports.by_port, &port);
    if (!self) return export_port(nats, port, &address->port);
    address->port = self->token;
    return CAY_OK;
}

bool port_has_address(const cay_nats *nats, cay_port port) {
    return hash_table_find(&nats->exported_ports.by_port, &port) ||
           hash_table_find(&nats->outbound.by_port, &port);
}

cay_status address_to_port(cay_nats *nats, const port_address *address, bool is_named,
                           cay_port *port) {
    if (!memcmp(&address->node, &nats->node, sizeof nats->node)) {
        const exported_port *self = hash_table_find(&nats->exported_ports.by_token, &address->port);
        *port = self ? self->port : (cay_port){};
        return CAY_OK;
    }
    outbound_channel *remote;
    cay_status status = outbound_get(nats, address, is_named, &remote);
    if (!status) *port = remote->proxy.port;
    return status;
}

void exported_port_free(cay_nats *nats, exported_port *self) {
    hash_table_remove(&nats->exported_ports.by_port, self);
    hash_table_remove(&nats->exported_ports.by_token, self);
    list_remove(&self->in_table);
    free(self);
}

void exported_ports_free(cay_nats *nats) {
    list_splice(&nats->exported_ports.observed, &nats->exported_ports.unobserved);
    FOR_EACH_ENTRY (exported_port, self, &nats->exported_ports.observed, in_table)
        exported_port_free(nats, self);
}
