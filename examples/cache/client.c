/* Reads and runs one connection's requests, with backpressure.
 *
 * A client that waits for other shards is not read from. One that does not read its replies is
 * still read from, because many clients write a whole pipeline first: its requests wait in the
 * backlog. If that is full and the client reads nothing for STALL_TIMEOUT, both sides are blocked.
 * Further input is then discarded, and an error follows the replies to the backlog. */
#include "byte_queue.h"
#include "commands.h"

enum {
    MAX_STEPS = 1024, /* no more requests are run while this many are pending */
    LOOKAHEAD_BYTES = 16 << 10,
    BYTES_PER_ITERATION = 256 << 10 /* so that a long backlog does not starve other clients */
};

#define FLUSH_TIMEOUT CAY_SECONDS(10)
#define STALL_TIMEOUT CAY_SECONDS(2)

void connection_dispose(connection *self) {
    cay_resource *resources[] = {self->descriptor, self->backlog, self->multi_queue};
    for (size_t i = 0; i < 3; i++)
        if (resources[i]) cay_dispose(resources[i]);
}

static void remove_client(client *c) {
    shard *home = c->home;
    c->is_closed = true;
    cay_cancel(c->stall_timer);
    pipeline_clear(c);
    connection_dispose(c->connection);
    cay_map_remove(home->clients, c);
    if (home->shutdown_reply.id && !cay_length(home->clients)) {
        send_reply(home->shutdown_reply, NULL);
        home->shutdown_reply = (cay_port){};
    }
}

/* Parsing is much cheaper than a cache miss, so pipelined requests are parsed twice: first to
 * prefetch their keys. Returns the number of bytes that it parsed. */
static size_t prefetch_keys(const client *c, const char *bytes, size_t length) {
    request *parsed = c->home->parsed;
    slice keys[PREFETCH_COUNT];
    size_t count = 0, offset = 0;
    if (length > LOOKAHEAD_BYTES) length = LOOKAHEAD_BYTES;
    while (count < PREFETCH_COUNT) {
        slice rest = {bytes + offset, length - offset};
        if (parse_request(rest, &(parse_progress){}, parsed) != PARSED) break;
        if (parsed->count > 1 && rest.bytes[0] == '*' &&
            get_shard_index(c, parsed->args[1]) == c->home->index)
            keys[count++] = parsed->args[1];
        offset += parsed->length;
    }
    store_prefetch(c->home->keys, keys, count);
    return offset;
}

static bool can_run_request(client *c) {
    if (c->transaction) pipeline_advance(c);
    return !c->is_closing && !c->home->out->is_congested && c->step_count < MAX_STEPS &&
           !c->transaction;
}

/* Runs requests from the start of `input`, and returns their length. `*has_more` says whether the
 * rest may hold a complete request. */
static size_t run_requests(client *c, slice input, bool *has_more) {
    request *parsed = c->home->parsed;
    size_t offset = 0, prefetched = 0;
    parse_status status = PARSED;
    while (offset < input.length && offset < BYTES_PER_ITERATION && can_run_request(c)) {
        slice rest = {input.bytes + offset, input.length - offset};
        if (offset >= prefetched && !cay_raw(c, progress).offset)
            prefetched = offset + prefetch_keys(c, rest.bytes, rest.length);
        status = parse_request(rest, &cay_raw(c, progress), parsed);
        if (status != PARSED) break;
        offset += parsed->length;
        if (parsed->count) command_run(c, parsed, (slice){rest.bytes, parsed->length});
    }
    if (status == MALFORMED) {
        pipeline_add_reply(c, ROLE_SINGLE, reply_error(parsed->error));
        c->is_closing = true;
    }
    *has_more = status == PARSED && offset < input.length && !c->is_closing;
    return offset;
}

/* Returns whether the backlog may still hold a complete request. */
static bool run_backlog(client *c) {
    connection *state = c->connection;
    bool has_more = false;
    if (state->backlog) {
        size_t length = run_requests(c, byte_queue_peek(state->backlog), &has_more);
        cay_set(state, backlog, byte_queue_consume(state->backlog, length));
    }
    if (state->backlog_overflowed && !has_more && !c->transaction && !c->is_closing) {
        const cay_string *error = cay_string_format(
            "ERR the pipeline is over the limit of %zu MiB of requests sent without reading; this "
            "request and all later ones were not run",
            c->home->settings->max_backlog_bytes >> 20);
        pipeline_add_reply(c, ROLE_SINGLE, reply_string(REPLY_ERROR, error));
        c->is_closing = true;
    }
    return has_more;
}

static void on_stall_timeout(void *context) {
    client *c = context;
    c->stall_timer = (cay_task){};
    if (cay_stream_queued(c->stream) == c->queued_at_stall)
        c->connection->backlog_overflowed = true;
    client_continue(c);
}

static void update_stall_timer(client *c, bool is_stalled) {
    if (is_stalled == (c->stall_timer.id != 0)) return;
    cay_cancel(c->stall_timer);
    c->stall_timer = (cay_task){};
    c->queued_at_stall = cay_stream_queued(c->stream);
    if (is_stalled)
        require_ok(cay_after(STALL_TIMEOUT, on_stall_timeout, c, &c->stall_timer), "set a timer");
}

static void on_next_iteration(void *context) {
    ((client *)context)->is_scheduled = false;
    client_continue(context);
}

static bool is_discarding_input(const client *c) {
    return c->is_closing || c->connection->backlog_overflowed;
}

static void begin_serving(client *c) {
    cay_set(c->home, current_client, c);
    writer_begin(c->home->out, c->stream);
}

/* `has_unread_requests` says that the stream's own buffer may hold a complete request. */
static void end_serving(client *c, bool has_unread_requests) {
    writer *out = c->home->out;
    if (c->first) pipeline_advance(c);
    bool has_backlog = run_backlog(c);
    if (c->first) pipeline_advance(c);
    writer_flush(out);
    cay_set(c->home, current_client, NULL);

    bool is_stalled =
        out->is_congested && !is_discarding_input(c) &&
        byte_queue_peek(c->connection->backlog).length >= c->home->settings->max_backlog_bytes;
    bool is_busy = c->first || has_backlog;
    bool should_pause = is_stalled || (is_busy && !out->is_congested && !is_discarding_input(c));
    update_stall_timer(c, is_stalled);
    /* Resuming makes the stream deliver its buffer again. */
    if (should_pause || has_unread_requests) cay_stream_pause(c->stream);
    if (!should_pause && (c->is_paused || has_unread_requests)) cay_stream_resume(c->stream);
    c->is_paused = should_pause;

    bool has_work = has_backlog || (c->connection->backlog_overflowed && !c->is_closing);
    if (has_work && !c->first && !out->is_congested && !c->is_scheduled) {
        require_ok(cay_after(0, on_next_iteration, c, NULL), "set a timer");
        c->is_scheduled = true;
    }
    if (c->first || has_work || has_unread_requests) return;
    c->is_closed = c->is_closing || c->input_ended;
    if (c->is_closing)
        cay_stream_finish(c->stream, FLUSH_TIMEOUT);
    else if (c->input_ended)
        cay_stream_end(c->stream);
}

void client_continue(void *context) {
    client *c = context;
    if (c->is_closed) return;
    begin_serving(c);
    end_serving(c, false);
}

static size_t on_received(cay_stream stream, const char *bytes, size_t length, void *context) {
    client *c = context;
    connection *state = c->connection;
    if (is_discarding_input(c) || c->is_closed) return length;
    bool has_more = false;
    begin_serving(c);
    if (state->backlog || c->home->out->is_congested) {
        cay_resource *backlog = byte_queue_append(state->backlog, (slice){bytes, length});
        if (backlog) cay_set(state, backlog, backlog);
        state->backlog_overflowed = !backlog;
    } else {
        length = run_requests(c, (slice){bytes, length}, &has_more);
    }
    end_serving(c, has_more);
    return length;
}

static void on_drained(cay_stream stream, void *context) {
    update_stall_timer(context, false);
    client_continue(context);
}

static void on_ended(cay_stream stream, void *context) {
    ((client *)context)->input_ended = true;
    client_continue(context);
}

static void on_closed(cay_status status, void *context) { remove_client(context); }

void client_open(shard *home, connection *state) {
    static const cay_stream_options options = {.received = on_received,
                                               .ended = on_ended,
                                               .drained = on_drained,
                                               .closed = on_closed,
                                               .read_bound = MAX_UNPARSED_BYTES,
                                               .write_bound = CAY_UNBOUNDED};
    client *c = cay_new(client);
    cay_set(c, home, home);
    cay_set(c, connection, state);
    if (cay_stream_open(state->descriptor, &options, c, &c->stream) != CAY_OK) {
        connection_dispose(state);
        return;
    }
    cay_map_set(home->clients, c, NULL);
    if (state->backlog || state->backlog_overflowed) client_continue(c);
}

/* An idle client might never close its end, so it is not waited for. */
void client_shut_down(client *c) {
    if (c->first || c->is_paused || cay_stream_queued(c->stream)) {
        c->is_closing = true;
        client_continue(c);
    } else {
        cay_stream_close(c->stream);
        remove_client(c);
    }
}

/* If the failure interrupted this client, it is unknown how much of its input was run, so its
 * connection closes after the error. */
void client_evacuate(client *c) {
    writer *out = c->home->out;
    bool was_interrupted = c == c->home->current_client;
    writer_begin(out, c->stream);
    pipeline_abort(c);
    reply error = reply_error("ERR the shard failed while it served this connection");
    if (was_interrupted) writer_add(out, &error, false);
    writer_flush(out);
    cay_resource *descriptor;
    if (was_interrupted || c->is_closing || cay_stream_detach(c->stream, 0, &descriptor)) return;
    cay_set(c->connection, descriptor, descriptor);
    if (cay_send(cay_parent(), c->connection) != CAY_OK) connection_dispose(c->connection);
}
