/* Ports and their addresses. A local port gets a random token when it is first exported or sent,
 * and keeps it until it closes. Nothing else leads from the wire to a port. */
#ifndef NATS_EXPORTED_PORT_H
#define NATS_EXPORTED_PORT_H

#include "extensions/nats/session.h"

typedef struct exported_port {
    cay_port port;
    token token;
    hash_node by_port, by_token;
    list_node in_table;
    list_node inbound_channels; /* the gateway's */
} exported_port;

typedef struct exported_port_table {
    hash_table by_port, by_token;
    list_node unobserved, observed; /* whether the gateway will learn when the port closes */
} exported_port_table;

void exported_ports_init(cay_nats *nats);

/* The address of a remote port, or of a local one, which this exports. */
[[nodiscard]] cay_status port_to_address(cay_nats *nats, cay_port port, port_address *address);

/* Whether port_to_address has succeeded for `port`, and the gateway has not seen it close since. */
bool port_has_address(const cay_nats *nats, cay_port port);

/* For the gateway. The address of a local port that has closed gives the zero port. */
[[nodiscard]] cay_status address_to_port(cay_nats *nats, const port_address *address, bool is_named,
                                         cay_port *port);

/* Both require that there are no inbound channels. */
void exported_port_free(cay_nats *nats, exported_port *self);
void exported_ports_free(cay_nats *nats);

#endif
