/* Stacks of pointers in linked segments: mark stacks, remembered slots and compaction's slots.
 * A push can fail, and every user has a way on without it. */
#ifndef HEAP_GC_WORKLIST_H
#define HEAP_GC_WORKLIST_H

#include "base/error.h"

enum { WORKLIST_SEGMENT_CAPACITY = 508 };

/* In a stack only the top segment may be empty. */
typedef struct worklist_segment {
    struct worklist_segment *next;
    size_t count;
    void *items[WORKLIST_SEGMENT_CAPACITY];
} worklist_segment;

/* One thread's cached segments. */
typedef struct segment_cache {
    worklist_segment *cached;
    size_t cached_count;
    bool fixed; /* it neither allocates nor frees */
} segment_cache;

worklist_segment *segment_cache_acquire(segment_cache *);
void segment_cache_release(segment_cache *, worklist_segment *);
void segment_cache_release_all(segment_cache *, worklist_segment *stack);

/* Makes it a fixed cache of `count` segments. */
bool segment_cache_preallocate(segment_cache *, size_t count);
void segment_cache_clear(segment_cache *);

bool worklist_grow(worklist_segment **stack, segment_cache *);

static inline bool worklist_push(worklist_segment **stack, segment_cache *cache, void *item) {
    if (unlikely(!*stack || (*stack)->count == WORKLIST_SEGMENT_CAPACITY) &&
        !worklist_grow(stack, cache))
        return false;
    (*stack)->items[(*stack)->count++] = item;
    return true;
}

static inline bool worklist_is_empty(const worklist_segment *stack) {
    return !stack || (!stack->count && !stack->next);
}

/* NULL if it is empty. */
static inline void *worklist_pop(worklist_segment **stack, segment_cache *cache) {
    worklist_segment *top = *stack;
    if (unlikely(!top || !top->count)) {
        if (worklist_is_empty(top)) return NULL;
        *stack = top->next;
        segment_cache_release(cache, top);
        top = *stack;
    }
    return top->items[--top->count];
}

#endif
