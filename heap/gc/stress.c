/* Runs random steps of every collector, for the debug modes. */
#include "heap/gc/stress.h"

#include "heap/gc/collect.h"
#include "heap/gc/compact.h"
#include "heap/gc/cycle.h"
#include "heap/gc/policy.h"
#include "heap/gc/scavenge.h"
#include "heap/mistakes/quarantine.h"
#include "heap/state.h"

static bool has_chance(heap *h, unsigned odds) { return heap_random(h) % odds == 0; }

/* Objects that share a page cannot be protected one by one, so compaction waits a while. */
static bool may_compact(const heap *h) {
    constexpr uint64_t max_isolated_collections = 4096;
    return policy_is_worth_compacting(h) &&
           (!(h->debug & DEBUG_STRESS) || !quarantine_isolates_objects(h) ||
            h->stats.young_collections > max_isolated_collections);
}

static void run_old_step(heap *h) {
    if (h->cycle.phase != GC_IDLE) {
        cycle_run(h, 0, false);
    } else if (h->plan.stage != PLAN_NONE || (!h->plan.considered && may_compact(h))) {
        if (has_chance(h, 4)) compact_step(h, CAY_FOREVER);
    } else if (has_chance(h, 32)) {
        if (has_chance(h, 2)) empty_young(h);
        cycle_run_initial_mark(h, TASK_COLLECT_FULLY);
    }
}

static void run_random_steps(heap *h) {
    if (h->debug & DEBUG_STRESS || has_chance(h, 64)) {
        (has_chance(h, 2) ? scavenge : scavenge_or_promote)(h);
    } else if (has_chance(h, 512)) {
        promote_in_place(h);
        h->policy.pretenure_remaining_bytes = !is_pretenuring(h);
    }
    run_old_step(h);
}

void stress_step(heap *h) { collect_run(h, run_random_steps, "debug", 0); }
