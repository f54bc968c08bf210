/* Root slots outside the heap: the state slot, isolate-local slots and registered ranges. */
#ifndef HEAP_ROOTS_SLOTS_H
#define HEAP_ROOTS_SLOTS_H

#include "heap/roots/stack.h"

typedef struct root_range {
    void **slots;
    size_t count;
    /* Of a registered range: for each slot, the value that it had at the last collection if that
     * was an immediate or the start of an old object, and otherwise 0. A slot that still has that
     * value needs no lookup. */
    uintptr_t *verified;
    uintptr_t first_pending; /* during roots_each_slot */
} root_range;

typedef struct root_slots {
    void *state;
    root_range locals; /* a value for each cay_slot; `malloc` memory, allocated on first need */
    root_range *ranges;
    size_t range_count, range_capacity;
} root_slots;

typedef void (*slot_visitor)(void *context, void **slot);

/* For the root slots that point into a block whose tag masked by `mask` is `tag`: first calls `pin`
 * with the objects that must not move, such as those with an interior pointer, and then `update`
 * with the other slots. Marks the frozen areas that slots refer to. The cursors are closed. */
void roots_each_slot(heap *, uintptr_t mask, uintptr_t tag, object_visitor pin, slot_visitor update,
                     void *context);

size_t roots_get_slot_bytes(const heap *);

void roots_free_slots(root_slots *);

#endif
