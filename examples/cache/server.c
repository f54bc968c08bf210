/* The main isolate: supervises the shards, assigns connections to them, and shuts down. */
#include "cache.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>

/* Between a shard's soft limit and its hard limit: for garbage and for requests in flight. */
#define HEADROOM_BYTES (4 * MAX_TRANSACTION_BYTES)

#define RETRY_DELAY CAY_MS(10)
#define DRAIN_TIMEOUT CAY_SECONDS(2)
#define STOP_GRACE CAY_SECONDS(5)

CAY_RECORD(server, CAY_RAW(const settings *, settings), CAY_FIELD(unsigned, next_shard),
           CAY_RAW(cay_task, accepting), CAY_FIELD(bool, is_closing),
           CAY_FIELD(unsigned, busy_shards), CAY_FIELD(int64_t, last_connection_id));

static cay_port look_up_shard(unsigned index) {
    cay_port port;
    return cay_lookup(format_shard_name(index).text, &port) == CAY_OK ? port : (cay_port){0};
}

/* Assigning connections, round robin. The server holds each one until a shard acknowledges it, so
 * one that is sent to a failing shard is assigned again. */

static void assign_connection(void *state);

static void on_assigned(cay_status status, void *result, void *state) {
    if (status == CAY_OK || cay_after(RETRY_DELAY, assign_connection, state, NULL) != CAY_OK)
        connection_dispose(state);
}

static void assign_connection(void *state) {
    server *self = cay_state();
    if (self->is_closing) {
        connection_dispose(state);
        return;
    }
    for (unsigned tried = 0; tried < self->settings->shard_count; tried++) {
        cay_port shard = look_up_shard(self->next_shard);
        self->next_shard = (self->next_shard + 1) % self->settings->shard_count;
        if (cay_call(shard, state, CAY_FOREVER, on_assigned, state, NULL) == CAY_OK) return;
    }
    on_assigned(CAY_CLOSED, NULL, state);
}

static void on_accepted(cay_status status, cay_resource *descriptor, void *context) {
    server *self = cay_state();
    if (status != CAY_OK) {
        fprintf(stderr, "cay-cache: new clients must wait: %s\n", cay_error_detail());
        return;
    }
    connection *state = cay_new(connection);
    state->id = ++self->last_connection_id;
    cay_set(state, descriptor, descriptor);
    assign_connection(state);
}

static void on_connection_returned(void *state, void *context) { assign_connection(state); }

/* Shutting down. Shards serve each other, so none stops until all have closed their clients. */

static void on_shard_drained(cay_status status, void *result, void *context) {
    server *self = cay_state();
    if (--self->busy_shards) return;
    cay_stop(cay_self(), STOP_GRACE);
    for (unsigned i = 0; i < self->settings->shard_count; i++)
        cay_stop(look_up_shard(i), STOP_GRACE);
}

static void shut_down(void *context) {
    server *self = cay_state();
    if (self->is_closing) return;
    self->is_closing = true;
    cay_cancel(self->accepting);
    self->busy_shards = 1;
    for (unsigned i = 0; i < self->settings->shard_count; i++)
        if (cay_call(look_up_shard(i), NULL, DRAIN_TIMEOUT, on_shard_drained, NULL, NULL) == CAY_OK)
            self->busy_shards++;
    on_shard_drained(CAY_OK, NULL, NULL);
}

/* Starting. */

static void on_shard_failed(cay_status status, void *result, void *index) {
    fprintf(stderr, "cay-cache: shard %d failed and its keys are lost: %s\n",
            (int)cay_to_int(index), cay_error_detail());
}

static void start_shard(const settings *config, unsigned index) {
    shard_arguments *arguments = cay_new(shard_arguments);
    arguments->settings = config;
    arguments->index = index;
    shard_name name = format_shard_name(index);
    /* A GC worker would take its core from another shard, the kernel or a local client. */
    cay_heap_options heap = {.limit_bytes =
                                 config->memory_bytes / config->shard_count * 2 + HEADROOM_BYTES,
                             .no_helpers = true};
    /* A client has at most one call in flight to a shard, which bounds the inbox. */
    cay_supervise_options options = {
        .isolate = {.name = name.text, .heap = heap, .inbox_bound = CAY_UNBOUNDED},
        .max_restarts = UINT_MAX,
        .max_backoff = CAY_SECONDS(1),
        .failed = on_shard_failed};
    require_ok(
        cay_supervise(shard_start, arguments, &options, NULL, cay_from_int(index), NULL, NULL),
        "start a shard");
}

void server_start(void *argument) {
    server *self = cay_new(server);
    self->settings = argument;
    cay_set_state(self);
    cay_resource *listener;
    cay_string *address;
    require_ok(cay_socket_listen(self->settings->address, &listener), "listen");
    require_ok(cay_socket_address(listener, &address), "listen");
    require_ok(cay_accept(listener, on_accepted, NULL, &self->accepting), "listen");
    cay_dispose(listener);
    require_ok(cay_watch_signal(SIGINT, shut_down, NULL, NULL), "watch SIGINT");
    require_ok(cay_watch_signal(SIGTERM, shut_down, NULL, NULL), "watch SIGTERM");
    require_ok(cay_listen(cay_self(), on_connection_returned, NULL), "open the inbox");
    for (unsigned i = 0; i < self->settings->shard_count; i++) start_shard(self->settings, i);
    printf("cay-cache: listening on %s\n", cay_chars(address));
    fflush(stdout);
}
