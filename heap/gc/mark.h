/* Tracing the old generation. One loop serves GC workers, the owner's slices and full collections.
 */
#ifndef HEAP_GC_MARK_H
#define HEAP_GC_MARK_H

#include "heap/gc/worklist.h"
#include "heap/memory/tag.h"

/* One thread's part in marking. */
typedef struct marker {
    heap *heap;
    worklist_segment *stack;
    segment_cache *segments;
    uintptr_t condemned;
    bool is_owner;
} marker;

/* Queues an object, or any stale pointer, for marking. An object_visitor, given a marker. */
void mark_push(void *context, void *object);

/* The owner keeps alive something that was reachable at the initial mark, or that it has just read
 * through a weak reference. It moves nothing and runs no user code. */
void mark_log(heap *, void *object);

/* Removes the entries that need no marking from the top segment, which may be an SATB log. */
void mark_drop_marked(const marker *);

/* Marks a little at least, then until its stack is empty or the deadline has passed. */
void mark_drain(marker *, uint64_t deadline);

/* The owner, when no GC worker holds work: visits the references in one block whose objects were
 * marked while there was no room to queue them. Returns false if there is no such block. */
bool mark_rescan_block(heap *);

/* The owner moves its stack to the shared worklist and asks for a GC worker, if it may. */
void mark_hand_over(heap *);

/* Whether an object is sure to survive the cycle, as far as marking has got. */
static inline bool mark_survives(uintptr_t condemned, const void *object) {
    return !tag_is(tag_of(object), condemned) || object_is_marked(object);
}

#endif
