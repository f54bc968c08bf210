/* The write barrier. */
#ifndef HEAP_GC_BARRIER_H
#define HEAP_GC_BARRIER_H

#include "heap/state.h"

/* With no young objects, no marking and no compaction, every slot is barrier-free. Each of
 * those begins in a pause, which empties the barrier-free range. */
static inline bool barrier_is_needless(const heap *h) {
    return is_pretenuring(h) && !h->young.block_count && !is_marking(h) &&
           h->plan.stage == PLAN_NONE;
}

static inline bool is_young(const void *value) {
    return is_object(value) && tag_of(value) & TAG_YOUNG;
}

/* memmove from the slots of one object to those of another, with the barrier. Nothing moves. */
void barrier_copy(void **to, void *const *from, size_t count);

static inline void store_reference(const void *slot, const void *value) {
    cay_store_((void *const *)slot, (void *)value);
}

/* For a slot that no marker reads: the heap is not marking, or nothing leads to its object yet. */
static inline void store_unwatched(void **slot, void *value) {
    if (is_object(value) && tag_of(value) & (TAG_YOUNG | TAG_SLIDING))
        store_reference(slot, value);
    else
        *slot = value;
}

#endif
