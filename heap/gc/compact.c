/* Plans a compaction and runs its steps. */
#include "heap/gc/compact.h"

#include "heap/gc/collect.h"
#include "heap/gc/policy.h"
#include "heap/gc/scavenge.h"
#include "heap/gc/slide.h"
#include "heap/gc/verify.h"
#include "heap/memory/quota.h"
#include "heap/memory/space.h"
#include "heap/roots/retain.h"
#include <stdlib.h>

#define CLOCK_MARGIN CAY_US(100) /* for one block, should all its references miss the cache */

/* Added to a recorded slot that is itself in a block to be slid. It is void once that has been. */
enum { SLOT_MAY_MOVE = 1, SLOT_COST_BYTES = 32 };

/* Visits the slots in one block, and returns the address at which to look for the next. */
static inline const char *visit_slots_in_block(block *b, slot_visitor visit, void *context) {
    const char *end = b->base + BLOCK_BYTES;
    if (!b->large) {
        for (walk w = walk_begin(b, block_live(b)); walk_next(&w);)
            for (size_t i = 0, count = header_references(w.header); i < count; i++)
                visit(context, &object_slots(w.object)[i]);
        return end;
    }
    void **slots = object_slots(b->large->base + WORD_BYTES);
    void **last = slots + header_references(*header_of(slots));
    if (slots == last) return after_run(b->large);
    void **slot = b == b->large ? slots : (void **)(void *)b->base;
    for (; slot < last && (char *)slot < end; slot++) visit(context, slot);
    return end;
}

static const char *get_object_blocks_end(const block *b) {
    return after_run(b->large ? b->large : b);
}

void compact_all(heap *h, compaction_scope scope) {
    uint64_t start = cay_now();
    /* Empty blocks of a region join in, so that its free blocks end up side by side. */
    for (block *b; h->quota.region && (b = quota_acquire_region_block(h));) space_add(h, b, false);
    slide_group group = {.heap = h};
    for (block *b = next_old_block(h, NULL); b; b = next_old_block(h, get_object_blocks_end(b)))
        if (policy_is_worth_sliding(h, b, scope == COMPACT_THOROUGHLY)) slide_group_add(&group, b);
    h->plan.considered = true;
    if (!group.first || !slide_group_pays(&group)) {
        slide_group_dissolve(&group);
        return;
    }
    slide_begin(&group);
    for (block *b = next_old_block(h, NULL); b;)
        b = next_old_block(h, visit_slots_in_block(b, slide_thread, &group));
    slide_finish(&group);
    report_phase(h, "compact", start);
    verify_if_asked(h);
}

/* A cancelled group keeps its tags until the next sweep, so the slots recorded in it stay valid. */
static void cancel_group(heap *h, slide_group *group) {
    segment_cache_release_all(&h->segments, group->slots);
    group->slots = NULL;
    group->cancelled = true;
}

void compact_note_slot(heap *h, void **slot) {
    if (h->plan.stage < PLAN_SCANNING) return;
    slide_group *group = block_of(*slot)->group;
    if (group->cancelled) return;
    char *entry = (char *)slot + (tag_at(slot) & TAG_SLIDING ? SLOT_MAY_MOVE : 0);
    if (++group->slot_count > policy_get_group_slot_limit(h) ||
        !worklist_push(&group->slots, &h->segments, entry))
        cancel_group(h, group);
}

static inline void record_if_sliding(void *context, void **slot) {
    if (is_object(*slot) && tag_of(*slot) & TAG_SLIDING) compact_note_slot(context, slot);
}

void compact_abandon(heap *h) {
    h->plan.stage = PLAN_NONE;
    h->plan.unscanned = NULL;
}

bool compact_free_group(heap *h) {
    compaction_plan *plan = &h->plan;
    slide_group **list = plan->forming  ? &plan->forming
                         : plan->groups ? &plan->groups
                                        : &plan->finished;
    slide_group *group = *list;
    if (!group) return false;
    *list = group->next;
    cancel_group(h, group);
    free(group);
    return true;
}

static void close_group(heap *h) {
    compaction_plan *plan = &h->plan;
    slide_group *group = plan->forming;
    plan->forming = NULL;
    if (group && slide_group_pays(group)) {
        group->next = plan->groups;
        plan->groups = group;
    } else if (group) {
        slide_group_dissolve(group);
        free(group);
    }
}

static void choose_block(heap *h) {
    compaction_plan *plan = &h->plan;
    block *b = next_old_block(h, plan->next_address);
    if (b && !plan->forming) plan->forming = calloc(1, sizeof *plan->forming);
    if (!b || !plan->forming) {
        close_group(h);
        plan->stage = plan->groups ? PLAN_SCANNING : PLAN_NONE;
        plan->next_address = NULL;
        return;
    }
    plan->next_address = get_object_blocks_end(b);
    slide_group *group = plan->forming;
    group->heap = h;
    if (policy_is_worth_sliding(h, b, false)) slide_group_add(group, b);
    if (policy_is_group_full(h, group->live_bytes, group->block_count)) close_group(h);
}

static void scan_block(heap *h) {
    compaction_plan *plan = &h->plan;
    block *b = next_old_block(h, plan->next_address);
    if (b)
        plan->next_address = visit_slots_in_block(b, record_if_sliding, h);
    else
        plan->stage = PLAN_SLIDING;
}

static void scan_new_objects(heap *h) {
    block *b = h->plan.unscanned;
    h->plan.unscanned = b->next_revisit;
    b->flags &= ~(uint32_t)BLOCK_UNSCANNED;
    visit_slots_in_block(b, record_if_sliding, h);
}

static void thread_recorded_slots(heap *h, slide_group *group) {
    for (const worklist_segment *p = group->slots; p; p = p->next) {
        for (size_t i = 0; i < p->count; i++) {
            uintptr_t may_move = (uintptr_t)p->items[i] & SLOT_MAY_MOVE;
            void **slot = (void **)(void *)((char *)p->items[i] - may_move);
            if (!may_move || tag_at(slot) == (h->old_tag | TAG_SLIDING)) slide_thread(group, slot);
        }
    }
}

static bool slide_next_group(heap *h, uint64_t deadline) {
    compaction_plan *plan = &h->plan;
    slide_group *group = plan->groups;
    if (!group->cancelled && group->first) {
        size_t work =
            group->live_bytes + (group->slot_count + 32 * group->block_count) * SLOT_COST_BYTES;
        uint64_t start = cay_now();
        if (!policy_fits_deadline(&h->policy.idle.slide_cost, work, start, deadline)) return false;
        remote_release_drain(h);
        slide_begin(group);
        thread_recorded_slots(h, group);
        slide_finish(group);
        cancel_group(h, group);
        policy_record_cost(&h->policy.idle.slide_cost, work, cay_now() - start);
        verify_if_asked(h);
    }
    plan->groups = group->next;
    group->next = plan->finished; /* cancelled blocks still point to it */
    plan->finished = group;
    if (!plan->groups) compact_abandon(h);
    return true;
}

bool compact_step(heap *h, uint64_t deadline) {
    compaction_plan *plan = &h->plan;
    if (plan->stage == PLAN_NONE) *plan = (compaction_plan){PLAN_CHOOSING, .considered = true};
    if (plan->stage == PLAN_SLIDING) empty_young(h);
    heap_close_cursors(h);
    uint64_t start = cay_now();
    bool fitted = true;
    /* A slice has paid for emptying the young generation, so it slides one group at least. */
    uint64_t slide_deadline = h->pause.started_at ? CAY_FOREVER : deadline;
    do {
        if (plan->stage == PLAN_CHOOSING) {
            choose_block(h);
        } else if (plan->stage == PLAN_SCANNING) {
            scan_block(h);
        } else if (plan->unscanned) {
            scan_new_objects(h);
        } else if (h->young.block_count) {
            break;
        } else {
            fitted = slide_next_group(h, slide_deadline);
            slide_deadline = deadline;
        }
    } while (fitted && plan->stage != PLAN_NONE && !(h->debug & DEBUG_INTERLEAVE) &&
             cay_now() + CLOCK_MARGIN < deadline);
    report_phase(h, "compact", start);
    return fitted;
}
