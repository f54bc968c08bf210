/* The policy for the young generation: the nursery's size, pretenuring and trial nurseries. */
#include "heap/gc/policy.h"

#include "heap/state.h"

constexpr size_t NURSERY_PER_MS = 4 * MEBIBYTE;
constexpr size_t NURSERY_MIN = 128 * KIBIBYTE;
constexpr size_t NURSERY_MAX = 64 * MEBIBYTE;
constexpr size_t NURSERY_WITHOUT_LIVE_DATA = 5 * MEBIBYTE / 4;

/* Native memory and resource handles that may be attached between scavenges. */
constexpr size_t YOUNG_NATIVE_BYTES = 8 * MEBIBYTE;
constexpr size_t YOUNG_RESOURCE_HANDLES = 256;

constexpr unsigned PRETENURE_SPAN_MIN = 4;
constexpr unsigned PRETENURE_SPAN_MAX = 64;
constexpr uint32_t DEFERRAL_BACKOFF_MAX = 64; /* cycles */

void policy_init_nursery(heap *h) {
    h->policy.nursery.pretenure_span = PRETENURE_SPAN_MIN;
    h->policy.nursery.variable_cost.time_per_unit = 0.25;
    policy_fit_nursery(h);
}

/* A pause cannot be shorter than its fixed cost, so the variable cost may always match that. */
static uint64_t get_variable_cost_limit(const policy *p) {
    return max_u64(p->pause_target, p->nursery.fixed_cost);
}

/* Copying needs more blocks, and most of the available memory is the old generation's headroom. */
static size_t get_affordable_nursery(const heap *h) {
    size_t available = quota_get_nursery_bytes(h) + h->young.block_count * BLOCK_BYTES;
    return max_u64(available / 8, h->quota.region ? 0 : min_u64(available / 3, NURSERY_MIN));
}

static size_t get_largest_nursery(const heap *h) {
    const policy *p = &h->policy;
    size_t for_time =
        policy_scale_to_time(get_variable_cost_limit(p), NURSERY_PER_MS, NURSERY_MIN, NURSERY_MAX);
    size_t for_memory = NURSERY_WITHOUT_LIVE_DATA + p->cycle.live_bytes / 4 + p->nursery.root_bytes;
    return min_u64(min_u64(for_time, for_memory), get_affordable_nursery(h));
}

bool policy_lacks_nursery(const heap *h) { return get_affordable_nursery(h) < NURSERY_MIN / 2; }

void policy_fit_nursery(heap *h) {
    policy *p = &h->policy;
    size_t largest = get_largest_nursery(h);
    p->nursery_bytes = min_u64(max_u64(p->nursery_bytes, NURSERY_MIN), largest);
    p->pretenure_remaining_bytes = largest < NURSERY_MIN / 2 ? NURSERY_MIN : 0;
}

static bool is_nursery_full(const heap *h) {
    const policy *p = &h->policy;
    size_t survivor_bytes = p->nursery.survivor_bytes;
    return h->young.bytes >= max_u64(p->nursery_bytes, survivor_bytes + p->nursery_bytes / 2);
}

bool policy_is_scavenge_due(const heap *h) {
    const policy *p = &h->policy;
    if (h->remembered.count >= p->remembered_limit ||
        h->finalizers.young_native_bytes > YOUNG_NATIVE_BYTES ||
        h->finalizers.young_handle_count > YOUNG_RESOURCE_HANDLES)
        return true;
    if (!p->nursery.defers_scavenge) return is_nursery_full(h);
    if (h->young.bytes > p->cycle.headroom + p->nursery_bytes) return true;
    return h->cycle.number == p->nursery.next_deferral_cycle && !h->cycle.condemned;
}

/* Objects are then allocated in the old generation, for longer each time that a trial fails. The
 * next trial comes while there are still free blocks for it. */
static void begin_pretenuring(heap *h) {
    policy *p = &h->policy;
    nursery_policy *n = &p->nursery;
    size_t max_bytes = max_u64(quota_get_nursery_bytes(h) / 4, p->cycle.headroom);
    p->pretenure_remaining_bytes =
        min_u64(max_u64(p->nursery_bytes, NURSERY_MIN) * n->pretenure_span, max_bytes);
    n->pretenure_span = (unsigned)min_u64((size_t)n->pretenure_span * 2, PRETENURE_SPAN_MAX);
    if (n->pretenure_span > 4 * PRETENURE_SPAN_MIN) n->is_pause_limited = false; /* measure again */
}

static void record_fixed_cost(heap *h, const scavenge_outcome *outcome) {
    nursery_policy *n = &h->policy.nursery;
    n->fixed_cost = outcome->root_time;
    n->root_bytes = outcome->root_bytes;
    n->last_scavenge_end = outcome->end;
    policy_record_slice(h, TASK_SCAVENGE, outcome->start, outcome->end);
}

static void end_deferral(heap *h, bool succeeded) {
    nursery_policy *n = &h->policy.nursery;
    if (!n->defers_scavenge) return;
    n->defers_scavenge = n->suspects_nepotism = false;
    n->deferral_backoff =
        succeeded ? 0 : (uint32_t)min_u64(4 * n->deferral_backoff + 2, DEFERRAL_BACKOFF_MAX);
    n->next_deferral_cycle = h->cycle.number + 1 + n->deferral_backoff;
}

/* A larger nursery lets more objects die in it, and amortises the fixed cost. */
bool policy_record_scavenge(heap *h, const scavenge_outcome *outcome) {
    policy *p = &h->policy;
    nursery_policy *n = &p->nursery;
    uint64_t pause = outcome->end - outcome->start,
             interval = outcome->start - n->last_scavenge_end;
    uint64_t variable_cost = saturating_sub(pause, outcome->root_time);
    size_t new_bytes = outcome->new_bytes;
    bool is_sample = new_bytes >= p->nursery_bytes / 4 && !n->defers_scavenge;
    record_fixed_cost(h, outcome);
    end_deferral(h, true);
    n->survivor_bytes = h->young.bytes;

    uint64_t cost_limit = get_variable_cost_limit(p);
    if (is_sample) {
        policy_record_cost(&n->variable_cost, new_bytes, variable_cost);
        n->is_pause_limited = variable_cost > cost_limit / 3;
        n->is_trial = outcome->survived_bytes > new_bytes / 3;
        if (!n->is_trial) n->pretenure_span = PRETENURE_SPAN_MIN;
        if (!n->is_trial) n->suspects_nepotism = false;
        if (variable_cost > cost_limit * 2 / 3 && outcome->root_time < variable_cost)
            p->nursery_bytes /= 2;
        else if (outcome->root_time > interval / 4)
            p->nursery_bytes *= 4;
        else if (!n->is_pause_limited &&
                 (pause > interval / 64 || outcome->survived_bytes > new_bytes / 8))
            p->nursery_bytes *= 2;
    }
    policy_fit_nursery(h);
    /* Without memory for a trial's worklist, the scavenge itself is the trial. */
    if (is_sample && n->is_trial && h->segments.fixed && !(h->debug & DEBUG_STRESS))
        begin_pretenuring(h);
    return !is_pretenuring(h) && h->remembered.count < p->remembered_limit * 3 / 4 &&
           h->young.bytes < max_u64(get_largest_nursery(h), NURSERY_MIN);
}

size_t policy_get_trial_limit(const heap *h) {
    const policy *p = &h->policy;
    if (!p->nursery.is_trial || h->segments.fixed || h->debug & DEBUG_STRESS) return SIZE_MAX;
    size_t sampled_bytes = min_u64(max_u64(h->young.bytes, NURSERY_MIN), 2 * p->nursery_bytes);
    return sampled_bytes / 3;
}

void policy_record_failed_trial(heap *h, const scavenge_outcome *outcome,
                                bool through_remembered_set) {
    policy *p = &h->policy;
    nursery_policy *n = &p->nursery;
    record_fixed_cost(h, outcome);
    n->suspects_nepotism = through_remembered_set && h->remembered.count < p->remembered_limit / 16;
    end_deferral(h, false);
    bool may_grow = !n->is_pause_limited && p->nursery_bytes < get_largest_nursery(h) / 4 * 3 &&
                    h->remembered.count < p->remembered_limit / 2;
    /* Promotion in place takes new blocks, whereas pretenuring fills the holes. */
    size_t hole_bytes = h->old.block_count * BLOCK_BYTES - h->old.bytes;
    if (hole_bytes > max_u64(p->cycle.headroom / 4, 4 * p->nursery_bytes)) {
        may_grow = false;
        n->pretenure_span = PRETENURE_SPAN_MAX;
    }
    if (may_grow) p->nursery_bytes *= 2;
    policy_fit_nursery(h);
    if (!may_grow) begin_pretenuring(h);
}

/* Every scavenge visits a young pinned object, but later pins can share its block. A sparse block
 * would only add holes to the old generation, so it stays young even while it is not allocated in.
 */
bool policy_promotes_pinned_block(size_t pinned_bytes, bool was_allocated_in) {
    return pinned_bytes > (was_allocated_in ? BLOCK_BYTES / 3 : BLOCK_BYTES / 8);
}

bool policy_defers_scavenge(const heap *h) { return h->policy.nursery.defers_scavenge; }

/* The suspect must be dead by the initial mark, so one nursery is allocated before that. */
bool policy_begin_deferral(heap *h) {
    policy *p = &h->policy;
    nursery_policy *n = &p->nursery;
    if (!n->defers_scavenge) {
        if (!n->suspects_nepotism || h->cycle.number + 1 < n->next_deferral_cycle ||
            p->cycle.is_near_limit || p->cycle.headroom < 4 * p->nursery_bytes)
            return false;
        policy_fit_nursery(h);
        if (is_pretenuring(h)) return false;
        n->defers_scavenge = n->is_trial = true;
        n->next_deferral_cycle = h->cycle.number + 1;
    }
    return h->young.bytes < p->nursery_bytes / 4;
}
