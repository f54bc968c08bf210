/* Proxies that carry one reply back to a remote caller. */
#include "extensions/nats/reply.h"

#include "extensions/nats/state.h"

typedef struct remote_reply {
    proxy proxy;
    session_key call;
    hash_node by_call, by_port;
    list_node in_session;
} remote_reply;

void replies_init(cay_nats *nats) {
    nats->replies.by_call = HASH_TABLE_OF(remote_reply, by_call, call, nats->hash_seed);
    nats->replies.by_port = HASH_TABLE_OF(remote_reply, by_port, proxy.port, nats->hash_seed);
}

static void close_reply(cay_nats *nats, remote_reply *self) {
    hash_table_remove(&nats->replies.by_call, self);
    hash_table_remove(&nats->replies.by_port, self);
    list_remove(&self->in_session);
    proxy_close(&self->proxy, CAY_CLOSED, "the call has been answered or cancelled");
}

static cay_status enqueue_reply(proxy *base, vector *body, cay_port) {
    remote_reply *self = (remote_reply *)base;
    session *caller = self->call.session;
    frame header = {.kind = FRAME_REPLY, .call_id = self->call.id};
    bool is_queued = session_put_frame(base->nats, caller, header, body);
    close_reply(base->nats, self);
    return is_queued ? CAY_OK : cay_proxy_error(CAY_CLOSED, "%s", caller->error);
}

static cay_status send_reply(const void *message, void *self) {
    return proxy_send(self, message, (cay_port){}, enqueue_reply);
}

static void fail_remote_call(cay_nats *nats, remote_reply *self, const wire_result *result) {
    frame header = {.kind = FRAME_FAILED, .call_id = self->call.id};
    session_put_result(nats, self->call.session, header, result);
    close_reply(nats, self);
}

static cay_status send_error(cay_status status, const char *detail, void *context) {
    remote_reply *self = context;
    cay_nats *nats = self->proxy.nats;
    wire_result result = wire_make_result(status, detail);
    connection_lock(nats);
    bool is_closed = self->proxy.is_closed;
    if (!is_closed) fail_remote_call(nats, self, &result);
    transmit_and_unlock(nats);
    return is_closed ? cay_proxy_error(CAY_CLOSED, "the remote call has already ended") : CAY_OK;
}

cay_port reply_open(cay_nats *nats, session *caller, uint64_t call_id) {
    session_key call = {caller, call_id};
    bool is_duplicate = hash_table_find(&nats->replies.by_call, &call);
    cay_proxy_hooks hooks = {.send = send_reply, .fail = send_error};
    remote_reply *self = is_duplicate ? nullptr : proxy_open(nats, sizeof *self, hooks);
    if (!self) {
        session_fail(nats, caller,
                     is_duplicate ? "protocol error: duplicate call id"
                                  : "cannot allocate memory for a reply port");
        return (cay_port){};
    }
    self->call = call;
    hash_table_insert(&nats->replies.by_call, self);
    hash_table_insert(&nats->replies.by_port, self);
    list_append(&caller->replies, &self->in_session);
    return self->proxy.port;
}

void reply_cancel(cay_nats *nats, session *caller, uint64_t call_id) {
    remote_reply *self = hash_table_find(&nats->replies.by_call, &(session_key){caller, call_id});
    if (self) close_reply(nats, self);
}

void replies_close(cay_nats *nats, session *caller) {
    FOR_EACH_ENTRY (remote_reply, self, &caller->replies, in_session) close_reply(nats, self);
}

void reply_fail(cay_nats *nats, cay_port reply_port, const wire_result *result) {
    if (cay_proxy_is_reply(reply_port))
        cay_proxy_fail_call(reply_port, result->status, result->detail);
    remote_reply *self = hash_table_find(&nats->replies.by_port, &reply_port);
    if (self) fail_remote_call(nats, self, result);
}

static bool is_reply_port(cay_nats *nats, cay_port port) {
    if (cay_proxy_is_reply(port)) return true;
    connection_lock(nats);
    bool is_remote_reply = hash_table_find(&nats->replies.by_port, &port);
    connection_unlock(nats);
    return is_remote_reply;
}

cay_status proxy_send_or_call(proxy *self, const void *message, proxy_enqueue *enqueue) {
    const cay_request *request = cay_as(cay_request, message);
    if (request && is_reply_port(self->nats, request->reply))
        return proxy_send(self, request->body, request->reply, enqueue);
    return proxy_send(self, message, (cay_port){}, enqueue);
}
