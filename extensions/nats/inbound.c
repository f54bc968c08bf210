/* Decodes peers' messages, sends them to local ports, and returns credit. */
#include "extensions/nats/inbound.h"

#include "extensions/nats/state.h"

enum { CREDIT_BATCH_BYTES = CAY_NATS_WINDOW_BYTES / 8 };

typedef struct waiting_message {
    list_node link;
    cay_port reply_port;
    size_t size;
    uint8_t body[];
} waiting_message;

typedef struct inbound_channel {
    session_key key;
    cay_port port;
    uint64_t credit;
    /* The port has rejected a message as closed. A stopping isolate still replies to earlier calls,
     * so the channel stays until it has ended; but nothing later is delivered or credited. */
    bool is_sealed;
    list_node waiting; /* unless it is empty, `writable_task` is pending */
    uint64_t waiting_cost;
    cay_task writable_task;
    hash_node by_key;
    list_node in_session, in_port, in_with_credit;
} inbound_channel;

void inbound_init(cay_nats *nats) {
    nats->inbound.by_key = HASH_TABLE_OF(inbound_channel, by_key, key, nats->hash_seed);
    list_init(&nats->inbound.with_credit);
}

static void send_credit(cay_nats *nats, inbound_channel *self) {
    if (!self->credit) return;
    frame header = {.kind = FRAME_CREDIT, .channel_id = self->key.id, .credit = self->credit};
    session_put_frame(nats, self->key.session, header, nullptr);
    self->credit = 0;
    list_remove(&self->in_with_credit);
}

void inbound_send_all_credit(cay_nats *nats) {
    FOR_EACH_ENTRY (inbound_channel, self, &nats->inbound.with_credit, in_with_credit)
        send_credit(nats, self);
}

static void drop_first_waiting(inbound_channel *self) {
    waiting_message *first = LIST_ITEM(list_pop_first(&self->waiting), waiting_message, link);
    self->waiting_cost -= first->size + MESSAGE_COST;
    free(first);
}

static void free_channel(cay_nats *nats, inbound_channel *self) {
    if (self->writable_task.id) cay_cancel(self->writable_task);
    while (!list_is_empty(&self->waiting)) drop_first_waiting(self);
    hash_table_remove(&nats->inbound.by_key, self);
    list_remove(&self->in_session);
    list_remove(&self->in_port);
    if (self->credit) list_remove(&self->in_with_credit);
    nats->inbound.last_used = nullptr;
    free(self);
}

void inbound_free_channels(cay_nats *nats, session *source) {
    FOR_EACH_ENTRY (inbound_channel, self, &source->inbound_channels, in_session)
        free_channel(nats, self);
}

/* The peer then fails the channel's calls, and cancels them here. */
static void close_channel(cay_nats *nats, inbound_channel *self, const wire_result *result) {
    send_credit(nats, self);
    frame header = {.kind = FRAME_CLOSED, .channel_id = self->key.id};
    session_put_result(nats, self->key.session, header, result);
    free_channel(nats, self);
}

static void on_port_closed(cay_status status, void *, void *context) {
    exported_port *port = context;
    wire_result result =
        wire_make_result(status, status ? cay_error_detail() : "the isolate has ended");
    cay_nats *nats = connection_lock_current();
    FOR_EACH_ENTRY (inbound_channel, self, &port->inbound_channels, in_port)
        close_channel(nats, self, &result);
    exported_port_free(nats, port);
    transmit_and_unlock(nats);
}

/* If memory is exhausted, the rest wait for the next call. */
void inbound_observe_ports(cay_nats *nats) {
    FOR_EACH_ENTRY (exported_port, port, &nats->exported_ports.unobserved, in_table) {
        if (cay_proxy_observe(port->port, on_port_closed, port, nullptr)) return;
        list_remove(&port->in_table);
        list_append(&nats->exported_ports.observed, &port->in_table);
    }
}

static exported_port *find_requested_port(cay_nats *nats, const frame *request) {
    if (!request->body) return nullptr;
    item_head body;
    item_read(&(reader){request->body, request->body + request->size}, &body);
    bool is_token = body.kind == ITEM_BYTES && body.argument == sizeof(token);
    return is_token ? hash_table_find(&nats->exported_ports.by_token, body.data) : nullptr;
}

void inbound_open(cay_nats *nats, session *source, const frame *request) {
    session_key key = {source, request->channel_id};
    if (hash_table_find(&nats->inbound.by_key, &key)) {
        session_fail(nats, source, "protocol error: duplicate channel id");
        return;
    }
    exported_port *port = find_requested_port(nats, request);
    inbound_channel *self =
        port && nats->inbound.by_key.count < nats->max_ports ? malloc(sizeof *self) : nullptr;
    if (!self) {
        wire_result result =
            port ? wire_make_result(CAY_NO_MEMORY, "the peer is at max_ports, or out of memory")
                 : wire_make_result(CAY_CLOSED, "the remote port is closed");
        session_put_result(nats, source, (frame){.kind = FRAME_CLOSED, .channel_id = key.id},
                           &result);
        return;
    }
    *self = (inbound_channel){.key = key, .port = port->port};
    list_init(&self->waiting);
    hash_table_insert(&nats->inbound.by_key, self);
    list_append(&source->inbound_channels, &self->in_session);
    list_append(&port->inbound_channels, &self->in_port);
}

/* Delivery. These run without the lock. */

static void wrap_in_request(void *context) {
    void **message = context;
    cay_request *request = cay_new(cay_request);
    cay_set(request, body, *message);
    *message = request;
}

static cay_status decode_and_send(cay_nats *nats, cay_port port, const uint8_t *body, size_t size,
                                  cay_port reply_port) {
    void *message;
    cay_status status = wire_decode_message(&nats->codec, body, size, &message);
    if (!status && reply_port.id) status = cay_try(wrap_in_request, &message);
    if (!status && reply_port.id) ((cay_request *)message)->reply = reply_port;
    return status ? status : cay_send(port, message);
}

typedef enum delivery_result { DELIVERY_DONE, DELIVERY_BLOCKED, DELIVERY_CLOSED } delivery_result;

static delivery_result report_failure(cay_nats *nats, inbound_channel *self, cay_status status,
                                      cay_port reply_port) {
    self->is_sealed |= status == CAY_CLOSED;
    /* Nobody waits for a plain message, and continuing without it would hide a gap. */
    bool must_close = !reply_port.id && !self->is_sealed;
    wire_result result = wire_make_result(status, cay_error_detail());
    connection_lock(nats);
    if (reply_port.id) reply_fail(nats, reply_port, &result);
    if (must_close) close_channel(nats, self, &result);
    connection_unlock(nats);
    return must_close ? DELIVERY_CLOSED : DELIVERY_DONE;
}

static void add_credit(cay_nats *nats, inbound_channel *self, size_t cost) {
    if (!self->credit) list_append(&nats->inbound.with_credit, &self->in_with_credit);
    self->credit += cost;
    if (self->credit < CREDIT_BATCH_BYTES && !self->key.session->is_peer_draining) return;
    connection_lock(nats);
    send_credit(nats, self);
    connection_unlock(nats);
}

static cay_done on_writable;

static delivery_result deliver(cay_nats *nats, inbound_channel *self, const uint8_t *body,
                               size_t size, cay_port reply_port) {
    cay_status status = self->is_sealed ? cay_proxy_error(CAY_CLOSED, "the remote port is closed")
                                        : decode_and_send(nats, self->port, body, size, reply_port);
    if (status == CAY_FULL) {
        status = cay_when_room(self->port, on_writable, self, &self->writable_task);
        if (!status) return DELIVERY_BLOCKED;
    }
    if (status && report_failure(nats, self, status, reply_port) == DELIVERY_CLOSED)
        return DELIVERY_CLOSED;
    if (!self->is_sealed) add_credit(nats, self, size + MESSAGE_COST);
    return DELIVERY_DONE;
}

static void on_writable(cay_status status, void *, void *context) {
    if (status == CAY_CANCELLED) return; /* the channel has been freed */
    cay_nats *nats = cay_state();
    inbound_channel *self = context;
    self->writable_task = (cay_task){};
    while (!list_is_empty(&self->waiting)) {
        const waiting_message *first = LIST_ITEM(self->waiting.next, waiting_message, link);
        if (deliver(nats, self, first->body, first->size, first->reply_port) != DELIVERY_DONE)
            break;
        drop_first_waiting(self);
    }
    connection_lock(nats);
    transmit_and_unlock(nats);
}

/* A body above the size limit was discarded, and the decoder will reject it by its size alone. */
static bool add_waiting(inbound_channel *self, const frame *message, cay_port reply_port) {
    size_t stored_size = message->body ? message->size : 0;
    waiting_message *last = malloc(sizeof *last + stored_size);
    if (!last) return false;
    *last = (waiting_message){.reply_port = reply_port, .size = message->size};
    if (stored_size) memcpy(last->body, message->body, stored_size);
    list_append(&self->waiting, &last->link);
    self->waiting_cost += message->size + MESSAGE_COST;
    return true;
}

static void fail_session(cay_nats *nats, session *source, const char *error) {
    connection_lock(nats);
    session_fail(nats, source, error);
    connection_unlock(nats);
}

void inbound_receive(cay_nats *nats, session *source, const frame *message) {
    inbound_channel *self = nats->inbound.last_used;
    if (!self || self->key.session != source || self->key.id != message->channel_id)
        self = nats->inbound.last_used =
            hash_table_find(&nats->inbound.by_key, &(session_key){source, message->channel_id});
    if (!self) return; /* the peer has not learned yet that it closed */
    if (self->waiting_cost >= CAY_NATS_WINDOW_BYTES || message->size > UINT32_MAX) {
        fail_session(nats, source, "protocol error: a message exceeds the channel's credit");
        return;
    }
    cay_port reply_port = {};
    if (message->kind == FRAME_CALL) {
        connection_lock(nats);
        reply_port = reply_open(nats, source, message->call_id);
        connection_unlock(nats);
        if (!reply_port.id) return;
    }
    bool must_wait =
        !list_is_empty(&self->waiting) ||
        deliver(nats, self, message->body, message->size, reply_port) == DELIVERY_BLOCKED;
    if (must_wait && !add_waiting(self, message, reply_port))
        fail_session(nats, source, "cannot allocate memory for a waiting message");
}
