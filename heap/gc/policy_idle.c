/* The policy for work that time makes due: timed cycles, idle work, purging and compaction.
 *
 * Nothing reports a local variable that was dropped, so a heap whose program has run since the last
 * initial mark may hold garbage, however little it promotes. Timed cycles find that. They take a
 * small share of the time, and less for as long as they free little. */
#include "heap/gc/policy.h"

#include "heap/state.h"

/* How long a loop must have been without callbacks before a step of idle work, in a heap that has
 * lately been busy and in one that has not. */
constexpr uint64_t BUSY_STEP_DELAY = CAY_MS(1);
constexpr uint64_t SETTLED_STEP_DELAY = CAY_US(200);

/* A heap has settled after this long without a callback, or that long without a MiB allocated. */
constexpr uint64_t CALLBACK_SETTLE_TIME = CAY_MS(250);
constexpr uint64_t ALLOCATION_SETTLE_TIME = CAY_SECONDS(1);

constexpr uint64_t TIMED_CYCLE_INTERVAL_MIN = CAY_SECONDS(1);
constexpr uint64_t STALE_TIME = CAY_SECONDS(2);

/* Multiples of the marking time between timed cycles. */
constexpr unsigned CYCLE_BACKOFF_MIN = 16;
constexpr unsigned CYCLE_BACKOFF_MAX = 128;
constexpr unsigned COMPACTION_BACKOFF_MAX = 64; /* cycles */

/* A running program is not interrupted for less. */
constexpr size_t TIMED_CYCLE_MIN_BYTES = MEBIBYTE;
constexpr size_t BYTES_PER_OVERWRITE = 32; /* that a store may have made garbage */

void policy_init_idle(heap *h, uint64_t now) {
    h->policy.idle = (idle_policy){.busy_at = now,
                                   .cycle_backoff = CYCLE_BACKOFF_MIN,
                                   .slide_cost.time_per_unit = 2,
                                   .purge_cost.time_per_unit = (double)CAY_US(100)};
}

/* Timed cycles. */

static uint64_t get_timed_cycle_interval(const policy *p) {
    return max_u64(TIMED_CYCLE_INTERVAL_MIN,
                   (p->cycle.marking_time + p->nursery.fixed_cost) * p->idle.cycle_backoff);
}

void policy_schedule_timed_cycle(heap *h, size_t freed_bytes, uint64_t now) {
    policy *p = &h->policy;
    bool was_timed = p->cycle.started_by == TASK_START_TIMED_CYCLE;
    if (max_u64(freed_bytes, p->cycle.promoted_before) > p->cycle.old_at_initial_mark / 8)
        p->idle.cycle_backoff = CYCLE_BACKOFF_MIN;
    else if (was_timed)
        p->idle.cycle_backoff =
            (unsigned)min_u64((size_t)p->idle.cycle_backoff * 2, CYCLE_BACKOFF_MAX);
    if (was_timed) p->idle.next_cycle_at = now + get_timed_cycle_interval(p);
}

/* For a heap whose program keeps running. */
static uint64_t get_running_cycle_time(const heap *h) {
    const policy *p = &h->policy;
    if (h->old.block_count * BLOCK_BYTES + h->finalizers.native_bytes < TIMED_CYCLE_MIN_BYTES)
        return CAY_FOREVER;
    return max_u64(p->idle.next_cycle_at, p->cycle.initial_mark_at + get_timed_cycle_interval(p));
}

/* One block is the minimum for a heap in use. */
static bool is_minimal(const heap *h) {
    return h->quota.held_blocks <= 1 && list_is_empty(&h->finalizers.handles);
}

static bool has_run_since_initial_mark(const policy *p, uint64_t active_at) {
    return max_u64(active_at, p->released_at) > p->cycle.initial_mark_at;
}

/* For a heap whose program has stopped running. */
static uint64_t get_stopped_cycle_time(const heap *h, uint64_t active_at) {
    const policy *p = &h->policy;
    size_t possibly_dead_bytes = p->since_initial_mark + p->overwrites * BYTES_PER_OVERWRITE;
    if (possibly_dead_bytes > max_u64(p->cycle.live_bytes / 8, TIMED_CYCLE_MIN_BYTES)) return 0;
    return has_run_since_initial_mark(p, active_at) && !is_minimal(h) ? p->idle.next_cycle_at
                                                                      : CAY_FOREVER;
}

/* A heap that is allocating. */

static size_t get_hole_bytes(const heap *h) {
    return h->old.block_count * BLOCK_BYTES - h->old.bytes;
}

/* A compaction that is soon needed again, as when objects are pinned, is repeated ever more rarely.
 */
static bool is_compaction_allowed(heap *h) {
    idle_policy *idle = &h->policy.idle;
    if (h->cycle.number < idle->next_compaction_cycle) return false;
    bool is_repeated = h->cycle.number < idle->next_compaction_cycle + idle->compaction_backoff + 2;
    idle->compaction_backoff =
        is_repeated ? (unsigned)min_u64(4 * idle->compaction_backoff + 1, COMPACTION_BACKOFF_MAX)
                    : 1;
    idle->next_compaction_cycle = h->cycle.number + idle->compaction_backoff;
    return true;
}

/* Holes within the headroom are about to be filled. Each step promotes the young blocks that hold
 * pinned objects, so only a heap that is mostly holes gains. */
static bool begins_compaction(heap *h) {
    return !h->plan.considered && !(h->debug & DEBUG_INTERLEAVE) &&
           h->cycle.sparse_bytes > h->old.block_count * BLOCK_BYTES / 2 &&
           get_hole_bytes(h) > h->policy.cycle.headroom / 2 * 3 && policy_is_worth_compacting(h) &&
           is_compaction_allowed(h);
}

/* Without a nursery, short-lived objects make a cycle due as soon as they have filled the holes.
 * An incremental compaction would withhold those holes, so this one takes a pause. */
bool policy_begin_full_compaction(heap *h) {
    return !h->plan.considered && !h->quota.region && !h->quota.overdrawn &&
           h->cycle.sparse_bytes > max_u64(get_hole_bytes(h) / 4, 8 * (size_t)BLOCK_BYTES) &&
           policy_lacks_nursery(h) && is_compaction_allowed(h);
}

gc_task policy_get_timed_task(heap *h, uint64_t now) {
    const policy *p = &h->policy;
    if (now < p->cycle.next_slice_at || policy_defers_scavenge(h)) return TASK_NONE;
    if (h->quota.released_blocks && now >= p->idle.next_purge_at) return TASK_PURGE;
    /* A cycle ends a compaction that is adding blocks. */
    if (h->plan.stage == PLAN_SLIDING &&
        h->old.block_count > p->cycle.blocks_after_sweep + blocks_for(p->cycle.headroom / 4))
        return TASK_START_TIMED_CYCLE;
    if (h->plan.stage != PLAN_NONE || begins_compaction(h)) return TASK_COMPACT;
    return now >= get_running_cycle_time(h) ? TASK_START_TIMED_CYCLE : TASK_NONE;
}

/* An idle heap. */

static gc_task get_unfinished_task(const heap *h) {
    if (h->cycle.phase != GC_IDLE) return TASK_RUN_CYCLE;
    bool compacts =
        h->plan.stage != PLAN_NONE || (!h->plan.considered && policy_is_worth_compacting(h));
    return compacts ? TASK_COMPACT : TASK_NONE;
}

static gc_task get_declared_idle_task(const heap *h, uint64_t now) {
    const policy *p = &h->policy;
    if (h->young.bytes > p->nursery.survivor_bytes + p->nursery_bytes / 2 &&
        !policy_defers_scavenge(h))
        return TASK_SCAVENGE;
    gc_task unfinished = get_unfinished_task(h);
    if (unfinished) return unfinished;
    if (now >=
        min_u64(get_stopped_cycle_time(h, CAY_FOREVER), frozen_get_cycle_time(h, CAY_FOREVER)))
        return TASK_START_TIMED_CYCLE;
    return h->quota.released_blocks ? TASK_PURGE : TASK_NONE;
}

typedef struct scheduled_task {
    gc_task task;
    uint64_t due_at;
} scheduled_task;

/* Replaces *next if `task` is due earlier. Of the tasks that are due by `now`, the first stays. */
static void schedule(scheduled_task *next, uint64_t now, gc_task task, uint64_t due_at) {
    if (next->due_at > now && due_at < next->due_at) *next = (scheduled_task){task, due_at};
}

static scheduled_task get_next_idle_task(const heap *h, uint64_t active_at, uint64_t now) {
    const policy *p = &h->policy;
    uint64_t settled_at = p->idle.busy_at + ALLOCATION_SETTLE_TIME;
    uint64_t step_at = active_at + (active_at > settled_at ? SETTLED_STEP_DELAY : BUSY_STEP_DELAY);
    gc_task unfinished = get_unfinished_task(h);
    if (unfinished) return (scheduled_task){unfinished, max_u64(step_at, p->idle.next_step_at)};

    uint64_t stopped_at = active_at + CALLBACK_SETTLE_TIME;
    settled_at = min_u64(max_u64(settled_at, step_at), stopped_at);
    scheduled_task next = {TASK_NONE, CAY_FOREVER};
    schedule(&next, now, TASK_START_TIMED_CYCLE,
             max_u64(step_at, frozen_get_cycle_time(h, active_at)));
    schedule(&next, now, TASK_START_TIMED_CYCLE,
             max_u64(stopped_at, get_stopped_cycle_time(h, active_at)));
    if (has_run_since_initial_mark(p, active_at))
        schedule(&next, now, TASK_START_TIMED_CYCLE, max_u64(step_at, get_running_cycle_time(h)));
    if (!is_minimal(h) && p->idle.shrunk_at < max_u64(p->idle.busy_at, p->cycle.initial_mark_at))
        schedule(&next, now, TASK_SHRINK, settled_at);
    if (!is_minimal(h) && p->idle.shrunk_at < active_at)
        schedule(&next, now, TASK_SHRINK, stopped_at);
    if (h->quota.released_blocks) schedule(&next, now, TASK_PURGE, settled_at);
    return next;
}

gc_task policy_get_idle_task(const heap *h, uint64_t active_at, uint64_t now) {
    if (active_at == CAY_FOREVER) return get_declared_idle_task(h, now);
    scheduled_task next = get_next_idle_task(h, active_at, now);
    return next.due_at <= now ? next.task : TASK_NONE;
}

uint64_t policy_get_idle_work_time(const heap *h, uint64_t active_at) {
    return get_next_idle_task(h, active_at, 0).due_at;
}

uint64_t policy_get_idle_step_duration(const heap *h) { return h->policy.pause_target / 4; }

uint64_t policy_predict_idle_duration(const heap *h, uint64_t deadline) {
    return min_u64(saturating_sub(deadline, cay_now()) + h->policy.nursery.fixed_cost,
                   policy_predict_duration(h, TASK_COLLECT_FULLY));
}

void policy_record_idle_block(heap *h, uint64_t now) {
    h->policy.idle.next_step_at = now + BUSY_STEP_DELAY;
}

/* The program may behave differently when it resumes, so a trial nursery ends any pretenuring. */
void policy_record_shrink(heap *h, uint64_t now) {
    policy *p = &h->policy;
    p->idle.shrunk_at = now;
    p->nursery_bytes = 0;
    policy_fit_nursery(h);
}

/* Purging. */

uint64_t policy_get_stale_time(uint64_t now) { return saturating_sub(now, STALE_TIME); }

void policy_record_purge(heap *h, bool found_any, uint64_t now) {
    policy *p = &h->policy;
    p->idle.next_purge_at =
        now + (found_any ? min_u64(p->pause_target, CAY_MS(1)) : STALE_TIME / 2);
}

/* Work that cannot be interrupted. */

/* A refusal lowers the estimate, or one slow measurement would bar the work for ever. */
bool policy_fits_deadline(cost_estimate *cost, size_t units, uint64_t now, uint64_t deadline) {
    if (now < deadline && 2 * cost->time_per_unit * (double)units < (double)(deadline - now))
        return true;
    cost->time_per_unit *= 0.97;
    return false;
}

void policy_record_cost(cost_estimate *cost, size_t units, uint64_t time) {
    double measured = (double)time / (double)(units + 1);
    cost->time_per_unit =
        measured > cost->time_per_unit ? measured : (3 * cost->time_per_unit + measured) / 4;
}

/* Compaction. */

bool policy_is_worth_compacting(const heap *h) {
    if (h->segments.fixed) return false; /* a plan allocates */
    size_t hole_bytes = get_hole_bytes(h);
    return h->debug & DEBUG_INTERLEAVE || (hole_bytes > h->old.block_count * BLOCK_BYTES / 3 &&
                                           hole_bytes >= 8 * (size_t)BLOCK_BYTES);
}

bool policy_is_worth_sliding(const heap *h, const block *b, bool requested) {
    if (b->large) return false;
    if (h->debug & DEBUG_INTERLEAVE || (requested && h->quota.region)) return true;
    return b->used < (requested ? BLOCK_BYTES / 16 * 15 : BLOCK_BYTES / 3 * 2);
}

bool policy_is_group_full(const heap *h, size_t live_bytes, size_t block_count) {
    if (h->debug & DEBUG_INTERLEAVE) return block_count >= 2;
    size_t max_bytes = policy_scale_to_time(h->policy.pause_target, 4, 3, 64) * BLOCK_BYTES;
    return live_bytes > max_bytes - BLOCK_BYTES / 2 || block_count >= 64;
}

size_t policy_get_group_slot_limit(const heap *h) {
    return max_u64(2 * h->policy.remembered_limit, 16 * KIBIBYTE);
}
