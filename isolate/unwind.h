/* Guards, unwinding and clean-ups: how a failure ends one callback, attempt or isolate. */
#ifndef ISOLATE_UNWIND_H
#define ISOLATE_UNWIND_H

#include "ports/message/owned_message.h"
#include <cay/task.h>

typedef struct isolate isolate;

typedef struct isolate_failure {
    struct guard *guard; /* the innermost, or NULL where nothing may unwind */
    unsigned mask_depth; /* cay_hold_failure calls since that guard */
    unsigned depth;      /* of guards and pumps, also those that `guard` no longer leads to */
    struct cleanup *at_exit;

    /* For cay_inspect, on any thread: the program's function that is running, and when it began on
     * the coarse clock. That is 0 if it was not timed, until cay_inspect first sees it. */
    const void *callback;
    uint64_t callback_started_at;
} isolate_failure;

/* Runs a user's callback under a guard and an autorelease pool. It always returns, so libuv
 * callbacks may use it. Returns false if the isolate is ending, in which case `body` may not have
 * run. */
bool isolate_call(isolate *, cay_callback *body, void *context);

/* As isolate_call, but reads no clock: for callbacks that may come millions a second. */
bool isolate_call_untimed(isolate *, cay_callback *body, void *context);

/* For a `body` of the library: reports the program's `function` as the running callback. */
#define ISOLATE_NAME_CALLBACK(self, function)                                                      \
    store_relaxed(&(self)->failure.callback, (const void *)(function))

/* As isolate_call, but no kill, cancellation or memory limit unwinds `body`. */
bool isolate_call_cooperative(isolate *, cay_callback *body, void *context);

/* Makes the isolate end as soon as it can, taking over `end`. The first error is the one kept. */
void isolate_request_termination(isolate *, task_result end);

/* Fails the isolate for the cause in cay_error_detail(). Unwinds if it may, else returns. */
void isolate_fail(isolate *, cay_status status);

/* heap_host.raise. Unlike isolate_fail, it also unwinds a cooperative job or a destructor. */
void isolate_raise(void *owner, cay_status status);

bool isolate_may_unwind(const isolate *);

/* Unwinds if termination has been requested and that is safe here. */
void isolate_unwind_if_terminating(isolate *);

/* The error for a caller that continues in an isolate that is ending. Never CAY_OK. */
cay_status isolate_report_end(const isolate *);

void isolate_run_exit_cleanups(isolate *);

/* Frees the clean-ups without running them. */
void isolate_drop_exit_cleanups(isolate *);

/* Visits the context slot of each cay_at_exit clean-up. */
void isolate_visit_exit_contexts(isolate *, void (*visit)(void *context, void **slot),
                                 void *context);

#endif
