/* Runs collections as pauses: the tasks that the policy makes due, and those that are requested. */
#include "heap/gc/collect.h"

#include "base/os.h"
#include "heap/gc/scavenge.h"
#include "heap/state.h"
#include <stdlib.h>

void collect_refuse_in_destructor(const heap *h) {
    if (unlikely(h->stack.top)) error_abort("a destructor used the managed heap");
}

static void run_work(heap *h) {
    h->pause.work(h);
    resource_handles_destroy_dead(h);
}

static void run_work_as_pause(heap *h) {
    cay_heap_sizes before = stats_get_sizes(h);
    h->pause.started_at = cay_now();
    run_work(h);
    report_pause(h, h->pause.started_at, cay_now(), before);
    h->pause.started_at = 0;
}

/* The work runs below the scanned part of the stack, so no collector frame keeps garbage alive. */
static inline void stop_mutator(heap *h, void (*run)(heap *), void (*work)(heap *),
                                const char *cause, uint64_t predicted_duration) {
    collect_refuse_in_destructor(h);
    if (h->host->begin_collection) h->host->begin_collection(h->owner, predicted_duration);
    cay_current_.barrier_free_bytes = 0;
    h->report.cause = cause;
    h->report.phase_sizes = stats_get_sizes(h);
    h->pause.work = work;
    roots_with_stack(h, run);
}

void collect_run(heap *h, void (*work)(heap *), const char *cause, uint64_t predicted_duration) {
    stop_mutator(h, run_work, work, cause, predicted_duration);
}

void collect_pause(heap *h, void (*work)(heap *), const char *cause) {
    stop_mutator(h, run_work_as_pause, work, cause, policy_predict_duration(h, TASK_COLLECT_FULLY));
}

bool collect_purge_step(heap *h, const heap *releaser, uint64_t now) {
    if (!block_allocator_purge_step(releaser, policy_get_stale_time(now))) return false;
    policy_record_cost(&h->policy.idle.purge_cost, 0, report_phase(h, "release", now) - now);
    return true;
}

static void resize_nursery(heap *h) {
    policy_fit_nursery(h);
    scavenge_apply_pretenuring(h);
}

static void run_due_task(heap *h) {
    gc_task task = h->pause.task;
    uint64_t start = h->pause.started_at;
    switch (task) {
    case TASK_SCAVENGE: scavenge_or_promote(h); return;
    case TASK_PURGE: policy_record_purge(h, collect_purge_step(h, nullptr, start), start); break;
    case TASK_COMPACT: compact_step(h, policy_get_slice_deadline(h, task, start)); break;
    case TASK_COMPACT_FULLY:
        empty_young(h);
        compact_all(h, COMPACT_SPARSE);
        resize_nursery(h);
        break;
    case TASK_RUN_CYCLE:
        cycle_run(h, policy_get_slice_deadline(h, task, start), policy_throttles_mutator(h));
        break;
    default:
        if (!policy_defers_scavenge(h)) scavenge_or_promote(h);
        cycle_run_initial_mark(h, task);
        cycle_run(h, policy_get_first_slice_deadline(h, cay_now()), false);
    }
    policy_record_slice(h, task, start, cay_now());
}

static void pause_for_task(heap *h, gc_task task) {
    static const char *const causes[] = {
        [TASK_SCAVENGE] = "nursery full",     [TASK_START_CYCLE] = "old generation grew",
        [TASK_START_TIMED_CYCLE] = "time",    [TASK_RUN_CYCLE] = "allocation",
        [TASK_COMPACT] = "fragmentation",     [TASK_PURGE] = "unused memory",
        [TASK_COMPACT_FULLY] = "memory limit"};
    h->pause.task = task;
    stop_mutator(h, run_work_as_pause, run_due_task, causes[task],
                 policy_predict_duration(h, task));
}

static gc_task ask_policy(heap *h, gc_task (*get_task)(heap *)) {
    bool was_pretenuring = is_pretenuring(h);
    gc_task task = get_task(h);
    if (is_pretenuring(h) != was_pretenuring) scavenge_apply_pretenuring(h);
    return task;
}

/* A program that allocates only large objects may scavenge each time, and must not starve the
 * cycle. */
void collect_as_due(heap *h) {
    stats_publish_sizes(h);
    if (h->cycle.phase == GC_MARKING && load_relaxed(&h->shared.segment_count))
        shared_work_request_worker(h);
    gc_task task = ask_policy(h, policy_get_due_task);
    if (task == TASK_SCAVENGE) {
        pause_for_task(h, task);
        task = ask_policy(h, policy_get_task_after_scavenge);
    }
    if (task) pause_for_task(h, task);
}

void heap_keep_pace(heap *h) {
    if (h->cycle.phase == GC_IDLE && !(h->frozen && frozen_is_cycle_due(h))) return;
    heap_commit_allocated(h);
    h->policy.since_pace = min_u64(h->policy.since_pace, BLOCK_BYTES); /* it is paid in slices */
    collect_as_due(h);
}

/* A cycle under way keeps all that was alive at its initial mark, so a new one follows it. */
static void run_whole_cycle(heap *h) {
    cycle_finish(h);
    empty_young(h);
    cycle_run_initial_mark(h, h->pause.task);
    cycle_finish(h);
    resize_nursery(h);
}

static void run_cycle_and_compact(heap *h) {
    run_whole_cycle(h);
    compact_all(h, COMPACT_THOROUGHLY);
    resize_nursery(h);
}

void collect_fully(heap *h, const char *cause) {
    h->pause.task = TASK_COLLECT_FULLY;
    collect_pause(h, run_whole_cycle, cause);
}

void collect_and_compact(heap *h, const char *cause) {
    h->pause.task = TASK_COLLECT_FULLY;
    collect_pause(h, run_cycle_and_compact, cause);
}

void collect_at_limit(heap *h, limit_step step) {
    static void (*const steps[])(heap *) = {[LIMIT_FINISH_CYCLE] = cycle_finish,
                                            [LIMIT_COLLECT_FULLY] = run_whole_cycle,
                                            [LIMIT_COMPACT] = run_cycle_and_compact};
    h->pause.task = TASK_START_CYCLE;
    collect_pause(h, steps[step], "memory limit");
}

void collect_shrink(heap *h) {
    policy_record_shrink(h, cay_now());
    scavenge_apply_pretenuring(h);
    quota_trim_cache(h, 0, SIZE_MAX);
    h->quota.peak_blocks = h->quota.held_blocks;
    if (!h->segments.fixed) segment_cache_clear(&h->segments);
    free(h->scratch.memory);
    h->scratch = (heap_scratch){};
    stats_publish_sizes(h);
}

void cay_collect_young(void) {
    heap *h = heap_current();
    stop_mutator(h, run_work_as_pause, scavenge, "requested",
                 policy_predict_duration(h, TASK_SCAVENGE));
}

void cay_collect(void) { collect_fully(heap_current(), "requested"); }

void cay_compact(void) { collect_and_compact(heap_current(), "requested"); }

void cay_trim(void) {
    heap *h = heap_current();
    collect_and_compact(h, "low memory");
    collect_shrink(h);
    heap_purge_free_blocks();
    os_trim_malloc();
    h->quota.released_blocks = false;
}
