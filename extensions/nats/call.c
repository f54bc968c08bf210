/* Matches replies with pending calls, and tells the callee about cancelled ones. */
#include "extensions/nats/call.h"

#include "extensions/nats/state.h"

typedef struct pending_call {
    uint64_t id;
    session *callee;
    cay_port reply_port;
    hash_node by_id;
    list_node in_channel, in_unobserved;
} pending_call;

void calls_init(cay_nats *nats) {
    nats->calls.by_id = HASH_TABLE_OF(pending_call, by_id, id, nats->hash_seed);
    list_init(&nats->calls.unobserved);
}

uint64_t call_start(cay_nats *nats, session *callee, list_node *channel_calls,
                    cay_port reply_port) {
    pending_call *self = malloc(sizeof *self);
    if (!self) return 0;
    *self = (pending_call){connection_allocate_id(nats), callee, .reply_port = reply_port};
    hash_table_insert(&nats->calls.by_id, self);
    list_append(channel_calls, &self->in_channel);
    list_append(&nats->calls.unobserved, &self->in_unobserved);
    return self->id;
}

/* Both return the reply port. */

static cay_port remove_call(cay_nats *nats, pending_call *self) {
    cay_port reply_port = self->reply_port;
    hash_table_remove(&nats->calls.by_id, self);
    list_remove(&self->in_channel);
    if (self->in_unobserved.next) list_remove(&self->in_unobserved);
    free(self);
    return reply_port;
}

static cay_port cancel_call(cay_nats *nats, pending_call *self) {
    session_put_frame(nats, self->callee, (frame){.kind = FRAME_CANCEL, .call_id = self->id},
                      nullptr);
    return remove_call(nats, self);
}

void call_complete(cay_nats *nats, const session *source, const frame *response) {
    connection_lock(nats);
    pending_call *self = hash_table_find(&nats->calls.by_id, &response->call_id);
    cay_port reply_port = self && self->callee == source ? remove_call(nats, self) : (cay_port){};
    connection_unlock(nats);
    if (!reply_port.id) return;

    wire_result failure;
    if (response->kind == FRAME_FAILED) {
        failure = wire_read_result(response);
        if (!failure.status) failure.status = CAY_FAILED;
    } else {
        void *value;
        cay_status status =
            wire_decode_message(&nats->codec, response->body, response->size, &value);
        if (!status) status = cay_send(reply_port, value);
        if (!status) return;
        failure = wire_make_result(status, cay_error_detail());
    }
    connection_lock(nats);
    reply_fail(nats, reply_port, &failure);
    connection_unlock(nats);
}

void calls_fail(cay_nats *nats, list_node *channel_calls, const wire_result *result) {
    FOR_EACH_ENTRY (pending_call, self, channel_calls, in_channel)
        reply_fail(nats, cancel_call(nats, self), result);
}

static void on_reply_port_closed(cay_status, void *, void *id) {
    cay_nats *nats = connection_lock_current();
    pending_call *self = find_by_context(&nats->calls.by_id, id);
    if (self) cancel_call(nats, self);
    transmit_and_unlock(nats);
}

/* If memory is exhausted, the rest wait for the next tick. */
void calls_tick(cay_nats *nats) {
    FOR_EACH_ENTRY (pending_call, self, &nats->calls.unobserved, in_unobserved) {
        if (cay_proxy_observe(self->reply_port, on_reply_port_closed, context_from_id(self->id),
                              nullptr))
            return;
        list_remove(&self->in_unobserved);
    }
}
