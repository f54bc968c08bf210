/* The remembered set: the slots of old objects that refer to young ones. */
#ifndef HEAP_GC_REMEMBERED_SET_H
#define HEAP_GC_REMEMBERED_SET_H

#include "heap/gc/worklist.h"
#include "heap/heap.h"

enum { REMEMBERED_WEAK = 1 }; /* added to the slot of a weak reference */

typedef struct remembered_set {
    worklist_segment *slots;
    size_t count;
} remembered_set;

/* Returns false if the set is full: the caller must then promote the whole young generation. */
bool remembered_set_add(heap *, void *slot);

/* After marking, with the cursors closed: drops the slots of objects that the sweep will free. */
void remembered_set_drop_dead(heap *);

#endif
