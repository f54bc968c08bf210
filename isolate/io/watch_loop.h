/* The process-wide libuv loop that holds the signal and path watches of all isolates.
 *
 * Whoever holds its lock may use the loop, so starting and stopping a watch is synchronous. A
 * thread waits for the loop's descriptor, and runs it under the lock. Loop and thread exist only
 * while a handle is active. */
#ifndef ISOLATE_IO_WATCH_LOOP_H
#define ISOLATE_IO_WATCH_LOOP_H

#include "isolate/io/io_error.h"
#include "isolate/task/task.h"
#include <uv.h>

void watch_loop_lock(void);

/* Applies the changes to the loop's handles, and closes the loop if none is active. */
void watch_loop_unlock(void);

/* Requires the lock. Creates the loop if there is none. */
[[nodiscard]] cay_status watch_loop_get(uv_loop_t **uv);

/* In a forked child. If there is a loop, gives it new kernel objects and returns true with the lock
 * held. The other two then remove the watches of every isolate but `survivor`. */
bool watch_loop_reset_after_fork(void);
void signal_watches_remove_foreign(const isolate *survivor);
void path_watches_remove_foreign(const isolate *survivor);

/* A task that the watch loop notifies. Notifications that precede a callback are coalesced. */
typedef struct subscription {
    task task;
    const isolate *owner;
    cay_callback *callback;
    bool is_pending;          /* atomic; the callback is due */
    completion *notification; /* atomic; nullptr from a notification until the next callback */
} subscription;

/* The hooks of a subscription's task kind. Its own `cancel` first ends the notifications. */
void subscription_on_completion(isolate *, task *, completion *);
void subscription_on_due(isolate *, task *);
void subscription_cancel(task *);

[[nodiscard]] cay_status subscription_new(isolate *, const task_kind *kind, size_t size,
                                          cay_callback *callback, void *context, task **created);

/* Requires the lock. */
void subscription_notify(subscription *);

#endif
