/* Sends FIND with exponential backoff, and turns a FOUND into a port. */
#include "extensions/nats/lookup.h"

#include "base/arithmetic.h"
#include "extensions/nats/state.h"
#include <stdckdint.h>

static constexpr uint64_t MIN_RETRY_DELAY = CAY_MS(10);
static constexpr uint64_t MAX_RETRY_DELAY = CAY_MS(250);

typedef struct lookup {
    uint64_t request_id;
    bool is_balanced;
    cay_port reply_port;
    cay_port balancer_port; /* once the name has proved to be shared, while its slots fill */
    uint64_t deadline, retry_delay;
    cay_task timer;
    hash_node by_request;
    list_node in_all;
    char name[];
} lookup;

void lookups_init(cay_nats *nats) {
    nats->lookups.by_request = HASH_TABLE_OF(lookup, by_request, request_id, nats->hash_seed);
    list_init(&nats->lookups.all);
}

static void free_lookup(cay_nats *nats, lookup *self) {
    if (self->timer.id) cay_cancel(self->timer);
    hash_table_remove(&nats->lookups.by_request, self);
    list_remove(&self->in_all);
    free(self);
}

static void fail_lookup(cay_nats *nats, lookup *self, cay_status status) {
    cay_proxy_fail_call(self->reply_port, status, cay_error_detail());
    free_lookup(nats, self);
}

static void complete_lookup(cay_nats *nats, lookup *self, cay_port port) {
    cay_nats_found *result = cay_try_new(cay_nats_found);
    if (result) result->port = port;
    cay_status status = result ? cay_send(self->reply_port, result) : report_no_memory("a lookup");
    if (status)
        fail_lookup(nats, self, status);
    else
        free_lookup(nats, self);
}

static cay_status report_timeout(const cay_nats *nats, const lookup *self) {
    const char *error = nats->client.last_error;
    if (!nats->client.is_connected)
        return cay_proxy_error(CAY_DISCONNECTED, "there is no NATS server: %s", error);
    char name[DETAIL_BYTES / 4];
    text_sanitize(name, sizeof name, self->name, strlen(self->name));
    return cay_proxy_error(CAY_NOT_FOUND, "no exporter of \"%s\" responded%s%s", name,
                           *error ? "; the server's last error: " : "", error);
}

static cay_callback on_timer;

static cay_status set_timer(lookup *self, uint64_t delay) {
    if (self->timer.id) cay_cancel(self->timer);
    return cay_after(min_u64(delay, saturating_sub(self->deadline, cay_now())), on_timer, self,
                     &self->timer);
}

static void send_request(cay_nats *nats, lookup *self) {
    cay_status status = set_timer(self, self->retry_delay);
    self->retry_delay = min_u64(2 * self->retry_delay, MAX_RETRY_DELAY);
    if (status)
        fail_lookup(nats, self, status);
    else
        transmit_find(nats, self->name, self->request_id);
}

static void on_timer(void *context) {
    cay_nats *nats = connection_lock_current();
    lookup *self = context;
    self->timer = (cay_task){};
    if (!balancer_is_open(nats, self->name, self->balancer_port))
        self->balancer_port = (cay_port){};
    if (self->balancer_port.id)
        complete_lookup(nats, self, self->balancer_port); /* some member is not responding */
    else if (cay_now() >= self->deadline)
        fail_lookup(nats, self, report_timeout(nats, self));
    else
        send_request(nats, self);
    transmit_and_unlock(nats);
}

static void on_reply_port_closed(cay_status, void *, void *request_id) {
    cay_nats *nats = connection_lock_current();
    lookup *self = find_by_context(&nats->lookups.by_request, request_id);
    if (self) free_lookup(nats, self);
    connection_unlock(nats);
}

cay_status lookup_start(cay_nats *nats, const char *name, uint64_t timeout, bool is_balanced,
                        cay_port reply_port) {
    lookup *self = malloc(sizeof *self + strlen(name) + 1);
    if (!self) return report_no_memory("a lookup");
    *self = (lookup){.request_id = connection_allocate_id(nats),
                     .is_balanced = is_balanced,
                     .reply_port = reply_port,
                     .retry_delay = MIN_RETRY_DELAY};
    memcpy(self->name, name, strlen(name) + 1);
    if (ckd_add(&self->deadline, cay_now(), timeout)) self->deadline = CAY_FOREVER;
    hash_table_insert(&nats->lookups.by_request, self);
    list_append(&nats->lookups.all, &self->in_all);
    cay_status status = cay_proxy_observe(reply_port, on_reply_port_closed,
                                          context_from_id(self->request_id), nullptr);
    if (status)
        free_lookup(nats, self);
    else
        send_request(nats, self);
    return status;
}

static void handle_exporter(cay_nats *nats, lookup *self, const port_address *exporter,
                            bool is_shared) {
    cay_port port = {};
    cay_status status;
    if (is_shared && self->is_balanced) {
        status = balancer_join(nats, self->name, exporter, &self->balancer_port);
        if (!status) status = set_timer(self, MAX_RETRY_DELAY);
    } else {
        status = address_to_port(nats, exporter, true, &port);
    }
    if (status)
        fail_lookup(nats, self, status);
    else if (port.id)
        complete_lookup(nats, self, port);
}

void lookups_handle_found(cay_nats *nats, const packet *response) {
    if (reader_get_remaining(&response->payload) != sizeof(port_address)) return;
    const port_address *exporter = (const port_address *)response->payload.cursor;
    lookup *requester = hash_table_find(&nats->lookups.by_request, &response->request_id);
    if (requester) {
        if (!requester->balancer_port.id)
            handle_exporter(nats, requester, exporter, response->is_shared);
        return;
    }
    cay_port filled = balancer_add_member(nats, response->request_id, exporter);
    if (!filled.id) return;
    FOR_EACH_ENTRY (lookup, self, &nats->lookups.all, in_all) {
        if (cay_port_equal(self->balancer_port, filled)) complete_lookup(nats, self, filled);
    }
}

void lookups_fail_all(cay_nats *nats) {
    FOR_EACH_ENTRY (lookup, self, &nats->lookups.all, in_all)
        fail_lookup(nats, self, cay_proxy_error(CAY_CLOSED, "the connection is closing"));
}
