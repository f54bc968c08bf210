/* A stream's state. stream.c and stream_write.c change it, and stream_events.c acts on it.
 *
 * Streams poll their descriptor and make the system calls themselves: libuv's own streams cannot
 * write without SIGPIPE, nor release a descriptor with its queue.
 *
 * No public call runs a callback. It records what is pending and calls stream_update_state, which
 * makes the task due. Any callback may free the stream, so the id is looked up again after one. */
#ifndef ISOLATE_IO_STREAM_H
#define ISOLATE_IO_STREAM_H

#include "isolate/io/source.h"
#include "isolate/io/transport.h"

/* The input that a running `received` callback was given. */
typedef struct stream_delivery {
    cay_span input;
    bool is_superseded; /* a filter has taken the input, so the callback's result is ignored */
} stream_delivery;

/* source.task.result is the error that the stream is about to close with, if any. */
typedef struct stream_task {
    source source;
    cay_stream_options options;
    read_buffer unread; /* empty during a delivery */
    write_queue queued;
    cay_transport *transport; /* nullptr unless it has a filter */
    stream_delivery *delivery;
    uint64_t deadline;  /* from cay_stream_set_timeout or cay_stream_finish */
    uint64_t active_at; /* of the last transfer; maintained only with an idle timeout */
    io_channel channel;

    /* The pending tasks that have this stream as their origin: those that produce a result in
     * bounded time, and the timers and watches, which may be unrelated to a response. */
    uint32_t request_count, waiter_count;
    bool is_unanswered; /* nothing has been written since the last input */

    bool in_callback;
    bool is_paused;
    bool is_delivery_pending; /* `unread` is to be offered without waiting for more */
    bool is_read_pending;     /* the filter may have input although the descriptor is not ready */
    bool is_drain_pending;    /* `drained` is to be called once the output is written */
    bool is_reading_file;     /* an I/O job reads the next segment of the queue's first chunk */
    bool is_input_ended;
    bool is_ending;       /* it accepts no more writes */
    bool is_output_ended; /* and the queue is written */
    bool is_finishing;    /* its input is discarded */
} stream_task;

extern const source_kind stream_kind;

static inline stream_task *stream_find(const isolate *self, uint64_t id) {
    task *found = task_find(self, id);
    return found && found->kind == &stream_kind.task ? (stream_task *)found : nullptr;
}

/* The error of a public call that was given a stale handle. */
static inline cay_status stream_report_closed(const char *call, cay_stream stream) {
    return error_set(CAY_CLOSED, "%s: `stream` %#llx is closed", call,
                     (unsigned long long)stream.id);
}

static inline bool stream_has_failed(const stream_task *s) { return s->source.task.result.status; }

/* Records the first error, with the current detail. Does nothing for CAY_OK. */
static inline void stream_set_error(stream_task *s, cay_status status) {
    if (unlikely(status) && !stream_has_failed(s))
        s->source.task.result = task_result_new(status, cay_error_detail());
}

static inline bool stream_is_handshaking(const stream_task *s) {
    return s->transport && s->transport->is_handshaking;
}

static inline size_t stream_get_output_length(const stream_task *s) {
    return s->queued.length + (s->transport ? s->transport->output.length : 0);
}

static inline void stream_record_activity(stream_task *s) {
    if (s->options.idle_timeout) s->active_at = cay_now();
}

/* CAY_OK, or why the stream accepts no more output. */
[[nodiscard]] cay_status stream_check_writable(const char *call, const stream_task *);

/* Writes as much of the queued output as the descriptor accepts, up to a fair share. */
void stream_flush(isolate *, stream_task *);

/* Recomputes its events and deadline from its state. */
void stream_update_state(isolate *, stream_task *);

#endif
