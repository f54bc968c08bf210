/* The policy for the old generation: headroom, the pacing of a cycle, and thrashing.
 *
 * From one initial mark to the end of the next marking, the old generation may consume `headroom`
 * bytes: `trigger` before that marking starts and the rest, its runway, while it runs. Its peak
 * size is therefore the live size plus the waste plus the headroom. */
#include "heap/gc/policy.h"

#include "heap/state.h"

constexpr uint64_t DEFAULT_PAUSE_TARGET = CAY_MS(1);
/* Below this, the fixed costs of a pause leave no time for work. */
constexpr uint64_t PAUSE_TARGET_MIN = CAY_US(100);
constexpr uint64_t PAUSE_TARGET_MAX = CAY_SECONDS(3600);

constexpr size_t REMEMBERED_PER_MS = 16 * KIBIBYTE;
constexpr size_t HEADROOM_MIN = MEBIBYTE;
/* Up to this much is spent so that marking, and with it the write barrier, is mostly off. */
constexpr size_t CHEAP_HEADROOM = 56 * MEBIBYTE;
constexpr size_t PREFAULT_MAX = 8 * MEBIBYTE;
constexpr size_t SWEEP_WORKER_MIN_BLOCKS = 1024;

constexpr uint32_t WORKER_MEMORY_CYCLES = 4; /* for which one that helped is expected again */

constexpr unsigned THRASHING_CYCLES = 5;
constexpr size_t THRASHING_TRACED_BYTES = 256 * MEBIBYTE;

size_t policy_scale_to_time(uint64_t time, size_t per_millisecond, size_t min, size_t max) {
    double scaled = (double)per_millisecond * (double)time / (double)CAY_MS(1);
    return scaled > (double)max ? max : max_u64((size_t)scaled, min);
}

void policy_init(heap *h, uint64_t pause_target) {
    policy *p = &h->policy;
    p->pause_target = pause_target
                          ? min_u64(max_u64(pause_target, PAUSE_TARGET_MIN), PAUSE_TARGET_MAX)
                          : DEFAULT_PAUSE_TARGET;
    p->remembered_limit =
        policy_scale_to_time(p->pause_target, REMEMBERED_PER_MS, KIBIBYTE, MEBIBYTE);
    p->cycle.initial_mark_at = p->nursery.last_scavenge_end = cay_now();
    p->cycle.promotion_ratio = 0.5;
    policy_init_idle(h, p->cycle.initial_mark_at);
    policy_init_nursery(h);
    policy_plan_next_cycle(h);
}

/* Planning. */

static size_t get_promoted_during_marking(const cycle_policy *c) {
    return (size_t)(c->promotion_ratio * (double)c->live_bytes);
}

static bool expects_worker(const heap *h) {
    return h->cycle.number - h->policy.cycle.last_helped_cycle < WORKER_MEMORY_CYCLES;
}

/* Marking on a GC worker costs the mutator little while the headroom is nearly twice what is
 * promoted meanwhile. Beyond half of the live size, a sparser heap only marks more slowly. Live
 * data that has just appeared may be a spike, so it uses up headroom rather than earning more. */
static size_t get_worthwhile_headroom(const heap *h) {
    const cycle_policy *c = &h->policy.cycle;
    size_t live = c->live_bytes + h->policy.nursery.root_bytes;
    size_t spike = saturating_sub(c->live_bytes, c->previous_live_bytes);
    size_t promoted = (size_t)((double)(live - spike) * c->promotion_ratio);
    size_t earned = max_u64(expects_worker(h) ? min_u64(promoted / 4 * 7, live / 2) : 4 * promoted,
                            min_u64(8 * promoted, CHEAP_HEADROOM));
    earned = min_u64(earned, (live - spike) / 2 * 3);
    size_t headroom =
        min_u64(saturating_sub(earned, spike), saturating_sub(live / 2 * 3, c->waste_bytes));
    return max_u64(headroom, live / 20 * 9) + HEADROOM_MIN;
}

static size_t apply_limits(heap *h, size_t headroom) {
    cycle_policy *c = &h->policy.cycle;
    if (h->soft_limit.evict && c->live_bytes + headroom > h->soft_limit.bytes)
        headroom = min_u64(headroom, max_u64(saturating_sub(h->soft_limit.bytes, c->live_bytes),
                                             max_u64(c->live_bytes / 8, BLOCK_BYTES)));
    if (h->quota.overdrawn) return headroom;
    size_t nursery = is_pretenuring(h) ? 0 : h->policy.nursery_bytes / 4 * 5;
    size_t available = saturating_sub(quota_get_limit(h), c->live_bytes + c->waste_bytes + nursery);
    /* New objects bring waste in the same proportion. */
    available = (size_t)((double)available * (double)(c->live_bytes + MEBIBYTE) /
                         (double)(c->live_bytes + MEBIBYTE + c->waste_bytes));
    /* Small holes are slow to fill, so once they are needed they stay in use for a while. */
    c->is_near_limit = available < c->live_bytes / (c->is_near_limit ? 1 : 4);
    return min_u64(headroom, max_u64(available / 8 * 7, max_u64(c->live_bytes / 64, BLOCK_BYTES)));
}

/* A long runway lets a GC worker do the marking, but what is promoted meanwhile survives the cycle.
 * If the mutator has to mark anyway, the runway is only as long as short slices require. */
static size_t plan_runway(const heap *h) {
    const policy *p = &h->policy;
    const cycle_policy *c = &p->cycle;
    size_t promoted = get_promoted_during_marking(c);
    size_t for_slices = c->marking_time / (p->pause_target / 4) * BLOCK_BYTES;
    size_t runway = expects_worker(h) && promoted < c->headroom ? promoted / 2 * 3 : for_slices;
    return min_u64(max_u64(runway, c->headroom / 6), c->headroom / 2);
}

void policy_plan_next_cycle(heap *h) {
    cycle_policy *c = &h->policy.cycle;
    c->headroom = apply_limits(h, get_worthwhile_headroom(h));
    c->trigger = c->headroom - plan_runway(h);
}

size_t policy_get_prefault_bytes(const heap *h) {
    const cycle_policy *c = &h->policy.cycle;
    size_t held_bytes = h->quota.held_blocks * BLOCK_BYTES;
    size_t planned_bytes = c->live_bytes + c->waste_bytes + c->headroom;
    size_t growth = c->is_growing ? held_bytes / 4 : saturating_sub(planned_bytes, held_bytes);
    return min_u64(min_u64(growth, PREFAULT_MAX), quota_get_available_bytes(h));
}

size_t policy_get_hole_min(const heap *h) {
    return h->policy.cycle.is_near_limit ? HOLE_MIN : HOLE_MIN_DEFAULT;
}

/* Measuring. */

static size_t get_old_and_native_bytes(const heap *h) {
    return h->old.bytes + h->finalizers.native_bytes;
}

static size_t get_consumed_bytes(const heap *h) {
    return h->policy.since_initial_mark + h->policy.wasted_since_initial_mark +
           (policy_defers_scavenge(h) ? h->young.bytes : 0);
}

/* Large objects, heap fragments and promotion in place take new blocks without looking for holes.
 */
static bool has_exhausted_holes(const heap *h) {
    const cycle_policy *c = &h->policy.cycle;
    return h->policy.found_no_hole ||
           saturating_sub(h->old.block_count, c->blocks_after_sweep) * BLOCK_BYTES > c->trigger / 2;
}

void policy_record_initial_mark(heap *h, gc_task started_by, uint64_t now) {
    policy *p = &h->policy;
    cycle_policy *c = &p->cycle;
    uint64_t mutator_time =
        saturating_sub(now - c->initial_mark_at, h->stats.pause_total - c->paused_at_initial_mark);
    c->promotion_rate = (double)p->since_initial_mark / (double)(mutator_time + 1);
    c->started_by = started_by;
    c->old_at_initial_mark = get_old_and_native_bytes(h);
    c->expected_live = c->is_growing ? h->old.bytes : min_u64(h->old.bytes, c->traced_bytes);
    c->runway = max_u64(saturating_sub(c->headroom, get_consumed_bytes(h)), c->headroom / 8);
    if (has_exhausted_holes(h) && !h->quota.overdrawn)
        c->runway = min_u64(c->runway, max_u64(quota_get_available_bytes(h) / 8 * 7, BLOCK_BYTES));
    c->promoted_before = p->since_initial_mark;
    c->initial_mark_at = c->next_slice_at = now;
    c->paused_at_initial_mark = h->stats.pause_total;
    c->worker_bytes_at_initial_mark = load_relaxed(&h->shared.worker_traced_bytes);
    p->since_initial_mark = p->wasted_since_initial_mark = p->overwrites = 0;
}

/* The old generation is now at its fullest, so the holes that are left are those it cannot use. */
void policy_record_marking_end(heap *h) {
    cycle_policy *c = &h->policy.cycle;
    c->traced_bytes = load_relaxed(&h->shared.traced_bytes);
    c->marking_time = load_relaxed(&h->shared.tracing_time);
    size_t worker_bytes =
        load_relaxed(&h->shared.worker_traced_bytes) - c->worker_bytes_at_initial_mark;
    if (worker_bytes > c->traced_bytes / 4) c->last_helped_cycle = h->cycle.number;
    size_t hole_bytes = h->old.block_count * BLOCK_BYTES - h->old.bytes;
    c->waste_bytes =
        has_exhausted_holes(h) ? hole_bytes : min_u64(hole_bytes, c->waste_bytes / 32 * 31);
}

static void update_thrash_streak(heap *h, uint64_t now) {
    thrash_streak *streak = &h->policy.thrash;
    const cycle_policy *c = &h->policy.cycle;
    size_t capacity = quota_get_limit(h);
    bool is_futile = c->started_by == TASK_START_CYCLE && h->pause.started_at &&
                     !h->quota.overdrawn &&
                     h->stats.allocated_bytes - streak->allocated_at_last_cycle < capacity / 32 &&
                     c->live_bytes + c->waste_bytes > capacity / 16 * 15;
    streak->allocated_at_last_cycle = h->stats.allocated_bytes;
    /* The pause under way is not yet in pause_total. */
    uint64_t paused = h->stats.pause_total + (h->pause.started_at ? now - h->pause.started_at : 0);
    streak->traced_bytes += c->traced_bytes;
    if (is_futile &&
        (++streak->cycle_count < THRASHING_CYCLES || streak->traced_bytes < THRASHING_TRACED_BYTES))
        return;
    streak->is_thrashing =
        is_futile && paused - streak->paused_at_start > (now - streak->started_at) / 8 * 7;
    streak->cycle_count = 0;
    streak->traced_bytes = 0;
    streak->started_at = now;
    streak->paused_at_start = paused;
}

bool policy_is_thrashing(const heap *h) { return h->policy.thrash.is_thrashing; }

void policy_reset_thrashing(heap *h) {
    thrash_streak *streak = &h->policy.thrash;
    *streak = (thrash_streak){.started_at = cay_now(),
                              .paused_at_start = h->stats.pause_total,
                              .allocated_at_last_cycle = h->stats.allocated_bytes};
}

void policy_record_cycle_end(heap *h) {
    policy *p = &h->policy;
    cycle_policy *c = &p->cycle;
    uint64_t now = cay_now();
    c->previous_live_bytes = c->live_bytes;
    c->live_bytes = saturating_sub(get_old_and_native_bytes(h), p->since_initial_mark);
    size_t freed_bytes = saturating_sub(c->old_at_initial_mark, c->live_bytes);
    /* Descheduling inflates a measurement, so the estimate rises slowly. */
    double ratio = c->promotion_rate * (double)c->marking_time / (double)(c->live_bytes + 1);
    double max_ratio = c->promotion_ratio * 1.5 + 0.125;
    c->promotion_ratio = (c->promotion_ratio + (ratio < max_ratio ? ratio : max_ratio)) / 2;
    c->is_growing = freed_bytes < c->promoted_before / 4;
    c->blocks_after_sweep = h->old.block_count;
    p->found_no_hole = false;
    c->waste_bytes = min_u64(c->waste_bytes, h->old.block_count * BLOCK_BYTES - h->old.bytes);
    update_thrash_streak(h, now);
    policy_schedule_timed_cycle(h, freed_bytes, now);
    policy_plan_next_cycle(h);
}

/* Pacing. */

/* How far marking lags behind allocation, as a fraction of the runway. A GC worker is left alone
 * for the first part, which it usually makes up. */
static double get_marking_lag(const heap *h) {
    const cycle_policy *c = &h->policy.cycle;
    size_t traced = load_relaxed(&h->shared.traced_bytes);
    size_t expected = traced < c->expected_live ? c->expected_live
                                                : min_u64(max_u64(traced / 8 * 9, c->expected_live),
                                                          c->old_at_initial_mark);
    double consumed = (double)get_consumed_bytes(h) / (double)(c->runway + 1);
    if (consumed > 1) return consumed;
    if (shared_work_has_worker(&h->shared)) consumed = 2 * consumed - 1;
    return consumed - (double)traced / (double)(expected + 1);
}

/* Whether GC workers have done all they can, so that the cycle waits for its owner. */
static bool is_waiting_for_owner(const heap *h) {
    const shared_work *shared = &h->shared;
    if (h->cycle.phase != GC_MARKING)
        return h->cycle.phase != GC_SWEEPING || !load_relaxed(&shared->busy_worker_count);
    if (!h->use_gc_workers) return worklist_is_empty(h->cycle.marker.stack);
    return h->cycle.next_retain_table != &h->retains.tables ||
           (!load_relaxed(&shared->segment_count) && !load_relaxed(&shared->busy_worker_count));
}

/* What the cycle under way has consumed beyond its plan. A sweep may last until the next trigger.
 */
static size_t get_overrun_bytes(const heap *h) {
    const cycle_policy *c = &h->policy.cycle;
    return saturating_sub(get_consumed_bytes(h), h->cycle.phase == GC_SWEEPING
                                                     ? max_u64(c->runway, c->trigger)
                                                     : c->runway);
}

static bool is_slice_due(heap *h, uint64_t now) {
    const policy *p = &h->policy;
    double lag = h->cycle.phase == GC_MARKING ? get_marking_lag(h) : 0;
    if (lag > 0.125 || get_overrun_bytes(h)) return true;
    if (now < p->cycle.next_slice_at) return false;
    /* A cycle also ends when nothing is promoted, at a small share of the time. */
    bool is_stalled = now > p->cycle.next_slice_at + 2 * p->pause_target &&
                      !load_relaxed(&h->shared.busy_worker_count);
    return lag > 0 || is_stalled || is_waiting_for_owner(h) ||
           (h->cycle.phase == GC_MARKING && frozen_is_cycle_due(h));
}

static bool is_cycle_due(const heap *h) {
    const cycle_policy *c = &h->policy.cycle;
    size_t consumed = get_consumed_bytes(h);
    if (consumed >= c->trigger) return true;
    /* The plan may be wrong about the waste, or the process may have less memory than it had. */
    return consumed >= c->trigger / 4 && has_exhausted_holes(h) && !h->quota.overdrawn &&
           quota_get_available_bytes(h) < c->headroom - c->trigger;
}

static gc_task get_old_task(heap *h) {
    uint64_t now = cay_now();
    if (h->cycle.phase != GC_IDLE) return is_slice_due(h, now) ? TASK_RUN_CYCLE : TASK_NONE;
    if (policy_begin_full_compaction(h)) return TASK_COMPACT_FULLY;
    if (is_cycle_due(h)) return policy_begin_deferral(h) ? TASK_NONE : TASK_START_CYCLE;
    if (frozen_is_cycle_due(h)) return TASK_START_TIMED_CYCLE;
    return policy_get_timed_task(h, now);
}

/* After small objects the next call comes in a moment, so two pauses need not be joined. */
gc_task policy_get_task_after_scavenge(heap *h) {
    return h->policy.last_paced_bytes > 2 * (size_t)BLOCK_BYTES ? get_old_task(h) : TASK_NONE;
}

gc_task policy_get_due_task(heap *h) {
    policy *p = &h->policy;
    p->last_paced_bytes = p->since_pace;
    p->since_pace = 0;
    if ((p->idle.allocated_since_busy += p->last_paced_bytes) >= MEBIBYTE) {
        p->idle.allocated_since_busy = 0;
        p->idle.busy_at = cay_now();
    }
    if (is_pretenuring(h)) {
        p->pretenure_remaining_bytes =
            saturating_sub(p->pretenure_remaining_bytes, p->last_paced_bytes);
        if (!is_pretenuring(h)) {
            policy_fit_nursery(h);
            p->nursery.last_scavenge_end = cay_now();
        }
    } else if (policy_is_scavenge_due(h)) {
        return TASK_SCAVENGE;
    }
    return get_old_task(h);
}

/* A tiny heap is marked before a GC worker could wake. In a larger one, these first moments turn
 * the few roots into work that can be shared. */
uint64_t policy_get_first_slice_deadline(const heap *h, uint64_t now) {
    return now + h->policy.pause_target / 20;
}

/* Once marking lags, each allocation pays for its share of the runway. Only large allocations get
 * a longer slice than the target, and only far past the runway, so that memory stays bounded. */
static uint64_t get_slice_duration(const heap *h, gc_task task) {
    const policy *p = &h->policy;
    if (task == TASK_COMPACT) return p->pause_target / 2;
    uint64_t duration = p->pause_target / 5;
    if (p->cycle.is_near_limit && is_marking(h)) {
        double share = (double)p->last_paced_bytes / (double)(p->cycle.runway + 1);
        duration = min_u64(max_u64(duration, (uint64_t)(share * (double)p->cycle.marking_time)),
                           p->pause_target / 4 * 3);
    }
    if (get_overrun_bytes(h) > p->cycle.headroom / 4) duration = p->pause_target / 4 * 3;
    size_t overruns = get_consumed_bytes(h) / (2 * p->cycle.runway + 4 * MEBIBYTE);
    return duration * min_u64(max_u64(overruns * (p->last_paced_bytes / MEBIBYTE), 1), KIBIBYTE);
}

uint64_t policy_get_slice_deadline(const heap *h, gc_task task, uint64_t now) {
    return now + get_slice_duration(h, task);
}

/* The mutator then runs for at least as long, or slices would merge into one pause. */
void policy_record_slice(heap *h, gc_task task, uint64_t start, uint64_t end) {
    uint64_t duration = min_u64(end - start, h->policy.pause_target);
    h->policy.cycle.next_slice_at = end + duration * (task == TASK_COMPACT ? 4 : 1);
}

/* A GC worker that the kernel has descheduled would otherwise let the heap grow without bound. */
bool policy_throttles_mutator(const heap *h) {
    const cycle_policy *c = &h->policy.cycle;
    return get_overrun_bytes(h) > (c->is_near_limit ? 0 : c->headroom / 8);
}

bool policy_wants_sweep_worker(const heap *h) {
    return h->old.block_count > SWEEP_WORKER_MIN_BLOCKS || h->debug;
}

uint64_t policy_predict_duration(const heap *h, gc_task task) {
    const nursery_policy *n = &h->policy.nursery;
    uint64_t scavenge =
        n->fixed_cost + (uint64_t)(n->variable_cost.time_per_unit * (double)h->young.bytes);
    switch (task) {
    case TASK_SCAVENGE:
    case TASK_SHRINK: return scavenge;
    case TASK_START_CYCLE:
    case TASK_START_TIMED_CYCLE: return scavenge + n->fixed_cost + h->policy.pause_target / 20;
    case TASK_PURGE: return (uint64_t)h->policy.idle.purge_cost.time_per_unit;
    case TASK_COMPACT_FULLY:
    case TASK_COLLECT_FULLY: return scavenge + n->fixed_cost + 2 * heap_used_bytes(h);
    default: return get_slice_duration(h, task);
    }
}
