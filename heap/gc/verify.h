/* CAY_DEBUG=verify: checks every object of the heap, and aborts naming the first that is wrong. */
#ifndef HEAP_GC_VERIFY_H
#define HEAP_GC_VERIFY_H

#include "heap/state.h"

void verify_heap(heap *);

static inline void verify_if_asked(heap *h) {
    if (unlikely(h->debug & DEBUG_VERIFY)) verify_heap(h);
}

/* Aborts with the type and field of a slot of the current heap, then `problem`. */
CAY_NORETURN void verify_fail_at(void **slot, const char *problem);

/* Aborts for the object's reference number `index`, which is not in the current heap. */
CAY_NORETURN void verify_fail_foreign(const void *object, size_t index);

/* For a marker, with a pointer that it does not follow. */
static inline void verify_note_if_foreign(heap *h, const void *value) {
    uintptr_t tag = tag_of(value);
    if (unlikely(tag && !heap_owns_tag(h, tag))) store_relaxed(&h->shared.foreign_suspect, value);
}

/* At the end of marking, with the cursors closed: if a marker has met a pointer into another heap,
 * finds the field that holds it, and aborts. Stores have no barrier during pretenuring. */
void verify_foreign_suspect(heap *);

#endif
