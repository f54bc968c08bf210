/* An isolate's libuv loop, created on first need. */
#ifndef ISOLATE_IO_EVENT_LOOP_H
#define ISOLATE_IO_EVENT_LOOP_H

#include "isolate/isolate.h"

/* The loop's `data` is the user's. */
CAY_MUST_USE cay_status isolate_uv_loop(isolate *, struct uv_loop_s **loop);

static inline bool isolate_polls_io(const isolate *self) {
    return self->loop && !isolate_is_paused(self);
}

/* The error for an errno from creating a loop or its descriptors. Never CAY_OK. */
cay_status event_loop_refused(int error);

/* The rest need self->loop. Those that run callbacks do nothing inside a libuv callback. */
bool event_loop_alive(isolate *);

/* Serves the I/O that is ready. No source but the first starts after `deadline`. */
void event_loop_poll(isolate *, uint64_t deadline);

/* As event_loop_poll, unless that was done within the last few microseconds. */
void event_loop_poll_if_due(isolate *, uint64_t deadline);
void event_loop_sleep(isolate *, uint64_t deadline);

/* Whether a source that is ready may be served now, and whether it may then call back once more.
 * `round` is the source's own, and starts as 0. */
bool event_loop_admits(isolate *, uint64_t *round);
bool event_loop_may_continue(isolate *);

/* An epoll set nested in the loop, created on first need. Returns -1, with errno set, on error. */
struct uv_poll_s;
int event_loop_get_epoll_set(isolate *, void (*on_ready)(struct uv_poll_s *, int, int));

/* What libuv polls, or -1 inside one of its callbacks. */
int event_loop_descriptor(isolate *);

/* How long libuv would sleep. */
uint64_t event_loop_timeout(isolate *);

/* In a forked child: replaces the kernel objects that it shares with the parent. */
void event_loop_reset_after_fork(isolate *);
void event_loop_close(isolate *);

#endif
