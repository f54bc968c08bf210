/* The collection policy: every decision of when to collect and how large the heap may grow. It
 * reads the heap and writes only its own state; the callers act on its answers.
 *
 * All decisions follow from one cost model, whose terms are measured as the program runs:
 *
 *   scavenge  fixed cost (the roots) + variable cost (survivors, remembered slots, pinned objects).
 *             Only the variable cost depends on the nursery's size, so only it shrinks the nursery.
 *   cycle     marking time, weighed against memory: headroom grows with the bytes that the program
 *             promotes in that time.
 *   space     blocks, not only objects. Holes that allocation cannot use are waste, and count
 *             against the headroom and the limit.
 *
 * The nursery, the headroom and the waste together stay under twice the live size plus 4 MiB.
 * Times are nanoseconds. */
#ifndef HEAP_GC_POLICY_H
#define HEAP_GC_POLICY_H

#include "heap/heap.h"
#include "heap/memory/block.h"

constexpr size_t KIBIBYTE = 1024;
constexpr size_t MEBIBYTE = 1024 * KIBIBYTE;

typedef enum gc_task {
    TASK_NONE,
    TASK_SCAVENGE,
    TASK_START_CYCLE,       /* the old generation has used its headroom */
    TASK_START_TIMED_CYCLE, /* data may have died although little was promoted */
    TASK_RUN_CYCLE,
    TASK_COMPACT,
    TASK_COMPACT_FULLY, /* in one pause, to free blocks for a nursery */
    TASK_SHRINK,
    TASK_PURGE,
    TASK_COLLECT_FULLY
} gc_task;

typedef struct cost_estimate {
    double time_per_unit;
} cost_estimate;

typedef struct nursery_policy {
    size_t survivor_bytes; /* young after the last scavenge */
    size_t root_bytes;     /* of the stack and the root ranges, at the last scavenge */
    uint64_t fixed_cost, last_scavenge_end;
    cost_estimate variable_cost; /* for each new byte */
    unsigned pretenure_span;     /* in nurseries */
    bool is_trial;               /* survival may be high: measure it before copying */
    bool is_pause_limited;       /* a larger nursery would exceed the pause target */
    /* See policy_defers_scavenge. */
    bool suspects_nepotism, defers_scavenge;
    uint32_t next_deferral_cycle, deferral_backoff;
} nursery_policy;

typedef struct cycle_policy {
    /* As the last cycle found them. */
    size_t live_bytes, previous_live_bytes, traced_bytes, waste_bytes;
    uint64_t marking_time;
    bool is_growing;
    uint32_t last_helped_cycle; /* the last in which GC workers did much of the marking */
    double promotion_rate;      /* bytes for each nanosecond of mutator time */
    double promotion_ratio; /* smoothed: what is promoted in the marking time, over the live size */
    /* The plan: `trigger` bytes may be consumed before the next initial mark, `headroom` by the end
     * of its marking. */
    size_t headroom, trigger;
    bool is_near_limit;
    /* The cycle under way, or the last. */
    gc_task started_by;
    size_t runway, expected_live, promoted_before, old_at_initial_mark, blocks_after_sweep;
    uint64_t initial_mark_at, paused_at_initial_mark, worker_bytes_at_initial_mark;
    uint64_t next_slice_at;
} cycle_policy;

/* Consecutive cycles near the limit between which the program allocated almost nothing. */
typedef struct thrash_streak {
    unsigned cycle_count;
    size_t traced_bytes;
    uint64_t started_at, paused_at_start, allocated_at_last_cycle;
    bool is_thrashing;
} thrash_streak;

typedef struct idle_policy {
    uint64_t busy_at; /* when the heap last completed a MiB of allocation */
    size_t allocated_since_busy;
    unsigned cycle_backoff, compaction_backoff;
    uint32_t next_compaction_cycle;
    uint64_t next_cycle_at, next_step_at, next_purge_at, shrunk_at;
    cost_estimate slide_cost, purge_cost;
} idle_policy;

typedef struct policy {
    /* Counters that other modules add to. */
    size_t since_pace;                /* bytes allocated since policy_get_due_task */
    size_t since_initial_mark;        /* bytes that entered the old generation */
    size_t wasted_since_initial_mark; /* left unused in the blocks that it gained */
    size_t overwrites;                /* stores into old objects, and releases, likewise */
    bool found_no_hole;   /* an allocation in the old generation, since the last sweep */
    uint64_t released_at; /* when another thread last released an object */

    /* Decisions that other modules read. */
    uint64_t pause_target;
    size_t remembered_limit, nursery_bytes;
    size_t pretenure_remaining_bytes; /* not 0 while pretenuring */

    size_t last_paced_bytes;
    nursery_policy nursery;
    cycle_policy cycle;
    thrash_streak thrash;
    idle_policy idle;
} policy;

/* `pause_target` is 0 for the default. */
void policy_init(heap *, uint64_t pause_target);

/* What the allocation since the last call has made due. Asked about once a block. Pretenuring
 * may begin or end here. */
gc_task policy_get_due_task(heap *);
gc_task policy_get_task_after_scavenge(heap *);

uint64_t policy_predict_duration(const heap *, gc_task);

/* Scales an amount of work for one millisecond to `time`, within [min, max]. */
size_t policy_scale_to_time(uint64_t time, size_t per_millisecond, size_t min, size_t max);

/* The young generation (policy_nursery.c). */

typedef struct scavenge_outcome {
    size_t new_bytes, survived_bytes; /* allocated since the last scavenge; of those, alive */
    size_t root_bytes;
    uint64_t start, end, root_time;
} scavenge_outcome;

void policy_init_nursery(heap *);
bool policy_is_scavenge_due(const heap *);

/* Returns whether the survivors should stay young. */
bool policy_record_scavenge(heap *, const scavenge_outcome *);

/* The most bytes that may survive for copying them to be worthwhile, or SIZE_MAX if the next
 * scavenge need not measure that first. */
size_t policy_get_trial_limit(const heap *);

/* More survived, so the nursery is about to be promoted in place. */
void policy_record_failed_trial(heap *, const scavenge_outcome *, bool through_remembered_set);

/* Whether a young block, of which `pinned_bytes` are pinned, should be promoted in place. */
bool policy_promotes_pinned_block(size_t pinned_bytes, bool was_allocated_in);

/* With no young object and no open cursor: sizes the nursery to the memory that is available, and
 * pretenures if there is too little. */
void policy_fit_nursery(heap *);

/* Whether the free blocks under the limit are too few for a nursery. */
bool policy_lacks_nursery(const heap *);

/* Nepotism: one dead old object can keep a whole linked queue alive, since each node that it gets
 * promoted does the same for the next. Only marking can prove that object dead, and nothing may be
 * promoted meanwhile. So when a few remembered slots make a trial fail, one nursery is left to grow
 * for the length of a cycle, and is scavenged after the dead slots have been dropped. */
bool policy_defers_scavenge(const heap *);

/* A cycle is due. Returns whether a deferred nursery must fill before it starts. */
bool policy_begin_deferral(heap *);

/* The old generation (policy.c). */

void policy_plan_next_cycle(heap *);
void policy_record_initial_mark(heap *, gc_task started_by, uint64_t now);
void policy_record_marking_end(heap *);
void policy_record_cycle_end(heap *);

/* The deadlines of the marking that follows an initial mark, and of a slice that begins now. */
uint64_t policy_get_first_slice_deadline(const heap *, uint64_t now);
uint64_t policy_get_slice_deadline(const heap *, gc_task, uint64_t now);
void policy_record_slice(heap *, gc_task, uint64_t start, uint64_t end);

/* Whether a slice should last until its deadline even if a GC worker holds all the work. */
bool policy_throttles_mutator(const heap *);

bool policy_wants_sweep_worker(const heap *);

/* How much memory a GC worker should keep resident ahead of a heap that has just grown. */
size_t policy_get_prefault_bytes(const heap *);

/* The smallest hole that the old generation should allocate in until the next sweep. */
size_t policy_get_hole_min(const heap *);

/* Whether the heap does little but collect. The allocation that finds this fails, and resets it. */
bool policy_is_thrashing(const heap *);
void policy_reset_thrashing(heap *);

/* Work that time makes due: idle work, purging and compaction (policy_idle.c). */

void policy_init_idle(heap *, uint64_t now);

/* These are for a heap that is allocating, between cycles. */
bool policy_begin_full_compaction(heap *);
gc_task policy_get_timed_task(heap *, uint64_t now);

/* `active_at` is when the loop last ran a callback, or CAY_FOREVER in cay_idle. */
gc_task policy_get_idle_task(const heap *, uint64_t active_at, uint64_t now);
uint64_t policy_get_idle_work_time(const heap *, uint64_t active_at);
uint64_t policy_get_idle_step_duration(const heap *);
uint64_t policy_predict_idle_duration(const heap *, uint64_t deadline);
void policy_record_idle_block(heap *, uint64_t now);

void policy_schedule_timed_cycle(heap *, size_t freed_bytes, uint64_t now);
void policy_record_shrink(heap *, uint64_t now);

/* Free blocks that have been unused since before this time go back to the system. */
uint64_t policy_get_stale_time(uint64_t now);

void policy_record_purge(heap *, bool found_any, uint64_t now);

/* Whether `units` of work that cannot be interrupted should end by the deadline, and how long they
 * then took. */
bool policy_fits_deadline(cost_estimate *, size_t units, uint64_t now, uint64_t deadline);
void policy_record_cost(cost_estimate *, size_t units, uint64_t time);

/* Whether the old generation is sparse enough to plan a compaction, and a block to be in one. */
bool policy_is_worth_compacting(const heap *);
bool policy_is_worth_sliding(const heap *, const block *, bool requested);

/* A group is slid in one step, so it is closed at this size, or cancelled at this many slots. */
bool policy_is_group_full(const heap *, size_t live_bytes, size_t block_count);
size_t policy_get_group_slot_limit(const heap *);

#endif
