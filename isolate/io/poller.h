/* The descriptors of lightweight isolates, in one epoll set that any scheduler thread can poll. A
 * loop that belonged to a thread would be stranded at a hand-off.
 *
 * The set is edge-triggered, so that a descriptor whose isolate is queued is not reported again.
 * Sources see level-triggered readiness: after each callback the kernel is asked to look again,
 * unless the source says that it has drained the descriptor. */
#ifndef ISOLATE_IO_POLLER_H
#define ISOLATE_IO_POLLER_H

#include "isolate/isolate.h"
#include <sys/epoll.h>

typedef struct poller_watch poller_watch;

/* The owning isolate's side. */

/* Returns whether the descriptor was drained for all of `events`. It may remove the watch. */
typedef bool poller_callback(isolate *, void *context, int events);

/* Returns 0 or an errno. The watch waits for no events yet. `fd` must stay open until it is
 * removed.
 */
[[nodiscard]] int poller_add(isolate *, int fd, poller_callback *, void *context, poller_watch **);

/* CAY_READABLE, CAY_WRITABLE, both or neither. */
void poller_set_events(poller_watch *, int events);
void poller_remove(poller_watch *);

static inline bool poller_has_ready(isolate *self) {
    return load_relaxed(&self->ready_watches.head);
}

/* Calls back the watches that are ready. None but the first starts after `deadline`. For a closed
 * isolate it frees the watches that were removed while they were ready. */
void poller_dispatch(isolate *, uint64_t deadline);

/* The scheduler's side. */

enum { POLLER_BATCH_SIZE = 128 };

typedef struct poller_events {
    int count;
    struct epoll_event items[POLLER_BATCH_SIZE];
} poller_events;

/* `hook` is called when the set has been opened, which its first watch does. */
void poller_set_open_hook(void (*hook)(void));
bool poller_exists(void);

/* One thread at a time: waits for events, `deadline` or poller_interrupt. */
void poller_wait(uint64_t deadline, poller_events *);
void poller_interrupt(void);

/* Wakes the isolates that the events are for. Returns whether there were any. */
bool poller_deliver(const poller_events *);

/* Any number of threads: delivers the events that are ready now. */
bool poller_poll(void);

/* No watch is left, and no thread is polling. */
void poller_close(void);

/* In a forked child: leaves the parent's set, and keeps only the watches of `survivor`, which may
 * be null. */
void poller_reset_after_fork(isolate *survivor);

#endif
