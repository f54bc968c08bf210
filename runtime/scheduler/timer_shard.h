/* One processor's share of the deadlines of parked isolates. Only an isolate's earliest deadline is
 * here. One that has become later stays, and costs a spurious wake-up. */
#ifndef RUNTIME_SCHEDULER_TIMER_SHARD_H
#define RUNTIME_SCHEDULER_TIMER_SHARD_H

#include "runtime/scheduler/scheduler.h"

typedef struct timer_shard {
    uint64_t earliest; /* read without the lock */
    word_lock lock;
    deadline_heap heap;
    size_t capacity;
} timer_shard;

/* For the thread that runs the isolate, after WAKER_PARKING: has it woken by `deadline`. Returns
 * false if memory is short. */
CAY_MUST_USE bool timer_register(runnable *, uint64_t deadline);

/* Once this returns, no shard refers to the isolate. */
void timer_unregister(runnable *);

/* Wakes a batch of the isolates whose deadlines have passed. */
void timer_shard_fire(timer_shard *, uint64_t now);

#endif
