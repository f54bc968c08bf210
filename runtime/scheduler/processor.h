/* The scheduler's processors, and the threads that hold them. */
#ifndef RUNTIME_SCHEDULER_PROCESSOR_H
#define RUNTIME_SCHEDULER_PROCESSOR_H

#include "runtime/scheduler/run_queue.h"
#include "runtime/scheduler/timer_shard.h"

typedef struct scheduler_thread scheduler_thread;

typedef enum processor_state {
    PROCESSOR_ACTIVE,
    PROCESSOR_ON_FUTEX,
    PROCESSOR_IN_POLLER
} processor_state;

typedef struct processor {
    alignas(128) run_queue queue;
    /* Changed under the queue's lock. */
    scheduler_thread *thread;
    uint32_t run_count; /* of isolates started */
    bool is_running;    /* its thread is in an isolate, so the monitor may hand it off */
    bool clock_due;     /* set by the monitor */

    /* The holder's. */
    bool had_remote_work; /* since it last parked, so more may follow soon */
    uint8_t spin_miss_count, spin_skip_count;
    uint32_t runs_until_clock, runs_per_clock;
    uint64_t now; /* as of the last look at the clock */
    uint64_t polled_at, oldest_spawn_at;

    alignas(128) uint32_t state; /* a processor_state, and a futex word */
    timer_shard timers;

    /* The monitor's. */
    alignas(64) uint32_t observed_run_count;
    uint64_t observed_at;
} processor;

struct scheduler_thread {
    processor *processor;      /* NULL once it has noticed a hand-off */
    processor *last_processor; /* never NULL while it runs an isolate */
    uint32_t spare_state;      /* a futex word */
    list_node spare_link;
};

enum { MAX_PROCESSORS = 256 };

/* Static, because a thread that was preempted after queueing an isolate may look at them after the
 * scheduler has stopped. The count is constant while it runs. */
extern processor processors[MAX_PROCESSORS];
extern unsigned processor_count;

extern __thread scheduler_thread *current_thread;

#define EACH_PROCESSOR(each)                                                                       \
    for (processor * (each) = processors; (each) < processors + load_relaxed(&processor_count);    \
         (each)++)

/* Runs isolates until the processor is handed off or the scheduler stops. */
void processor_run(scheduler_thread *);

#endif
