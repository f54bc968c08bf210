/* Searching for work and parking processors. idle.h states the protocol. */
#include "runtime/scheduler/idle.h"

#include "base/cpu.h"
#include "isolate/io/poller.h"
#include "runtime/scheduler/handoff.h"

/* Longer than it takes to wake a thread, or a caller that once slept would never find the processor
 * awake again. */
#define SPIN_TIME CAY_US(60)
/* Each look at another processor's queue takes a line out of its cache. This is also how long an
 * isolate stays in a LIFO slot before it can be stolen. */
#define STEAL_INTERVAL CAY_US(4)

enum { MAX_SPIN_MISSES = 7, FORGIVEN_SPIN_MISSES = 2 };

static struct {
    alignas(128) event_stack injected;
    /* A waker counts the processor that it wakes as searching, and may do so after that processor
     * has stopped searching. So the count can be too low for a moment, but never too high. */
    alignas(128) int searching_count;
    int parked_count;
    bool poller_taken;
    bool stopping;
} idle;

bool idle_has_injected(void) { return __atomic_load_n(&idle.injected.head, __ATOMIC_SEQ_CST); }

bool idle_is_all_parked(void) {
    EACH_PROCESSOR(each)
    if (__atomic_load_n(&each->state, __ATOMIC_SEQ_CST) == PROCESSOR_ACTIVE) return false;
    return true;
}

/* Returns the previous state. The processor now counts as searching, unless it was active. */
static uint32_t activate(processor *self) {
    uint32_t previous = exchange(&self->state, PROCESSOR_ACTIVE);
    if (previous == PROCESSOR_ACTIVE) return previous;
    fetch_add(&idle.searching_count, 1);
    fetch_add(&idle.parked_count, -1);
    cpu_mark_busy();
    return previous;
}

bool idle_wake_processor(processor *self) {
    if (__atomic_load_n(&self->state, __ATOMIC_SEQ_CST) == PROCESSOR_ACTIVE) return false;
    uint32_t previous = activate(self);
    if (previous == PROCESSOR_ON_FUTEX) futex_wake(&self->state);
    if (previous == PROCESSOR_IN_POLLER) poller_interrupt();
    return previous != PROCESSOR_ACTIVE;
}

/* The processor in the poller comes last, so that descriptors stay watched. */
void idle_wake_any(void) {
    EACH_PROCESSOR(each)
    if (load_relaxed(&each->state) == PROCESSOR_ON_FUTEX && idle_wake_processor(each)) return;
    EACH_PROCESSOR(each) if (idle_wake_processor(each)) return;
}

void idle_notify(void) {
    int parked_count = __atomic_load_n(&idle.parked_count, __ATOMIC_SEQ_CST);
    if (parked_count <= 0 || __atomic_load_n(&idle.searching_count, __ATOMIC_SEQ_CST) > 0) return;
    /* Without a free core, another thread would only slow the processors that are active. */
    if (cpu_get_idle_count() > 0 || idle_is_all_parked()) idle_wake_any();
}

void idle_inject(runnable *item) {
    event_stack_push(&idle.injected, &item->injection_link);
    idle_notify();
}

static void append_work(processor *self, list_node *items, uint32_t count) {
    run_queue_lock(&self->queue);
    run_queue_append_all(&self->queue, items, count);
    run_queue_unlock(&self->queue);
    self->had_remote_work = true;
}

bool idle_take_injected(processor *self) {
    if (!load_relaxed(&idle.injected.head)) return false;
    list_node items;
    list_init(&items);
    uint32_t count = 0;
    for (ck_stack_entry_t *entry = exchange(&idle.injected.head, nullptr), *next; entry;
         entry = next, count++) {
        next = entry->next;
        list_insert_after(&items, &LIST_ITEM(entry, runnable, injection_link)->link);
    }
    if (count) append_work(self, &items, count);
    return count;
}

/* A victim's LIFO slot is taken only if its `run_count` has not changed since the last look. */
typedef struct lifo_watch {
    const processor *victim;
    uint32_t run_count;
} lifo_watch;

static bool steal(processor *self, lifo_watch *watch) {
    lifo_watch previous = *watch;
    watch->victim = nullptr;
    for (unsigned i = 1; i < processor_count; i++) {
        processor *victim = &processors[(self - processors + i) % processor_count];
        if (run_queue_is_empty(&victim->queue)) continue;
        uint32_t run_count = load_relaxed(&victim->run_count);
        bool is_stalled = victim == previous.victim && run_count == previous.run_count;
        if (!is_stalled && !run_queue_has_backlog(&victim->queue)) {
            if (!watch->victim && (victim != previous.victim || processor_count == 2))
                *watch = (lifo_watch){victim, run_count};
            continue;
        }
        if (!run_queue_try_lock(&victim->queue)) continue;
        list_node stolen;
        list_init(&stolen);
        uint32_t count = run_queue_steal(&victim->queue, is_stalled, &stolen);
        run_queue_unlock(&victim->queue);
        if (!count) continue;
        append_work(self, &stolen, count);
        return true;
    }
    return false;
}

static bool should_spin(processor *self) {
    bool expects_work = self->had_remote_work && cpu_allows_spin();
    self->had_remote_work = false;
    if (!expects_work || !self->spin_skip_count) return expects_work;
    self->spin_skip_count--;
    return false;
}

/* Returns whether it found work or a timer is due. */
static bool search(processor *self) {
    lifo_watch watch = {};
    if (idle_take_injected(self) || steal(self, &watch)) return true;
    bool spins = should_spin(self);
    if (!spins && !watch.victim) return false;
    uint64_t now = cay_now(), until = now + (spins ? SPIN_TIME : STEAL_INTERVAL);
    do {
        for (uint64_t next = now + STEAL_INTERVAL; now < next; now = cay_now()) {
            for (int i = 0; i < 4; i++) ck_pr_stall();
            if (!idle_take_injected(self)) continue;
            self->spin_miss_count /= 2;
            return true;
        }
        if (steal(self, &watch) || now >= load_relaxed(&self->timers.earliest)) return true;
        if (poller_exists() && poller_poll()) return true;
        if (!cpu_allows_spin()) return false;
    } while (now < until);
    if (spins && self->spin_miss_count < MAX_SPIN_MISSES) self->spin_miss_count++;
    if (spins && self->spin_miss_count > FORGIVEN_SPIN_MISSES)
        self->spin_skip_count = 1 << (self->spin_miss_count - FORGIVEN_SPIN_MISSES);
    return false;
}

/* While all processors are parked, one of them is in the poller: it leaves only to become active.
 * Returns whether it found I/O. */
static bool park(processor *self) {
    bool had_poller = poller_exists();
    bool polls = had_poller && !exchange(&idle.poller_taken, true);
    cpu_mark_idle();
    fetch_add(&idle.searching_count, -1);
    fetch_add(&idle.parked_count, 1);
    (void)exchange(&self->state, polls ? PROCESSOR_IN_POLLER : PROCESSOR_ON_FUTEX);
    uint64_t deadline = __atomic_load_n(&self->timers.earliest, __ATOMIC_SEQ_CST);
    bool sleeps = !idle_has_injected() && poller_exists() == had_poller &&
                  !__atomic_load_n(&idle.stopping, __ATOMIC_SEQ_CST);
    poller_events events;
    events.count = 0;
    if (sleeps && polls) poller_wait(deadline, &events);
    if (sleeps && !polls) futex_wait(&self->state, PROCESSOR_ON_FUTEX, deadline);
    activate(self);
    if (polls) store_release(&idle.poller_taken, false);
    monitor_resume();
    return poller_deliver(&events);
}

bool idle_wait_for_work(processor *self) {
    fetch_add(&idle.searching_count, 1);
    bool found = search(self);
    while (!found && !load_acquire(&idle.stopping))
        found = park(self) || cay_now() >= load_relaxed(&self->timers.earliest) || search(self);
    /* Those who queued work while it searched woke nobody. */
    fetch_add(&idle.searching_count, -1);
    if (load_relaxed(&self->queue.fifo_count) > 1 || idle_has_injected()) idle_notify();
    return found;
}

void idle_stop(void) {
    (void)exchange(&idle.stopping, true);
    EACH_PROCESSOR(each) idle_wake_processor(each);
}

void idle_reset(void) { store_release(&idle.stopping, false); }

void idle_reset_after_fork(void) { idle = (typeof(idle)){}; }
