/* Spare threads, and the monitor that hands off the processor of a long callback. */
#include "runtime/scheduler/handoff.h"

#include "base/cpu.h"
#include "base/shared_thread.h"
#include "base/thread.h"
#include "base/trace_buffer.h"
#include "runtime/scheduler/idle.h"
#include "runtime/scheduler/lent_heap.h"
#include <stdlib.h>

#define MONITOR_TICK CAY_MS(1)
/* Added to the tick for each thread that the monitor has detached. Callbacks that only compute take
 * longer the more threads there are, so a fixed threshold would end with a thread for each. */
#define THRESHOLD_PER_THREAD CAY_US(20)
#define SPARE_TIMEOUT CAY_MS(250)

enum { SPARE_WAITING, SPARE_RESERVED, SPARE_ASSIGNED, SPARE_EXITING };
enum { MONITOR_TICKING, MONITOR_ASLEEP, MONITOR_STOPPING };

static struct {
    word_lock lock;
    list_node spares; /* the latest first */
    bool stopping;
    uint32_t thread_count; /* a futex word */
    /* Each thread that exits joins the one before it, so only the last is left to join. */
    pthread_t last_exited;
    bool any_exited;
} pool;

static struct {
    alignas(64) uint32_t state;
    uint32_t detached_count; /* threads that it has detached, and that have not noticed yet */
    pthread_t thread;
    bool started;
} monitor;

static cay_status hand_off_current(void);

/* Spare threads. */

static void release_spare(scheduler_thread *spare) {
    word_lock_acquire(&pool.lock);
    bool stopping = pool.stopping;
    if (!stopping) list_insert_after(&pool.spares, &spare->spare_link);
    store_release(&spare->spare_state, stopping ? SPARE_EXITING : SPARE_WAITING);
    word_lock_release(&pool.lock);
    if (stopping) futex_wake(&spare->spare_state);
}

/* Returns whether it has been given a processor. */
static bool wait_as_spare(scheduler_thread *self) {
    uint64_t deadline = deadline_after(SPARE_TIMEOUT);
    for (uint32_t state; (state = load_acquire(&self->spare_state)) != SPARE_ASSIGNED;) {
        if (state == SPARE_EXITING) return false;
        futex_wait(&self->spare_state, state, deadline);
        if (cay_now() < deadline) continue;
        word_lock_acquire(&pool.lock);
        if (load_relaxed(&self->spare_state) == SPARE_WAITING) {
            list_remove(&self->spare_link);
            store_relaxed(&self->spare_state, SPARE_EXITING);
        }
        word_lock_release(&pool.lock);
        deadline = deadline_after(SPARE_TIMEOUT);
    }
    return true;
}

static void *run_thread(void *context) {
    scheduler_thread *self = current_thread = context;
    trace_begin_track("scheduler");
    while (wait_as_spare(self)) {
        shared_thread_hand_off = hand_off_current;
        processor_run(self);
        shared_thread_hand_off = nullptr;
        cpu_mark_idle();
        release_spare(self);
    }
    lent_heap_free();
    trace_end_track();

    word_lock_acquire(&pool.lock);
    pthread_t previous = pool.last_exited;
    bool has_previous = pool.any_exited;
    pool.last_exited = pthread_self();
    pool.any_exited = true;
    if (fetch_add(&pool.thread_count, -1) == 1) futex_wake(&pool.thread_count);
    word_lock_release(&pool.lock);
    free(self);
    if (has_previous) pthread_join(previous, nullptr);
    return nullptr;
}

static cay_status reserve_spare(scheduler_thread **spare) {
    word_lock_acquire(&pool.lock);
    *spare = list_is_empty(&pool.spares)
                 ? nullptr
                 : LIST_ITEM(list_pop_first(&pool.spares), scheduler_thread, spare_link);
    if (*spare) store_relaxed(&(*spare)->spare_state, SPARE_RESERVED);
    word_lock_release(&pool.lock);
    if (*spare) return CAY_OK;

    scheduler_thread *created = malloc(sizeof *created);
    if (!created) return error_set(CAY_NO_MEMORY, "cannot allocate a scheduler thread");
    *created = (scheduler_thread){.spare_state = SPARE_RESERVED};
    fetch_add(&pool.thread_count, 1);
    pthread_t id;
    cay_status status =
        thread_start(&id, &(thread_options){.name = "cay scheduler"}, run_thread, created);
    if (!status) {
        *spare = created;
        return CAY_OK;
    }
    fetch_add(&pool.thread_count, -1);
    free(created);
    return status;
}

static void assign_processor(scheduler_thread *spare, processor *assigned) {
    spare->processor = spare->last_processor = assigned;
    cpu_mark_busy();
    store_release(&spare->spare_state, SPARE_ASSIGNED);
    futex_wake(&spare->spare_state);
}

/* Hand-off. */

/* Gives the processor to a spare if `holder` still has it for the same run. */
static cay_status hand_off(processor *self, const scheduler_thread *holder, uint32_t run_count,
                           bool *handed_off) {
    scheduler_thread *spare;
    cay_status status = reserve_spare(&spare);
    *handed_off = false;
    if (!spare) return status;
    run_queue_lock(&self->queue);
    *handed_off = self->thread == holder && self->is_running && self->run_count == run_count;
    if (*handed_off) {
        store_relaxed(&self->thread, spare);
        store_relaxed(&self->is_running, false);
    }
    run_queue_unlock(&self->queue);
    if (*handed_off)
        assign_processor(spare, self);
    else
        release_spare(spare);
    return CAY_OK;
}

static void drop_processor(scheduler_thread *self) {
    self->processor = nullptr;
    shared_thread_hand_off = nullptr;
}

void handoff_acknowledge(scheduler_thread *self) {
    fetch_add(&monitor.detached_count, -1);
    drop_processor(self);
}

static cay_status hand_off_current(void) {
    scheduler_thread *self = current_thread;
    processor *held = self->processor;
    bool handed_off = false;
    cay_status status = CAY_OK;
    if (load_relaxed(&held->thread) == self)
        status = hand_off(held, self, load_relaxed(&held->run_count), &handed_off);
    if (handed_off)
        drop_processor(self);
    else if (load_relaxed(&held->thread) != self)
        handoff_acknowledge(self);
    return self->processor ? status : CAY_OK;
}

/* The monitor. */

/* Returns whether the processor has run anything since the last tick. */
static bool observe(processor *each, uint64_t now) {
    if (load_relaxed(&each->state) != PROCESSOR_ACTIVE &&
        load_relaxed(&each->run_count) == each->observed_run_count)
        return false;
    store_relaxed(&each->clock_due, true);
    const scheduler_thread *holder = load_relaxed(&each->thread);
    uint32_t run_count = load_relaxed(&each->run_count);
    if (run_count != each->observed_run_count || !load_relaxed(&each->is_running)) {
        each->observed_run_count = run_count;
        each->observed_at = now;
        return true;
    }
    /* A late acknowledgement can make the count negative for a moment. */
    int detached_count = (int)load_relaxed(&monitor.detached_count);
    uint64_t threshold =
        MONITOR_TICK + THRESHOLD_PER_THREAD * (detached_count > 0 ? detached_count : 0);
    bool handed_off = false;
    if (now - each->observed_at >= threshold) hand_off(each, holder, run_count, &handed_off);
    if (handed_off) fetch_add(&monitor.detached_count, 1);
    return true;
}

static void *run_monitor(void *) {
    while (load_acquire(&monitor.state) != MONITOR_STOPPING) {
        futex_wait(&monitor.state, MONITOR_TICKING, deadline_after(MONITOR_TICK));
        uint64_t now = cay_now();
        bool is_active = false, has_backlog = idle_has_injected();
        EACH_PROCESSOR(each) {
            is_active |= observe(each, now);
            has_backlog |= load_relaxed(&each->queue.fifo_count) > 1;
        }
        /* idle_notify leaves processors parked while thread isolates occupy the cores. */
        if (has_backlog) idle_wake_any();
        if (is_active ||
            !compare_exchange(&monitor.state, &(uint32_t){MONITOR_TICKING}, MONITOR_ASLEEP))
            continue;
        if (idle_is_all_parked())
            while (load_acquire(&monitor.state) == MONITOR_ASLEEP)
                futex_wait(&monitor.state, MONITOR_ASLEEP, CAY_FOREVER);
        compare_exchange(&monitor.state, &(uint32_t){MONITOR_ASLEEP}, MONITOR_TICKING);
    }
    return nullptr;
}

void monitor_resume(void) {
    if (__atomic_load_n(&monitor.state, __ATOMIC_SEQ_CST) == MONITOR_ASLEEP &&
        compare_exchange(&monitor.state, &(uint32_t){MONITOR_ASLEEP}, MONITOR_TICKING))
        futex_wake(&monitor.state);
}

cay_status handoff_start(void) {
    pool = (typeof(pool)){};
    monitor = (typeof(monitor)){};
    list_init(&pool.spares);
    EACH_PROCESSOR(each) {
        scheduler_thread *spare;
        cay_status status = reserve_spare(&spare);
        if (!spare) return status;
        each->thread = spare;
        assign_processor(spare, each);
    }
    /* It does not block signals, since the spares that it starts inherit its mask. */
    cay_status status = thread_start(&monitor.thread, &(thread_options){.name = "cay monitor"},
                                     run_monitor, nullptr);
    monitor.started = !status;
    return status;
}

void handoff_stop(void) {
    store_release(&monitor.state, MONITOR_STOPPING);
    futex_wake(&monitor.state);
    if (monitor.started) pthread_join(monitor.thread, nullptr);

    word_lock_acquire(&pool.lock);
    pool.stopping = true;
    while (!list_is_empty(&pool.spares)) {
        scheduler_thread *spare =
            LIST_ITEM(list_pop_first(&pool.spares), scheduler_thread, spare_link);
        store_release(&spare->spare_state, SPARE_EXITING);
        futex_wake(&spare->spare_state);
    }
    word_lock_release(&pool.lock);
    for (uint32_t count; (count = load_acquire(&pool.thread_count));)
        futex_wait(&pool.thread_count, count, CAY_FOREVER);
    if (pool.any_exited) pthread_join(pool.last_exited, nullptr);
}
