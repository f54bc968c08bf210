/* How an isolate waits on its thread: spinning, idle work and parking. */
#ifndef ISOLATE_PARK_H
#define ISOLATE_PARK_H

#include <cay/status.h>

typedef struct isolate isolate;

typedef struct wait_condition {
    bool (*ready)(isolate *, void *context); /* cheap: it is polled */
    void (*arm)(isolate *, void *context);   /* ensures a wake-up; may be NULL */
    void *context;
    uint64_t deadline;
    bool keeps_error_detail; /* CAY_TIMED_OUT does not set it */
    bool for_exit; /* children's failures may be about to be watched, so do not print them yet */
} wait_condition;

/* The core of every blocking call. Returns CAY_OK once ready, CAY_TIMED_OUT, CAY_NO_THREADS, or
 * CAY_KILLED. After an error the caller cleans up and calls isolate_unwind_if_terminating. */
CAY_MUST_USE cay_status isolate_block(isolate *, const wait_condition *);

/* Spins, runs idle work or parks, once. With `poll_io`, libuv's callbacks run meanwhile. */
void isolate_park(isolate *, const wait_condition *, bool poll_io);

/* When an idle isolate should call isolate_run_idle_work, which collects a little or frees queue
 * memory. */
uint64_t isolate_get_idle_work_time(isolate *);
void isolate_run_idle_work(isolate *);

#endif
