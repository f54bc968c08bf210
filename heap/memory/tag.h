/* Tests of a block's tag, which holds the address of the heap that owns it. */
#ifndef HEAP_MEMORY_TAG_H
#define HEAP_MEMORY_TAG_H

#include "heap/heap.h"
#include "heap/memory/block.h"

static inline bool heap_owns_tag(const heap *h, uintptr_t tag) {
    return (tag & ~(uintptr_t)TAG_BITS) == (uintptr_t)h;
}

/* Ignores whether the block is chosen for compaction. */
static inline bool tag_is(uintptr_t tag, uintptr_t expected) {
    return (tag & ~(uintptr_t)TAG_SLIDING) == expected;
}

static inline const char *after_run(const block *b) {
    return b->base + (size_t)b->run * BLOCK_BYTES;
}

#endif
