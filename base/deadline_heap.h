/* A 4-ary min-heap of deadlines over intrusive nodes. Equal deadlines keep their insertion order.
 * The caller provides the storage. */
#ifndef BASE_DEADLINE_HEAP_H
#define BASE_DEADLINE_HEAP_H

#include <cay/base.h>

typedef struct deadline_node {
    uint64_t sequence; /* orders equal deadlines */
    uint32_t position; /* from 1; 0 if it is in no heap */
} deadline_node;

/* The deadline is here and not in the node, so that sifting reads only the array. */
typedef struct deadline_entry {
    uint64_t deadline;
    deadline_node *node;
} deadline_entry;

typedef struct deadline_heap {
    deadline_entry *entries;
    uint64_t next_sequence;
    uint32_t count;
} deadline_heap;

/* Inserts or moves the node; CAY_FOREVER removes it. `entries` must have capacity for it. */
void deadline_heap_set(deadline_heap *, deadline_node *, uint64_t deadline);

static inline uint64_t deadline_heap_get(const deadline_heap *self, const deadline_node *node) {
    return node->position ? self->entries[node->position - 1].deadline : CAY_FOREVER;
}

static inline uint64_t deadline_heap_get_earliest(const deadline_heap *self) {
    return self->count ? self->entries[0].deadline : CAY_FOREVER;
}

#endif
