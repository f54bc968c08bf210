/* Root enumeration for tools that traverse a whole heap. */
#ifndef HEAP_TRAVERSE_H
#define HEAP_TRAVERSE_H

#include "heap/heap.h"

typedef enum root_kind {
    ROOT_STACK,
    ROOT_STATE, /* the state slot, then the isolate-local slots */
    ROOT_RANGES,
    ROOT_RETAINED,
    ROOT_PINNED
} root_kind;

/* Collects everything, then calls `traverse` while no object can move or be freed. `traverse` must
 * not allocate in the heap. `cause` and `phase` are literals for the pause observer and the trace.
 */
void heap_traverse(heap *, const char *cause, const char *phase, void (*traverse)(void *context),
                   void *context);

/* Visits the object of each root of one kind. `index` is the root's position among those of its
 * kind. Only inside heap_traverse. */
typedef void root_visitor(void *context, size_t index, void *object);
void heap_visit_roots(heap *, root_kind, root_visitor *, void *context);

#endif
