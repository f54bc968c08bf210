/* The free blocks of the process. Acquiring and releasing are lock-free, so no heap waits for
 * another. Any thread.
 *
 * A free block is either resident, or purged and reads as zero. Resident ones are acquired first,
 * since page faults are expensive. */
#ifndef HEAP_MEMORY_BLOCK_ALLOCATOR_H
#define HEAP_MEMORY_BLOCK_ALLOCATOR_H

#include "heap/memory/block.h"

/* A range of blocks: one reservation, or a caller's region. */
typedef struct arena arena;

typedef struct block_request {
    arena *region;           /* acquire from this alone; NULL for the process's arenas */
    bool huge;               /* purged blocks may come from huge pages */
    bool zeroed;             /* of a run: it must read as zero */
    size_t faulted_segments; /* output: the segments in which it acquired purged blocks */
    size_t scanned_segments; /* output: the segments that the search passed over */
} block_request;

/* Appends 1 to `max_count` <= 64 single blocks to `blocks`. Returns their number, or 0 if the
 * system refuses. Blocks outside a region count toward the process limit, which is not checked. */
size_t block_allocator_acquire(block_request *, size_t max_count, list_node *blocks);

/* Likewise for consecutive blocks that hold one large object. Returns the first, or NULL. */
block *block_allocator_acquire_run(block_request *, size_t count);

/* Frees a cleared block, or the run that it heads. `releaser` is any pointer that identifies the
 * caller to block_allocator_purge_step. */
void block_allocator_release(block *, const void *releaser);

/* Likewise for a block that no heap will purge. The caller purges such blocks once they reach a few
 * MiB. */
void block_allocator_release_unowned(block *);

/* Purges about 1 MiB of the blocks that `releaser` released or that have been free since before
 * `stale_before`. Returns false if there were none. */
bool block_allocator_purge_step(const void *releaser, uint64_t stale_before);

/* Purges about `max_count` blocks at most, of those that are resident beyond `kept_count`. */
void block_allocator_purge_excess(size_t kept_count, size_t max_count);

size_t block_allocator_get_resident_free_blocks(void);

/* Faults in 2 MiB of purged blocks if fewer than `target_count` are resident, so that a growing
 * heap need not wait for the kernel to clear them. Returns whether it did. */
bool block_allocator_prefault(size_t target_count);

/* Whether no recent fault of a huge page was slow. In a virtual machine one can take milliseconds.
 */
bool block_allocator_has_fast_huge_pages(void);

/* The first block at or after `address`, in `region` or the process's arenas, whose tag masked by
 * `mask` is `tag`; or NULL. */
block *block_allocator_find(const arena *region, const char *address, uintptr_t mask,
                            uintptr_t tag);

/* An arena over whole blocks of the caller's memory, to be freed with free(), or NULL. */
arena *region_create(char *start, size_t block_count);
size_t region_longest_run(const arena *region);

#endif
