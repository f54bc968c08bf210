/* How an isolate waits: a short spin if that is likely to pay, idle work if any is due, and
 * parking.
 *
 * A sleeping round trip costs hundreds of times a spinning one, but a spin is pure loss when the
 * other side has no CPU or sends nothing. So an isolate spins only after traffic, only while every
 * runnable isolate has a CPU, and with exponential backoff after misses. Isolates that outnumber
 * the CPUs, and do little but answer each other, yield instead. */
#include "base/cpu.h"
#include "base/shared_thread.h"
#include "isolate/io/event_loop.h"
#include "isolate/run_loop.h"
#include "isolate/task/task.h"
#include <sched.h>

/* Longer than it takes to wake a thread, or two sides that once slept would never find
 * each other awake again. */
#define SPIN_TIME CAY_US(60)
/* A receiver that only listens polls seldom. Each poll takes the queue's tail out of the sender's
 * cache, and in a stream that costs more than the message. */
#define LISTENER_INTERVAL CAY_US(4)
#define SHORT_SLICE_TIME CAY_US(10)
#define QUEUE_TRIM_DELAY CAY_MS(250)

enum {
    POLLS_PER_CLOCK = 32,
    MAX_YIELD_COUNT = 3,
    TIME_PER_LOST_TIME = 20,
    SHORT_SLICES_TO_YIELD = 16,
    MISSES_BEFORE_BACKOFF = 2,
    MAX_MISS_COUNT = 12
};

/* How this thread's recent waits went. */
static thread_local struct {
    uint8_t miss_count;        /* consecutive spins that ended in parking */
    uint8_t short_slice_count; /* consecutive, while there is no core to spin on */
    bool shares_cpu;           /* with the isolate that it waits for, though another is idle */
    uint16_t skip_count;       /* waits that go without a spin */
    cpu_slice slice;
    uint64_t slice_started_at, yield_after;
} history;

typedef enum spin_result { SPIN_HIT, SPIN_MISS, SPIN_CUT_SHORT } spin_result;

static inline bool has_events(isolate *self, const wait_condition *awaited) {
    return awaited->ready(self, awaited->context) || isolate_is_signalled(self);
}

/* The kernel often wakes a thread on its waker's CPU while another CPU idles, and leaves the two
 * there as long as one always sleeps. Yielding keeps both runnable, so the load balancer separates
 * them. Returns false if the yield lost the CPU to a thread that computes. */
static bool yield_to_peer(uint64_t now) {
    sched_yield();
    uint64_t lost = cay_now() - now;
    if (lost < 4 * SPIN_TIME) return true;
    history.shares_cpu = false;
    history.yield_after = now + TIME_PER_LOST_TIME * lost;
    return false;
}

static spin_result spin(isolate *self, const wait_condition *awaited, bool eager, bool poll_io) {
    for (uint64_t until = 0;;) {
        if (!eager)
            for (uint64_t next = deadline_after(LISTENER_INTERVAL); cay_now() < next;)
                ck_pr_stall();
        for (int polls = eager ? POLLS_PER_CLOCK : 1; polls; polls--) {
            ck_pr_stall();
            if (!has_events(self, awaited)) continue;
            history.shares_cpu = false;
            return SPIN_HIT;
        }
        uint64_t now = cay_now();
        if (unlikely(history.shares_cpu)) {
            if (!yield_to_peer(now)) return SPIN_CUT_SHORT;
            if (has_events(self, awaited)) return SPIN_HIT;
        }
        if (!until) until = now + SPIN_TIME;
        if (now >= awaited->deadline || !cpu_allows_spin()) return SPIN_CUT_SHORT;
        if (now >= until) return SPIN_MISS;
        if (poll_io) {
            self->active = false;
            self->active_at = now;
            event_loop_poll(self, CAY_FOREVER);
            if (self->active) return SPIN_HIT;
        }
    }
}

/* Whether, since this isolate's last wait, its core went only to isolates that were as quick. */
static bool has_short_slices(uint64_t *elapsed) {
    uint64_t now = cay_now();
    *elapsed = now - history.slice_started_at;
    history.slice_started_at = now;
    return *elapsed < SPIN_TIME + SHORT_SLICE_TIME * cpu_count_slice(&history.slice);
}

/* With no core to spin on, a yield takes a third of the time of a sleep and a wake. But it forfeits
 * a whole time slice to any thread that computes, so it is only for a CPU whose slices are short.
 */
static bool should_yield(void) {
    uint64_t elapsed;
    if (!has_short_slices(&elapsed) || history.slice_started_at < history.yield_after)
        history.short_slice_count = 0;
    if (history.short_slice_count < SHORT_SLICES_TO_YIELD) history.short_slice_count++;
    return history.short_slice_count == SHORT_SLICES_TO_YIELD;
}

static spin_result yield(isolate *self, const wait_condition *awaited) {
    for (int tries = MAX_YIELD_COUNT; tries; tries--) {
        sched_yield();
        uint64_t lost;
        if (!has_short_slices(&lost)) {
            history.yield_after = history.slice_started_at + TIME_PER_LOST_TIME * lost;
            return SPIN_CUT_SHORT;
        }
        if (has_events(self, awaited)) return SPIN_HIT;
        if (history.slice_started_at >= awaited->deadline) return SPIN_CUT_SHORT;
    }
    return SPIN_MISS;
}

/* Returns whether an event arrived. */
static bool wait_without_parking(isolate *self, const wait_condition *awaited, bool poll_io) {
    bool eager = self->expects_reply;
    if (!eager && !self->had_traffic) return false;
    self->expects_reply = self->had_traffic = false;
    bool spins = cpu_allows_spin();
    if (!spins && !(eager && should_yield())) return false;
    if (history.skip_count) {
        history.skip_count--;
        return false;
    }

    spin_result result = spins ? spin(self, awaited, eager, poll_io) : yield(self, awaited);
    if (result == SPIN_HIT) {
        history.miss_count /= 2;
    } else if (result == SPIN_MISS) {
        if (history.miss_count < MAX_MISS_COUNT) history.miss_count++;
        if (history.miss_count > MISSES_BEFORE_BACKOFF)
            history.skip_count = 1 << (history.miss_count - MISSES_BEFORE_BACKOFF);
    }
    return result == SPIN_HIT;
}

uint64_t isolate_get_idle_work_time(isolate *self) {
    if (self->active) {
        self->active = false;
        self->active_at = cay_now();
    }
    uint64_t due = heap_get_idle_work_time(self->heap, self->active_at);
    return self->ports.used ? min_u64(due, self->active_at + QUEUE_TRIM_DELAY) : due;
}

void isolate_run_idle_work(isolate *self) {
    if (self->ports.used && cay_now() >= self->active_at + QUEUE_TRIM_DELAY)
        ports_trim(self);
    else
        heap_run_idle_work(self->heap, self->active_at);
}

static __attribute__((noinline)) void
run_idle_work_or_park(isolate *self, const wait_condition *awaited, bool poll_io) {
    uint64_t idle_work_time = isolate_get_idle_work_time(self);
    if (idle_work_time != CAY_FOREVER && idle_work_time <= cay_now()) {
        isolate_run_idle_work(self);
        if (poll_io) event_loop_poll(self, CAY_FOREVER);
        return;
    }
    uint64_t deadline = min_u64(awaited->deadline, idle_work_time);
    if (poll_io) {
        event_loop_sleep(self, deadline);
        return;
    }
    if (awaited->arm) awaited->arm(self, awaited->context);
    waker_prepare_park(self->waker, WAKER_ON_FUTEX);
    if (!has_events(self, awaited)) waker_park(self->waker, deadline);
    waker_cancel_park(self->waker);
}

/* A sleep can show that backing off is a mistake. A wake from another CPU within the time of a spin
 * would have been a hit. One from this CPU as soon as it was released shows that the spin itself
 * kept the other side from running. */
static void learn_from_sleep(isolate *self, uint64_t waited_at, uint64_t slept_at, int cpu) {
    uint64_t woken_at = load_relaxed(&self->waker->woken_at);
    if (woken_at < slept_at || !cpu_allows_spin()) return;
    history.shares_cpu = load_relaxed(&self->waker->woken_from_cpu) == cpu &&
                         woken_at - slept_at < SPIN_TIME && woken_at >= history.yield_after;
    if (history.shares_cpu ||
        (load_relaxed(&self->waker->woken_from_cpu) != cpu && woken_at - waited_at < SPIN_TIME))
        history.skip_count = 0;
}

void isolate_park(isolate *self, const wait_condition *awaited, bool poll_io) {
    uint64_t waited_at = unlikely(history.skip_count) ? cay_now() : 0;
    if (wait_without_parking(self, awaited, poll_io)) {
        /* Or steady messages would keep I/O waiting for ever. */
        if (poll_io) event_loop_poll_if_due(self, CAY_FOREVER);
        return;
    }
    bool learns = history.miss_count && cpu_allows_spin();
    uint64_t slept_at = learns ? cay_now() : 0;
    int cpu = learns ? sched_getcpu() : -1;
    heap_scrub_stack(); /* or idle collection would keep the last message alive */
    run_idle_work_or_park(self, awaited, poll_io);
    if (learns) learn_from_sleep(self, waited_at, slept_at, cpu);
}

static bool is_never_ready(isolate *, void *) { return false; }

static cay_status block(isolate *self, const wait_condition *awaited) {
    for (;;) {
        isolate_collect_events(self);
        if (load_relaxed(&self->waker->interrupt_flags) & INTERRUPT_TERMINATING)
            return error_set(CAY_KILLED, "the current isolate is ending");
        wait_condition next = {.ready = is_never_ready, .deadline = CAY_FOREVER};
        if (!isolate_is_paused(self) || self->closed) {
            if (awaited->ready(self, awaited->context)) return CAY_OK;
            if (awaited->deadline != CAY_FOREVER && cay_now() >= awaited->deadline)
                return awaited->keeps_error_detail ? CAY_TIMED_OUT
                                                   : error_set(CAY_TIMED_OUT, "timed out");
            next = *awaited;
        }
        if (!awaited->for_exit) reports_print(self);
        if (!self->closed)
            next.deadline = min_u64(next.deadline, load_relaxed(&self->waker->stop_deadline));
        cay_status status = shared_thread_leave();
        if (status) return status;
        isolate_park(self, &next, false);
    }
}

cay_status isolate_block(isolate *self, const wait_condition *awaited) {
    self->active = true;
    store_relaxed(&self->blocked, true);
    cay_status status = block(self, awaited);
    store_relaxed(&self->blocked, false);
    self->active = true;
    if (unlikely(self->host)) host_resume(self);
    return status;
}
