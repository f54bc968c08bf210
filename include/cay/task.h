/* Tasks: what an isolate has started and will be called back about. Timers, calls, watches,
 * offloaded jobs and supervisors are all tasks, and follow the same rules:
 *
 * - A function that starts one either returns an error and never calls back, or returns CAY_OK.
 * - Callbacks run on the isolate that started the task, from its loop, and never inline.
 * - A cay_done callback runs exactly once, unless that isolate itself ends first.
 * - A managed `context` is kept alive and up to date; any other pointer is passed through.
 * - A pending task keeps its isolate alive.
 * - The `cay_task *` through which a handle is returned may be NULL.
 *
 * Times are nanoseconds. A timeout of 0 does not wait, and CAY_FOREVER has no limit. */
#ifndef CAY_TASK_H
#define CAY_TASK_H

#include <cay/base.h>
#include <cay/status.h>

CAY_BEGIN_DECLS

/* Valid only in the isolate that started the task. Zero is no task, and the handle of a
 * finished task is stale, never dangling. */
typedef struct cay_task {
    uint64_t id;
} cay_task;

typedef void cay_callback(void *context);

/* Receives a message, which is the receiver's own copy. */
typedef void cay_handler(void *message, void *context);

/* Receives the result of a task. Unless `status` is CAY_OK, `result` is NULL and
 * cay_error_detail() says more. */
typedef void cay_done(cay_status status, void *result, void *context);

/* Calls `callback` once, no sooner than `delay` from now. Timers run in the order they fall due. */
CAY_API cay_status cay_after(uint64_t delay, cay_callback *callback, void *context,
                             cay_task *timer);

/* Calls `callback` at each multiple of `period` from now, without drift, until cancelled. Missed
 * ticks are skipped. A period of 0 means every iteration of the loop. */
CAY_API cay_status cay_every(uint64_t period, cay_callback *callback, void *context,
                             cay_task *timer);

/* Cancels a task. A timer is not called again. Any other task completes with CAY_CANCELLED, also
 * if its result was already on the way. Returns CAY_NOT_FOUND for a stale handle, and leaves
 * cay_error_detail() unchanged. */
CAY_API cay_status cay_cancel(cay_task task);

/* Sets whether the task keeps its isolate alive. Returns CAY_NOT_FOUND for a stale handle, and
 * leaves cay_error_detail() unchanged. */
CAY_API cay_status cay_task_keep_alive(cay_task task, bool keep_alive);

CAY_END_DECLS

#endif
