/* A shard's isolate: its start, its inbox, its calls to other shards and its exit. */
#include "shard.h"

#include <stdio.h>
#include <stdlib.h>

shard_name format_shard_name(unsigned index) {
    shard_name name;
    snprintf(name.text, sizeof name.text, "shard%u", index);
    return name;
}

bool send_reply(cay_port caller, const void *result) {
    cay_status status = cay_send(caller, result);
    if (status != CAY_CLOSED) require_ok(status, "reply to a call");
    return status == CAY_OK;
}

/* A shard that has restarted has a new port under its old name. */
cay_status call_shard(shard *home, unsigned index, const void *body, uint64_t timeout,
                      cay_done *done, void *context) {
    cay_port *port = &home->shard_ports[index];
    cay_status status = cay_call(*port, body, timeout, done, context, NULL);
    if (status == CAY_CLOSED && cay_lookup(format_shard_name(index).text, port) == CAY_OK)
        status = cay_call(*port, body, timeout, done, context, NULL);
    return status;
}

reply reply_shard_unavailable(unsigned index) {
    return reply_string(REPLY_ERROR, cay_string_format("ERR shard %u is not available", index));
}

static void for_each_client(const shard *self, void (*visit)(client *)) {
    void *c;
    for (uint64_t position = 0; cay_map_next(self->clients, &position, &c, NULL);) visit(c);
}

static void serve_operations(void *context) {
    shard *self = cay_state();
    const cay_request *call = context;
    if (cay_as(transaction_call, call->body))
        transaction_serve_call(self, call);
    else
        send_reply(call->reply, pipeline_serve_call(self->keys, call->body));
}

/* A null message unlocks. A call has a connection, operations, or NULL for shutdown. */
static void on_message(void *message, void *context) {
    shard *self = context;
    const cay_request *call = message;
    if (!call) {
        shard_unlock(self);
    } else if (cay_as(connection, call->body)) {
        client_open(self, call->body);
        send_reply(call->reply, NULL);
    } else if (call->body && shard_is_available(self)) {
        serve_operations(message);
    } else if (call->body) {
        shard_wait_for_lock(self, serve_operations, message);
    } else if (cay_length(self->clients)) {
        self->shutdown_reply = call->reply;
        for_each_client(self, client_shut_down);
    } else {
        send_reply(call->reply, NULL);
    }
}

/* The keys are lost with the heap, but the clients can move to other shards. */
static void evacuate_clients(void *context) {
    shard *self = context;
    writer_flush(self->out);
    for_each_client(self, client_evacuate);
}

static void *allocate_until_exit(size_t bytes) {
    void *memory = calloc(1, bytes);
    if (memory && cay_at_exit(free, memory) == CAY_OK) return memory;
    free(memory);
    cay_fail("cannot start a shard: cannot allocate %zu bytes", bytes);
}

void shard_start(void *message) {
    const shard_arguments *arguments = message;
    const settings *options = arguments->settings;
    shard *self = cay_new(shard);
    self->settings = options;
    self->index = arguments->index;
    self->parsed = allocate_until_exit(sizeof(request));
    self->out = allocate_until_exit(sizeof(writer));
    self->shard_ports = allocate_until_exit(options->shard_count * sizeof(cay_port));
    cay_set(self, keys, store_new(options->memory_bytes / options->shard_count));
    cay_set(self, clients, cay_map_new());
    cay_set_state(self);
    require_ok(cay_at_exit(evacuate_clients, self), "start a shard");
    require_ok(cay_listen(cay_self(), on_message, self), "start a shard");
}
