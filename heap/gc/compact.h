/* Compaction: choosing what to slide, and finding the slots that refer to it.
 *
 * An incremental compaction follows a plan, made after a sweep and dropped at the next initial
 * mark:
 *
 *   CHOOSING  sparse blocks, in address order, into groups small enough for one step
 *   SCANNING  the old generation, recording each group's incoming slots
 *   SLIDING   one group a step
 *
 * The isolate runs between steps. Its stores into old objects are recorded by the barrier, and
 * blocks that get new objects are scanned again before the next slide. */
#ifndef HEAP_GC_COMPACT_H
#define HEAP_GC_COMPACT_H

#include "heap/heap.h"
#include "heap/memory/block.h"

typedef enum plan_stage { PLAN_NONE, PLAN_CHOOSING, PLAN_SCANNING, PLAN_SLIDING } plan_stage;

typedef struct compaction_plan {
    plan_stage stage;
    bool considered; /* since the last sweep */
    const char *next_address;
    struct slide_group *forming, *groups, *finished;
    block *unscanned;
} compaction_plan;

/* Inside a pause, between cycles. One step of the plan; false if it would not fit. */
bool compact_step(heap *, uint64_t deadline);

/* Inside a pause, after a cycle and with no young objects. Slides blocks as one group: the sparse
 * ones, or all that have more than a few holes. */
typedef enum compaction_scope { COMPACT_SPARSE, COMPACT_THOROUGHLY } compaction_scope;
void compact_all(heap *, compaction_scope);

/* Stops the plan in constant time. Its groups are freed one a call, before the next plan is made;
 * false means that none was left. */
void compact_abandon(heap *);
bool compact_free_group(heap *);

/* An old slot now refers to a block tagged TAG_SLIDING. */
void compact_note_slot(heap *, void **slot);

/* Objects were put in an old block without the barrier. */
static inline void compact_note_new_objects(compaction_plan *plan, block *b) {
    if (likely(plan->stage < PLAN_SCANNING) || b->flags & BLOCK_UNSCANNED) return;
    b->flags |= BLOCK_UNSCANNED;
    b->next_revisit = plan->unscanned;
    plan->unscanned = b;
}

#endif
