/* A heap's blocks against its limit:
 *     held_blocks * BLOCK_BYTES + native_bytes <= limit_bytes, unless it is overdrawn. */
#ifndef HEAP_MEMORY_QUOTA_H
#define HEAP_MEMORY_QUOTA_H

#include "heap/heap.h"
#include "heap/memory/block_allocator.h"
#include "heap/memory/pressure.h"

typedef struct quota {
    list_node cached; /* free blocks that the heap keeps for reuse */
    size_t cached_count;
    size_t held_blocks; /* young, old and cached */
    size_t peak_blocks; /* held at once since the heap last shrank */
    size_t limit_bytes;
    arena *region;
    size_t region_blocks, region_held;
    bool may_overdraw, overdrawn;
    bool released_blocks; /* some may still be resident in the block allocator */
    pressure_state pressure;
} quota;

/* For planning: the heap's limit, or less if the process limit leaves less. */
size_t quota_get_limit(const heap *);

/* What quota_get_limit leaves, with cached blocks counted as free. */
size_t quota_get_available_bytes(const heap *);

/* Likewise, but for a heap with a region only what the region has left. */
size_t quota_get_nursery_bytes(const heap *);

/* The longest run of blocks that the heap could acquire. */
size_t quota_get_longest_run(const heap *);

/* Whether `bytes` more fit the heap's own limit. It releases cached blocks if they do not. */
bool quota_make_available(heap *, size_t bytes);

/* Likewise for memory that is new to the process, so that both limits apply. */
bool quota_admit(heap *, size_t bytes);

/* These return untagged blocks in no list, or NULL at a limit or if the system refuses. */
block *quota_acquire_block(heap *);
block *quota_acquire_run(heap *, size_t count, bool zeroed);
block *quota_acquire_region_block(heap *);

/* A zeroed run for a buffer, which is charged as native bytes. The limits are not checked. */
block *quota_acquire_unowned_run(heap *, size_t count);

/* Charges blocks that were acquired from the block allocator directly. */
void quota_add_blocks(heap *, size_t count);

/* Clears a block or run that is in no list, and caches or releases it. */
void quota_release_block(heap *, block *);

/* Releases at most `max_count` cached blocks beyond `kept_count`. Returns whether more remain. */
bool quota_trim_cache(heap *, size_t kept_count, size_t max_count);

/* The cached blocks that the nursery will soon need. */
size_t quota_get_cache_target(const heap *);

#endif
