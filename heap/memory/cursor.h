/* Bump allocation through the holes of a space's blocks, for the mutator and the scavenger.
 *
 * A cursor decodes a batch of holes at a time, and commits the objects in them together: during
 * marking a commit takes atomic instructions, each of which waits for all pending cache misses. */
#ifndef HEAP_MEMORY_CURSOR_H
#define HEAP_MEMORY_CURSOR_H

#include "heap/memory/space.h"

enum { CURSOR_BATCH_HOLES = 32, CURSOR_PREFETCH_BYTES = 1024 };

/* The uncommitted objects are in holes[committed_count .. next_index - 1), whose `end` is then the
 * end of those objects, and in [start, top). */
typedef struct cursor {
    char *start, *top, *limit, *end; /* in the current hole, which is holes[next_index - 1] */
    block *block;
    bool young;
    bool is_new_block; /* it had no objects */
    uint8_t committed_count, next_index, prefetched_count, hole_count;
    uint16_t hole_min;
    uint16_t filled_bytes; /* uncommitted, before `start` */
    hole_summary skipped;  /* what it has left unused in this block */
    word_range holes[CURSOR_BATCH_HOLES];
} cursor;

void cursor_commit(heap *, cursor *);

/* Commits, and returns the block to the free lists. */
void cursor_close(heap *, cursor *);

/* The fast path of a refill: bumps past `bytes` in the next hole of the batch. Returns nullptr if
 * that is not possible, or if a chunk's worth of objects awaits its commit. */
char *cursor_advance(cursor *, size_t bytes);

/* Commits, finds a hole for `bytes` and bumps past it. nullptr if no block can be had. */
char *cursor_refill(heap *, cursor *, size_t bytes);

static inline char *cursor_allocate(heap *h, cursor *c, size_t bytes) {
    char *memory = c->top;
    if (unlikely((uintptr_t)memory + bytes > (uintptr_t)c->limit)) {
        memory = cursor_advance(c, bytes);
        return memory ? memory : cursor_refill(h, c, bytes);
    }
    c->top = memory + bytes;
    return memory;
}

/* Commits what the mutator has allocated. */
void heap_commit_allocated(heap *);

/* Closes the heap's cursors: every object is then committed. */
void heap_close_cursors(heap *);

#endif
