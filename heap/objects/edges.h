/* An object's outgoing edges as a program sees them, for tools. Only inside heap_traverse. */
#ifndef HEAP_OBJECTS_EDGES_H
#define HEAP_OBJECTS_EDGES_H

#include <stddef.h>

typedef enum edge_kind { EDGE_ELEMENT, EDGE_FIELD, EDGE_INTERNAL, EDGE_WEAK } edge_kind;

typedef struct object_edge {
    edge_kind kind;
    const void *name; /* a static C string or a cay_string; null for an element */
    size_t index;
    const void *target; /* an object, or the native object of a resource */
} object_edge;

typedef void edge_visitor(void *context, const object_edge *);

/* Lists and maps have edges straight to their contents, as well as to their storage. */
void object_visit_edges(const void *object, edge_visitor *, void *context);

/* With its header. */
size_t object_get_size(const void *object);

/* Of the target of a resource's edge. */
size_t native_get_size(const void *native);

/* Whether `object` is a weak map's entry whose key keeps an object alive. */
bool object_get_ephemeron(const void *object, const void **key, const void **value);

#endif
