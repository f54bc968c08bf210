/* Opens, sends on, evicts and closes outbound channels. */
#include "extensions/nats/outbound.h"

#include "extensions/nats/state.h"

void outbound_init(cay_nats *nats) {
    outbound_table *table = &nats->outbound;
    table->by_address = HASH_TABLE_OF(outbound_channel, by_address, address, nats->hash_seed);
    table->by_port = HASH_TABLE_OF(outbound_channel, by_port, proxy.port, nats->hash_seed);
    table->by_id = HASH_TABLE_OF(outbound_channel, by_id, id, nats->hash_seed);
    list_init(&table->by_recency[false]);
    list_init(&table->by_recency[true]);
}

void outbound_mark_used(cay_nats *nats, outbound_channel *self) {
    self->last_used_tick = nats->tick_count;
    if (self->in_recency.next) list_remove(&self->in_recency);
    list_append(&nats->outbound.by_recency[self->is_named], &self->in_recency);
}

cay_status outbound_enqueue(proxy *base, vector *body, cay_port reply_port) {
    outbound_channel *self = (outbound_channel *)base;
    cay_nats *nats = base->nats;
    if (nats->is_closing) return cay_proxy_error(CAY_CLOSED, "the connection is closing");
    if (self->last_used_tick != nats->tick_count) outbound_mark_used(nats, self);
    if (self->spent - self->credited >= CAY_NATS_WINDOW_BYTES) {
        self->has_blocked_sender = true;
        return cay_proxy_error(CAY_FULL, "%zu bytes have not entered the remote port yet",
                               (size_t)(self->spent - self->credited));
    }
    frame header = {.kind = reply_port.id ? FRAME_CALL : FRAME_SEND, .channel_id = self->id};
    if (reply_port.id &&
        !(header.call_id = call_start(nats, self->session, &self->calls, reply_port)))
        return report_no_memory("a remote call");
    size_t cost = body->size + MESSAGE_COST;
    if (!session_put_frame(nats, self->session, header, body))
        return cay_proxy_error(CAY_CLOSED, "%s", self->session->error);
    self->spent += cost;
    if (!reply_port.id) self->spent_at_last_send = self->spent;
    return CAY_OK;
}

static cay_status send_on_channel(const void *message, void *self) {
    return proxy_send_or_call(self, message, outbound_enqueue);
}

void outbound_close(cay_nats *nats, outbound_channel *self, const wire_result *result) {
    if (!list_is_empty(&self->calls)) {
        wire_result call_result = *result;
        if (result->status != CAY_DISCONNECTED) call_result.status = CAY_CLOSED;
        calls_fail(nats, &self->calls, &call_result);
    }
    hash_table_remove(&nats->outbound.by_address, self);
    hash_table_remove(&nats->outbound.by_port, self);
    hash_table_remove(&nats->outbound.by_id, self);
    list_remove(&self->in_session);
    list_remove(&self->in_recency);
    proxy_close(&self->proxy, result->status, result->detail);
}

/* A cay_port is a plain value, so no one can tell whether the program still has it. The closest
 * evidence is that nothing is in flight, nobody waits on it, and it has long been unused. */
static bool evict_from(cay_nats *nats, list_node *by_recency) {
    while (!list_is_empty(by_recency)) {
        outbound_channel *oldest = LIST_ITEM(by_recency->next, outbound_channel, in_recency);
        if (nats->tick_count - oldest->last_used_tick <= TICKS_PER_TIMEOUT) return false;
        if (oldest->spent != oldest->credited || !list_is_empty(&oldest->calls) ||
            cay_proxy_close_if_unused(oldest->proxy.port)) {
            outbound_mark_used(nats, oldest);
            continue;
        }
        /* The peer rejects an empty message, and so frees its end of the channel. */
        session_put_frame(nats, oldest->session,
                          (frame){.kind = FRAME_SEND, .channel_id = oldest->id}, nullptr);
        outbound_close(nats, oldest, &(wire_result){.status = CAY_CLOSED});
        return true;
    }
    return false;
}

static outbound_channel *open_channel(cay_nats *nats, const port_address *address) {
    session *owner = session_get(nats, &address->node);
    outbound_channel *self =
        owner ? proxy_open(nats, sizeof *self, (cay_proxy_hooks){.send = send_on_channel})
              : nullptr;
    if (!self) return nullptr;
    self->session = owner;
    self->address = *address;
    self->id = connection_allocate_id(nats);
    list_init(&self->calls);
    hash_table_insert(&nats->outbound.by_address, self);
    hash_table_insert(&nats->outbound.by_port, self);
    hash_table_insert(&nats->outbound.by_id, self);
    list_append(&owner->outbound_channels, &self->in_session);

    /* Opened now and not at the first send, so that watchers learn of the port's end. */
    uint8_t storage[ITEM_HEAD_MAX_BYTES + sizeof(token)];
    vector body = VECTOR_IN(storage);
    item_put_string(&body, ITEM_BYTES, &address->port, sizeof address->port);
    session_put_frame(nats, owner, (frame){.kind = FRAME_OPEN, .channel_id = self->id}, &body);
    return self;
}

cay_status outbound_get(cay_nats *nats, const port_address *address, bool is_named,
                        outbound_channel **channel) {
    outbound_table *table = &nats->outbound;
    outbound_channel *self = hash_table_find(&table->by_address, address);
    if (!self && table->by_address.count >= nats->max_ports &&
        !evict_from(nats, &table->by_recency[false]) &&
        !evict_from(nats, &table->by_recency[true])) {
        (void)cay_proxy_error(CAY_NO_MEMORY,
                              "the connection has its limit of %zu remote ports, and none is idle",
                              nats->max_ports);
        return CAY_NO_MEMORY;
    }
    if (!self && !(self = open_channel(nats, address))) return report_no_memory("a remote port");
    self->is_named |= is_named;
    outbound_mark_used(nats, self);
    *channel = self;
    return CAY_OK;
}

outbound_channel *outbound_find(cay_nats *nats, const session *owner, uint64_t id) {
    outbound_channel *self = hash_table_find(&nats->outbound.by_id, &id);
    return self && self->session == owner ? self : nullptr;
}

bool outbound_add_credit(cay_nats *nats, outbound_channel *self, uint64_t credit) {
    if (credit > self->spent - self->credited) {
        session_fail(nats, self->session, "protocol error: credit for more than was sent");
        return false;
    }
    self->credited += credit;
    if (!self->has_blocked_sender || self->spent - self->credited > CAY_NATS_WINDOW_BYTES / 2)
        return false;
    self->has_blocked_sender = false;
    cay_proxy_room(self->proxy.port);
    return true;
}
