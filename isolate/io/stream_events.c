/* A stream's state machine: what it does when its descriptor is ready or its task is due. */
#include "isolate/io/fork.h"
#include "isolate/io/stdio_guard.h"
#include "isolate/io/stream.h"
#include <poll.h>
#include <sys/socket.h>

constexpr int READS_PER_POLL = 4;
constexpr uint64_t FILTER_LINGER_TIMEOUT = CAY_SECONDS(5);

/* State. */

static bool expects_input(const stream_task *s) {
    if (stream_is_handshaking(s)) return true;
    if (s->is_input_ended) return false;
    return s->is_finishing ? s->channel.traits.kind == FD_SOCKET : s->options.received != nullptr;
}

static bool is_input_paused(const stream_task *s) {
    return s->is_paused && !s->is_finishing && !stream_is_handshaking(s);
}

static bool can_deliver(const stream_task *s) {
    return s->is_delivery_pending && !s->is_paused && !s->is_finishing;
}

static bool can_read(const stream_task *s) {
    return expects_input(s) && !is_input_paused(s) && !can_deliver(s) && !stream_has_failed(s);
}

static bool can_write(const stream_task *s) {
    if (s->transport && s->transport->output.length) return true;
    return s->queued.length && !s->is_reading_file && !stream_is_handshaking(s);
}

/* Whether cay_stream_end is implied: see `ended` in cay_stream_options. */
static bool is_response_complete(const stream_task *s) {
    if (likely(!s->is_input_ended) || s->is_ending || s->options.ended) return false;
    return s->channel.traits.is_read_only ||
           (!s->request_count && !(s->waiter_count && s->is_unanswered));
}

static bool is_closed(const stream_task *s) { return s->is_output_ended && !expects_input(s); }

static uint64_t get_idle_deadline(const stream_task *s) {
    uint64_t timeout = s->options.idle_timeout;
    if (!timeout || timeout >= CAY_FOREVER - s->active_at) return CAY_FOREVER;
    return is_input_paused(s) && !stream_get_output_length(s) ? CAY_FOREVER
                                                              : s->active_at + timeout;
}

static uint64_t get_deadline(const stream_task *s) {
    uint64_t deadline = min_u64(s->deadline, get_idle_deadline(s));
    return stream_is_handshaking(s) ? min_u64(deadline, s->transport->handshake_deadline)
                                    : deadline;
}

static void end_output(stream_task *s) {
    cay_transport *transport = s->transport;
    if (s->queued.length || stream_is_handshaking(s) || stream_has_failed(s)) return;
    if (transport && !transport->is_output_ended) {
        transport->is_output_ended = true;
        cay_status status = transport->filter->end(transport->state, transport);
        /* A peer that has ended its output need not wait for the reply to that. */
        if (status != CAY_DISCONNECTED || !s->is_input_ended) stream_set_error(s, status);
    }
    if (stream_get_output_length(s)) return;
    s->is_output_ended = true;
    if (s->channel.traits.kind == FD_SOCKET) shutdown(s->channel.fd, SHUT_WR);
    if (transport && !s->options.received && !s->is_finishing) {
        /* The peer's filter sends records of its own. Closing with those unread would reset the
         * connection, and could destroy the output that is still in transit. */
        s->is_finishing = true;
        s->deadline = min_u64(s->deadline, deadline_after(FILTER_LINGER_TIMEOUT));
    }
}

void stream_update_state(isolate *self, stream_task *s) {
    if (unlikely(s->is_ending) && !s->is_output_ended) end_output(s);
    if (s->in_callback) return;
    /* A pause leaves the descriptor polled until input comes, as most pauses end before that. */
    int events = can_write(s) ? CAY_WRITABLE : 0;
    if (expects_input(s))
        events |= is_input_paused(s) ? s->source.events & CAY_READABLE : CAY_READABLE;
    source_set_events(self, &s->source, events);

    bool has_work = stream_has_failed(s) || is_closed(s) || can_deliver(s) ||
                    is_response_complete(s) || (s->is_read_pending && can_read(s));
    /* The current time, not 0: a stream that keeps making itself due must not starve timers. */
    uint64_t deadline = has_work ? cay_now() : get_deadline(s);
    /* A deadline that moves later is left for on_deadline, so traffic costs no timer updates. */
    if (deadline < task_deadline(self, &s->source.task))
        task_set_deadline(self, &s->source.task, deadline);
}

static void count_dependent(isolate *self, task *origin, const task *dependent, int change) {
    stream_task *s = (stream_task *)origin;
    task_category category = dependent->kind->category;
    *(category == TASK_CALL || category == TASK_JOB ? &s->request_count : &s->waiter_count) +=
        (uint32_t)change;
    if (!origin->settled && is_response_complete(s)) stream_update_state(self, s);
}

/* Callbacks. Below, each function that returns a bool returns whether the stream still exists. */

typedef struct stream_call {
    stream_task *target;
    void (*notify)(cay_stream, void *); /* or nullptr for `received` */
    size_t used;
} stream_call;

static void run_call(void *context) {
    stream_call *call = context;
    const stream_task *s = call->target;
    cay_stream stream = {s->source.task.id};
    ISOLATE_NAME_CALLBACK(current_isolate,
                          call->notify ? (void *)call->notify : (void *)s->options.received);
    if (call->notify)
        call->notify(stream, s->source.task.context);
    else
        call->used = s->options.received(stream, s->delivery->input.bytes,
                                         s->delivery->input.length, s->source.task.context);
}

static bool run_callback(isolate *self, stream_call *call) {
    stream_task *s = call->target;
    uint64_t id = s->source.task.id;
    s->in_callback = true;
    task_call_with_origin(self, id, run_call, call);
    if (!task_find(self, id)) return false;
    s->in_callback = false;
    return true;
}

static bool notify_user(isolate *self, stream_task *s, void (*notify)(cay_stream, void *)) {
    return !notify || run_callback(self, &(stream_call){.target = s, .notify = notify});
}

typedef struct close_call {
    void (*closed)(cay_status, void *);
    task_result result;
    void *context;
} close_call;

static void run_close_call(void *context) {
    const close_call *call = context;
    ISOLATE_NAME_CALLBACK(current_isolate, call->closed);
    call->closed(task_result_report(&call->result), call->context);
}

static void close_stream(isolate *self, stream_task *s) {
    task *own = &s->source.task;
    close_call call = {s->options.closed, task_result_take(&own->result), own->context};
    task_free(self, own);
    if (call.closed) isolate_call(self, run_close_call, &call);
    task_result_clear(&call.result);
}

/* Input. */

static void retain_input(stream_task *s, const char *bytes, size_t length) {
    if (!read_buffer_append(&s->unread, bytes, length))
        stream_set_error(s, error_set(CAY_NO_MEMORY, "cannot buffer %zu bytes of input", length));
}

/* Offers `unread`, or `input` if that is empty. */
static bool deliver_input(isolate *self, stream_task *s, cay_span input) {
    read_buffer unread = s->unread; /* so that it outlives a stream that the callback closes */
    if (unread.length) input = read_buffer_get_span(&unread);
    stream_delivery delivery = {.input = input};
    stream_call call = {.target = s};
    s->unread = (read_buffer){};
    s->delivery = &delivery;
    s->is_delivery_pending = false;
    s->is_unanswered = true;
    if (!run_callback(self, &call)) {
        read_buffer_clear(&unread);
        return false;
    }
    if (delivery.is_superseded) call.used = input.length;
    if (call.used > input.length)
        error_abort("a stream's `received` returned %zu for %zu bytes", call.used, input.length);
    s->delivery = nullptr;
    s->unread = unread;
    if (unread.length)
        read_buffer_consume(&s->unread, call.used);
    else
        retain_input(s, input.bytes + call.used, input.length - call.used);
    if (!s->unread.length) s->is_delivery_pending = false;
    if (s->unread.length >= s->options.read_bound && !s->is_paused && !s->is_delivery_pending &&
        !s->is_finishing)
        stream_set_error(s, error_set(CAY_FULL, "`received` left %zu bytes; `read_bound` is %zu",
                                      s->unread.length, s->options.read_bound));
    return true;
}

static bool continue_handshake(isolate *self, stream_task *s) {
    stream_set_error(s, transport_handshake(s->transport));
    s->is_read_pending = !stream_is_handshaking(s);
    stream_record_activity(s);
    if (stream_is_handshaking(s) || s->is_finishing) return true;
    return notify_user(self, s, s->transport->established);
}

/* `*has_more` tells whether another read is likely to return input. */
static bool read_once(isolate *self, stream_task *s, char *scratch, bool *has_more) {
    size_t length;
    cay_transport *transport = s->transport;
    cay_status status =
        transport_read(transport, &s->channel, scratch, INPUT_SCRATCH_BYTES, &length);
    *has_more = length == INPUT_SCRATCH_BYTES || (transport && transport->read_result.status);
    s->is_read_pending = transport && *has_more;
    /* A short read empties a stream socket. A terminal returns one line at a time. */
    s->source.is_input_drained = !status && !*has_more && s->channel.traits.kind == FD_SOCKET &&
                                 !s->channel.traits.has_records &&
                                 (!transport || transport->is_input_drained);
    /* Discarded input cannot be truncated. */
    if (status == CAY_DISCONNECTED && s->is_finishing && transport && transport->is_input_ended)
        status = CAY_END_OF_STREAM;
    if (status == CAY_END_OF_STREAM) {
        s->is_input_ended = true;
        return s->is_finishing || notify_user(self, s, s->options.ended);
    }
    stream_set_error(s, status);
    if (!length || s->is_finishing) return true;
    stream_record_activity(s);
    if (s->unread.length) retain_input(s, scratch, length);
    return stream_has_failed(s) || deliver_input(self, s, (cay_span){scratch, length});
}

static bool read_input(isolate *self, stream_task *s, int max_read_count) {
    if (unlikely(stream_is_handshaking(s))) return continue_handshake(self, s);
    char *scratch = input_scratch_acquire();
    if (!scratch) {
        stream_set_error(s, error_set(CAY_NO_MEMORY, "cannot allocate a read buffer (%zu bytes)",
                                      INPUT_SCRATCH_BYTES));
        return true;
    }
    bool exists, has_more;
    do exists = read_once(self, s, scratch, &has_more);
    while (exists && has_more && --max_read_count && can_read(s) && !stream_is_handshaking(s) &&
           source_may_continue(self));
    input_scratch_release(scratch);
    return exists;
}

/* Events. */

static bool write_output(isolate *self, stream_task *s) {
    stream_flush(self, s);
    if (!s->is_drain_pending || stream_get_output_length(s) || stream_has_failed(s)) return true;
    s->is_drain_pending = false;
    return s->is_finishing || notify_user(self, s, s->options.drained);
}

static void on_ready(isolate *self, source *target, int events) {
    stream_task *s = (stream_task *)target;
    if (unlikely(s->in_callback)) { /* a nested pump; the state is updated after the callback */
        source_set_events(self, target, 0);
        return;
    }
    if (unlikely(events & CAY_WRITABLE) && can_write(s)) {
        if (!write_output(self, s)) return;
        if (!source_may_continue(self)) events = 0;
    }
    if (events & CAY_READABLE) {
        if (is_input_paused(s)) source_set_events(self, target, target->events & ~CAY_READABLE);
        if (can_read(s) && !read_input(self, s, READS_PER_POLL)) return;
    }
    stream_update_state(self, s);
}

/* The status to close with at the deadline. */
static cay_status get_timeout_status(const stream_task *s, uint64_t now) {
    if (s->is_finishing && s->is_output_ended) return CAY_OK;
    if (stream_is_handshaking(s)) return error_set(CAY_TIMED_OUT, "the handshake timed out");
    if (now < s->deadline)
        return error_set(CAY_TIMED_OUT, "the stream was idle for its `idle_timeout` of %g ms",
                         (double)s->options.idle_timeout / CAY_MS(1));
    return error_set(CAY_TIMED_OUT, "the stream's timeout expired with %zu bytes unwritten",
                     stream_get_output_length(s));
}

/* If the isolate was busy or paused, traffic may be waiting that no poll has reported yet. */
static bool is_peer_active(const stream_task *s) {
    return (can_read(s) && !s->is_finishing && fd_is_ready(s->channel.fd, POLLIN)) ||
           (can_write(s) && fd_is_ready(s->channel.fd, POLLOUT));
}

static void on_deadline(isolate *self, task *due) {
    stream_task *s = (stream_task *)due;
    task_set_deadline(self, due, CAY_FOREVER);
    if (s->in_callback) return;
    if (is_response_complete(s)) {
        s->is_ending = true;
        end_output(s);
    }
    uint64_t now = cay_now();
    if (now >= get_idle_deadline(s) && is_peer_active(s)) stream_record_activity(s);
    if (stream_has_failed(s) || is_closed(s)) {
        close_stream(self, s);
    } else if (now >= get_deadline(s)) {
        stream_set_error(s, get_timeout_status(s, now));
        close_stream(self, s);
    } else if (can_deliver(s) ? deliver_input(self, s, (cay_span){"", 0})
                              : !s->is_read_pending || !can_read(s) || read_input(self, s, 1)) {
        stream_update_state(self, s);
    }
}

static void cancel_stream(isolate *self, task *pending) {
    stream_task *s = (stream_task *)pending;
    source_close(self, pending);
    fd_close(channel_release(&s->channel));
    read_buffer_clear(&s->unread);
    write_queue_clear(&s->queued);
    transport_free(s->transport);
}

/* A failed stream neither transfers bytes nor shuts its socket down. */
static void on_fork(isolate *self, task *pending) {
    stream_set_error((stream_task *)pending, io_report_fork());
    stream_update_state(self, (stream_task *)pending);
}

const source_kind stream_kind = {.task = {.cancel = cancel_stream,
                                          .tick = on_deadline,
                                          .on_fork = on_fork,
                                          .count_dependent = count_dependent},
                                 .ready = on_ready};
