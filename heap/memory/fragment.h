/* Objects built outside any heap, as finished old blocks that a heap adopts without copying them.
 */
#ifndef HEAP_MEMORY_FRAGMENT_H
#define HEAP_MEMORY_FRAGMENT_H

#include "heap/memory/tag.h"

typedef struct heap_fragment {
    list_node blocks, resource_handles;
    size_t block_count, object_bytes, native_bytes;
    void *root;
    block *filling;
    char *start; /* of the objects in it that are not yet committed */
} heap_fragment;

/* Any thread. NULL if there is no memory. */
heap_fragment *fragment_create(void);

/* Memory for an object that did not fit in [*top, *limit), which it advances. NULL if the system
 * or the process limit refuses. Objects follow each other without holes, and both pointers start as
 * NULL. */
char *fragment_refill(heap_fragment *, char **top, char **limit, size_t bytes);

/* The last object has been written. */
void fragment_seal(heap_fragment *, char *top);

/* Frees it, and releases its resource handles. */
void fragment_discard(heap_fragment *);

/* fragment_adopt.c. Consumes it and returns its root, or NULL with the cause set if it does not
 * fit. It may collect, but never unwinds. */
void *fragment_adopt(heap *, heap_fragment *);

#endif
