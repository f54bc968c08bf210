/* The scheduler's start and stop, and the loop of a thread that holds a processor. */
#include "runtime/scheduler/scheduler.h"

#include "base/cpu.h"
#include "base/shared_thread.h"
#include "isolate/io/poller.h"
#include "runtime/scheduler/handoff.h"
#include "runtime/scheduler/idle.h"
#include "runtime/scheduler/lightweight.h"
#include <stdlib.h>

/* A look at the clock costs a fifth of a short run, so it is skipped while runs are short. */
#define CLOCK_INTERVAL CAY_US(10)
#define OLDEST_SPAWN_INTERVAL CAY_MS(1)

enum { MAX_RUNS_PER_CLOCK = 16 };

processor processors[MAX_PROCESSORS];
unsigned processor_count;
__thread scheduler_thread *current_thread;

static word_lock start_lock;
static bool is_started;

/* Locks the run queue of the calling thread's processor, or returns NULL if it has none. */
static inline processor *lock_own_processor(void) {
    scheduler_thread *self = current_thread;
    processor *held = self ? self->processor : nullptr;
    if (!held) return nullptr;
    run_queue_lock(&held->queue);
    if (likely(held->thread == self)) return held;
    run_queue_unlock(&held->queue);
    handoff_acknowledge(self);
    return nullptr;
}

bool scheduler_is_thread_shared(void) {
    scheduler_thread *self = current_thread;
    if (self->processor && unlikely(load_relaxed(&self->processor->thread) != self))
        handoff_acknowledge(self);
    if (unlikely(!self->processor)) (void)shared_thread_leave(); /* after a fork */
    return self->processor;
}

void scheduler_enqueue(runnable *item, enqueue_reason reason) {
    processor *self = lock_own_processor();
    if (!self) {
        idle_inject(item);
        return;
    }
    run_queue *queue = &self->queue;
    bool has_surplus;
    if (reason == ENQUEUE_WOKEN && self->is_running) {
        has_surplus = run_queue_push_lifo(queue, item);
    } else {
        has_surplus = !run_queue_is_empty(queue);
        if (reason == ENQUEUE_SPAWNED)
            run_queue_push_spawned(queue, item);
        else
            run_queue_append(queue, item);
    }
    run_queue_unlock(queue);
    if (has_surplus) idle_notify();
}

/* What is not in the run queue gets its turn here: timers, injected isolates and I/O. */
static void check_clock(processor *self) {
    uint64_t now = cay_now();
    self->runs_per_clock = now - self->now < CLOCK_INTERVAL
                               ? min_u64(2 * self->runs_per_clock, MAX_RUNS_PER_CLOCK)
                               : 1;
    self->runs_until_clock = self->runs_per_clock;
    self->now = now;
    store_relaxed(&self->clock_due, false);
    if (now >= load_relaxed(&self->timers.earliest)) timer_shard_fire(&self->timers, now);
    if (idle_take_injected(self)) idle_notify();
    if (now - self->polled_at >= TIME_SLICE && poller_exists()) {
        self->polled_at = now;
        poller_poll();
    }
}

void processor_run(scheduler_thread *thread) {
    for (processor *self; (self = lock_own_processor());) {
        bool is_clock_due = !self->runs_until_clock || load_relaxed(&self->clock_due);
        if (is_clock_due && self->now - self->oldest_spawn_at >= OLDEST_SPAWN_INTERVAL) {
            self->oldest_spawn_at = self->now;
            self->queue.oldest_spawn_due = true;
        }
        runnable *next = is_clock_due ? nullptr : run_queue_pop(&self->queue);
        /* From here the monitor may give the processor away, so its fields are not touched. */
        uint64_t now = self->now;
        self->runs_until_clock -= next != nullptr;
        store_relaxed(&self->run_count, self->run_count + (next != nullptr));
        store_relaxed(&self->is_running, next != nullptr);
        run_queue_unlock(&self->queue);

        if (next) {
            lightweight_run(next, now);
        } else if (is_clock_due) {
            check_clock(self);
        } else {
            if (!idle_wait_for_work(self)) return;
            self->polled_at = cay_now();
            self->runs_until_clock = 0;
        }
    }
}

static void stop_threads(void) {
    idle_stop();
    handoff_stop();
    poller_close();
    EACH_PROCESSOR(each) free(each->timers.heap.entries);
}

static cay_status start_threads(void) {
    store_relaxed(&processor_count, min_u64(cpu_get_count(), MAX_PROCESSORS));
    EACH_PROCESSOR(each) {
        each->timers = (timer_shard){.earliest = CAY_FOREVER};
        each->runs_per_clock = 1;
        run_queue_init(&each->queue);
    }
    idle_reset();
    poller_set_open_hook(idle_wake_any);
    cay_status status = handoff_start();
    if (status) stop_threads();
    return status;
}

cay_status scheduler_start(void) {
    if (likely(load_acquire(&is_started))) return CAY_OK;
    word_lock_acquire(&start_lock);
    cay_status status = is_started ? CAY_OK : start_threads();
    store_release(&is_started, !status);
    word_lock_release(&start_lock);
    return status;
}

void scheduler_stop(void) {
    if (!load_acquire(&is_started)) return;
    stop_threads();
    store_release(&is_started, false);
}

static cay_status restart_after_fork(void) {
    shared_thread_hand_off = nullptr;
    if (scheduler_start())
        error_abort("fork: cannot restart the scheduler: %s", cay_error_detail());
    return CAY_OK;
}

void scheduler_reset_after_fork(void) {
    EACH_PROCESSOR(each) *each = (processor){};
    processor_count = 0;
    start_lock = (word_lock){};
    is_started = false;
    idle_reset_after_fork();
    if (!current_thread) return;
    current_thread->processor = nullptr;
    current_thread->last_processor = processors;
    shared_thread_hand_off = restart_after_fork;
}
