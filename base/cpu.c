/* Reads the CPU quota, counts busy threads, and samples their CPU clocks to find blocked ones. */
#include "base/cpu.h"

#include "base/cgroup.h"
#include "base/list.h"
#include "base/lock.h"
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>
#include <uv.h>

constexpr unsigned SLICE_COUNTER_COUNT = 64;
/* Several kernel time slices, so that oversubscribed CPUs always show more progress than CPUs. */
constexpr uint64_t MIN_SAMPLE_INTERVAL = CAY_MS(10);
constexpr uint64_t INTERVAL_PER_SAMPLE_TIME = 100;

typedef struct thread_record {
    list_node link;
    clockid_t clock;
    uint64_t cpu_time; /* at the last sample */
    bool parked;
    bool blocked; /* whoever changes it updates blocked_count */
} thread_record;

static unsigned cpu_count;
static struct {
    alignas(64) int busy_count;
    alignas(64) int blocked_count;
    uint64_t next_sample_at;
    alignas(64) word_lock lock; /* of `threads` and their `cpu_time` */
    list_node threads;
} usage = {.threads = {&usage.threads, &usage.threads}};
static thread_local thread_record current_thread;

/* Part of a CPU is no use to a thread that spins. A quota of 0 or less means no limit. */
static void apply_quota(unsigned *count, long long quota, long long period) {
    if (quota > 0 && period > 0 && quota / period < *count)
        *count = quota < period ? 1 : (unsigned)(quota / period);
}

/* Version 2: "QUOTA PERIOD", or "max PERIOD". */
static void parse_cpu_max(const char *line, void *count) {
    char *rest;
    long long quota = strtoll(line, &rest, 10);
    apply_quota(count, quota, strtoll(rest, nullptr, 10));
}

/* Version 1 has a file for each of the two numbers, at each level of the hierarchy. */
typedef struct level_values {
    long long values[32];
    size_t count;
} level_values;

static void parse_level_value(const char *line, void *context) {
    level_values *levels = context;
    if (levels->count < sizeof levels->values / sizeof *levels->values)
        levels->values[levels->count++] = strtoll(line, nullptr, 10);
}

unsigned cpu_get_count(void) {
    unsigned count = load_relaxed(&cpu_count);
    if (count) return count;
    count = uv_available_parallelism();
    cgroup_visit_files(nullptr, "cpu.max", parse_cpu_max, &count);
    level_values quotas = {}, periods = {};
    cgroup_visit_files("cpu", "cpu.cfs_quota_us", parse_level_value, &quotas);
    if (quotas.count) cgroup_visit_files("cpu", "cpu.cfs_period_us", parse_level_value, &periods);
    for (size_t i = 0; i < quotas.count; i++)
        apply_quota(&count, quotas.values[i], periods.values[i]);
    store_relaxed(&cpu_count, count);
    return count;
}

void cpu_set_count(unsigned count) { store_relaxed(&cpu_count, count); }

static void set_blocked(thread_record *thread, bool blocked) {
    if (load_relaxed(&thread->blocked) != blocked && exchange(&thread->blocked, blocked) != blocked)
        fetch_add(&usage.blocked_count, blocked ? 1 : -1);
}

void cpu_mark_unparked(void) { store_relaxed(&current_thread.parked, false); }

void cpu_mark_busy(void) {
    cpu_mark_unparked();
    __atomic_fetch_add(&usage.busy_count, 1, __ATOMIC_RELAXED);
}

void cpu_mark_idle(void) {
    store_relaxed(&current_thread.parked, true);
    set_blocked(&current_thread, false);
    __atomic_fetch_sub(&usage.busy_count, 1, __ATOMIC_RELAXED);
}

void cpu_register_thread(void) {
    if (current_thread.link.next || pthread_getcpuclockid(pthread_self(), &current_thread.clock))
        return;
    word_lock_acquire(&usage.lock);
    list_append(&usage.threads, &current_thread.link);
    word_lock_release(&usage.lock);
}

void cpu_unregister_thread(void) {
    word_lock_acquire(&usage.lock);
    if (current_thread.link.next) list_remove(&current_thread.link);
    set_blocked(&current_thread, false);
    word_lock_release(&usage.lock);
}

static bool has_stalled(thread_record *thread) {
    struct timespec time;
    if (load_relaxed(&thread->parked) || clock_gettime(thread->clock, &time)) return false;
    uint64_t previous = thread->cpu_time;
    thread->cpu_time = CAY_SECONDS(time.tv_sec) + (uint64_t)time.tv_nsec;
    return thread->cpu_time == previous;
}

static void sample_threads_if_due(void) {
    uint64_t now = cay_now(), due = load_relaxed(&usage.next_sample_at);
    if (now < due || !compare_exchange(&usage.next_sample_at, &due, now + MIN_SAMPLE_INTERVAL))
        return;
    word_lock_acquire(&usage.lock);
    size_t sampled_count = 0;
    for (list_node *link = usage.threads.next; link != &usage.threads; link = link->next) {
        thread_record *thread = LIST_ITEM(link, thread_record, link);
        set_blocked(thread, has_stalled(thread));
        sampled_count++;
    }
    word_lock_release(&usage.lock);
    /* By count and not by the clock, which would include any preemption. */
    uint64_t interval = INTERVAL_PER_SAMPLE_TIME * sampled_count * CAY_US(1) / 2;
    store_relaxed(&usage.next_sample_at, now + max_u64(interval, MIN_SAMPLE_INTERVAL));
}

int cpu_get_idle_count(void) {
    int busy_count = load_relaxed(&usage.busy_count),
        idle_count = (int)cpu_get_count() - busy_count;
    if (idle_count > 0 || busy_count < 2) return idle_count;
    sample_threads_if_due();
    int blocked_count = load_relaxed(&usage.blocked_count);
    return idle_count + (blocked_count < busy_count ? blocked_count : busy_count);
}

bool cpu_allows_spin(void) {
    int count = (int)cpu_get_count();
    return count > 1 && (load_relaxed(&usage.busy_count) <= count || cpu_get_idle_count() >= 0);
}

uint32_t cpu_count_slice(cpu_slice *previous) {
    static struct {
        alignas(64) uint32_t count;
    } slices[SLICE_COUNTER_COUNT];
    uint32_t other_count = load_relaxed(&slices[previous->cpu].count) - previous->number;
    previous->cpu = (unsigned)sched_getcpu() % SLICE_COUNTER_COUNT;
    previous->number = load_relaxed(&slices[previous->cpu].count) + 1;
    store_relaxed(&slices[previous->cpu].count, previous->number);
    return other_count;
}

void cpu_reset_after_fork(bool is_busy) {
    bool was_registered = current_thread.link.next;
    usage = (typeof(usage)){.busy_count = is_busy && !current_thread.parked};
    list_init(&usage.threads);
    current_thread = (thread_record){.parked = current_thread.parked};
    if (was_registered) cpu_register_thread();
}
