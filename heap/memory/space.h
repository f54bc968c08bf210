/* The blocks of one generation, with free lists of those that have holes. */
#ifndef HEAP_MEMORY_SPACE_H
#define HEAP_MEMORY_SPACE_H

#include "heap/heap.h"
#include "heap/memory/holes.h"

enum { HOLE_CLASSES = 12 }; /* HOLE_MIN << class bytes */

typedef struct space {
    list_node blocks;
    list_node recyclable[HOLE_CLASSES]; /* by their largest hole */
    size_t bytes;                       /* the sum of block_used */
    size_t block_count;
    size_t hole_min; /* the smallest hole that is allocated in */
} space;

void space_init(space *);

/* Empties the free lists in constant time. A block's link is stale until it is inserted again. */
void free_list_clear(space *);

/* Makes a block's holes available to allocation, if they are large enough. */
void free_list_insert(space *, block *, hole_summary);

/* Removes a block with a hole of at least `bytes`, or returns NULL. */
block *free_list_pop(space *, size_t bytes);

/* Moves the blocks and free lists of `from` to `to`, and leaves both counts. */
void space_splice(space *to, space *from);

/* Tags a block or run that is in no list, and counts it with the objects that it has. */
void space_add(heap *, block *, bool young);

/* Removes a block from its space and counts. */
void space_remove(space *, block *);

#endif
