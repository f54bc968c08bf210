/* The scheduler, which runs lightweight isolates on one thread for each core.
 *
 * A processor is the right to run isolates for others, with a run queue and a shard of timers.
 * Exactly one thread holds each. That thread runs an isolate for a time slice, and parks or
 * requeues it. When the isolate blocks or computes for long, the processor is handed off to a spare
 * thread, and the first thread stays with the isolate.
 *
 *   run_queue   a processor's LIFO slot, FIFO queue and spawn deque, and stealing from them
 *   idle        searching for work, parking a processor and waking one
 *   timer_shard each parked isolate's earliest deadline
 *   handoff     spare threads, and the monitor that finds long callbacks
 *   lightweight running and parking one isolate; lent_heap gives it a heap meanwhile
 *
 * tests/spin/scheduler.pml models the protocols. */
#ifndef RUNTIME_SCHEDULER_SCHEDULER_H
#define RUNTIME_SCHEDULER_SCHEDULER_H

#include "base/deadline_heap.h"
#include "base/error.h"
#include "base/list.h"
#include "ports/waker.h"

#define TIME_SLICE CAY_US(100)

/* The scheduler's part of a lightweight isolate. It is in at most one queue, and only while its
 * waker is WAKER_AWAKE and no thread runs it. */
typedef struct runnable {
    union {
        list_node link;
        ck_stack_entry_t injection_link;
    };
    /* Under the lock of `shard`. Whoever runs the isolate may also read `deadline`. */
    deadline_node timer;
    uint64_t deadline;         /* CAY_FOREVER unless it is in the shard */
    struct timer_shard *shard; /* NULL until its first deadline */
} runnable;

typedef enum enqueue_reason { ENQUEUE_WOKEN, ENQUEUE_SPAWNED, ENQUEUE_YIELDED } enqueue_reason;

/* Any thread. Starts the threads unless they are running. */
CAY_MUST_USE cay_status scheduler_start(void);

/* Joins the threads. No lightweight isolate is left, and none is being spawned. */
void scheduler_stop(void);

/* Any thread. */
void scheduler_enqueue(runnable *, enqueue_reason);

/* For the thread that runs the isolate: whether others still depend on that thread. */
bool scheduler_is_thread_shared(void);

/* In a forked child: leaves the scheduler stopped. If the calling thread is one of its threads, it
 * starts again when that one blocks or finishes its time slice. */
void scheduler_reset_after_fork(void);

#endif
