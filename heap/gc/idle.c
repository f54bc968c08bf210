/* Runs collection in idle time, in steps that are each expected to end by the deadline. */
#include "heap/gc/scavenge.h"
#include "heap/state.h"

constexpr uint64_t STEP_MARGIN = CAY_US(60); /* for a cycle's steps between two clock reads */

typedef struct idle_request {
    uint64_t deadline, active_at;
    bool has_more_work;
} idle_request;

static bool scavenge_fits_deadline(heap *h, uint64_t now, uint64_t deadline) {
    return policy_fits_deadline(&h->policy.nursery.variable_cost, h->young.bytes + BLOCK_BYTES, now,
                                deadline);
}

/* Returns false if the task did not fit, or must wait for a GC worker. */
static bool try_task(heap *h, gc_task task, uint64_t now, uint64_t deadline) {
    switch (task) {
    case TASK_RUN_CYCLE:
        if (cycle_run(h, deadline - STEP_MARGIN, false) != STEP_BLOCKED) return true;
        policy_record_idle_block(h, now);
        return false;
    case TASK_PURGE:
        if (!policy_fits_deadline(&h->policy.idle.purge_cost, 1, now, deadline)) return false;
        if (!collect_purge_step(h, h, now)) h->quota.released_blocks = false;
        return true;
    case TASK_COMPACT:
        if (h->young.block_count && !scavenge_fits_deadline(h, now, deadline)) return false;
        return compact_step(h, deadline);
    default: break;
    }
    if (!scavenge_fits_deadline(h, now, deadline)) return false;
    if (task == TASK_START_TIMED_CYCLE) {
        /* Survivors would be roots of the cycle, and the next one may be a long time away. */
        empty_young(h);
        cycle_run_initial_mark(h, task);
        return true;
    }
    scavenge_or_promote(h);
    if (task == TASK_SHRINK) collect_shrink(h);
    return true;
}

static void work_until_deadline(heap *h) {
    idle_request *request = h->pause.argument;
    for (;;) {
        uint64_t now = cay_now();
        gc_task task = policy_get_idle_task(h, request->active_at, now);
        request->has_more_work = task != TASK_NONE;
        if (!task || request->deadline < now + 2 * STEP_MARGIN) return;
        if (!try_task(h, task, now, request->deadline)) return;
    }
}

static bool run_idle_work(heap *h, uint64_t active_at, uint64_t deadline) {
    idle_request request = {.deadline = deadline, .active_at = active_at};
    h->pause.argument = &request;
    collect_run(h, work_until_deadline, "idle", policy_predict_idle_duration(h, deadline));
    h->pause.argument = nullptr;
    stats_publish(h);
    return request.has_more_work;
}

bool cay_idle(uint64_t deadline) { return run_idle_work(heap_current(), CAY_FOREVER, deadline); }

uint64_t heap_get_idle_work_time(heap *h, uint64_t active_at) {
    remote_release_drain(h);
    return min_u64(policy_get_idle_work_time(h, active_at), pressure_get_idle_work_time(h));
}

void heap_run_idle_work(heap *h, uint64_t active_at) {
    pressure_run_idle_work(h);
    run_idle_work(h, active_at, cay_now() + policy_get_idle_step_duration(h) + 2 * STEP_MARGIN);
}
