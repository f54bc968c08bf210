/* Arenas: reserved ranges of blocks, with lock-free bitmaps of the free and the resident ones.
 * Private to the block allocator. Any thread. */
#ifndef HEAP_MEMORY_ARENA_H
#define HEAP_MEMORY_ARENA_H

#include "heap/memory/block_allocator.h"

enum {
    SEGMENT_BLOCKS = 64,
    SEGMENT_BYTES = SEGMENT_BLOCKS * BLOCK_BYTES, /* one huge page */
    HINTED_RUN_MAX = 16
};

/* The thread that clears a bit of `free` owns that block. The other fields are hints, or are set by
 * the owner before it sets the bit again. */
typedef struct segment {
    uint64_t free;
    uint64_t resident; /* clear only if the block reads as zero */
    const void *releaser;
    uint64_t released_at;
    bool split; /* of a huge arena: partly purged, so the kernel must not collapse it again */
} segment;

typedef enum block_filter { ANY_FREE_BLOCK, RESIDENT_FREE_BLOCK } block_filter;

struct arena {
    arena *next;
    char *base;
    size_t segment_count, block_count;
    bool huge, is_region;
    bool is_unmapped; /* its blocks are never free again */
    /* search_hints[filter][n - 1]: no run of n blocks starts in an earlier segment. A race can
     * leave one too high until the next release, so a search that must succeed resets them. */
    uint32_t search_hints[2][HINTED_RUN_MAX];
    segment segments[];
};

/* Append-only. The acquires pair with the exchange in arena_reserve. */
extern arena *arenas;

#define EACH_ARENA(a) for (arena * (a) = load_acquire(&arenas); (a); (a) = load_acquire(&(a)->next))

/* The segments that overlap blocks [first, end). */
#define EACH_SEGMENT(i, first, end)                                                                \
    for (size_t i = (first) / SEGMENT_BLOCKS; SEGMENT_BLOCKS * (i) < (end); (i)++)

/* Totals over the process's arenas, without regions. */
typedef struct arena_totals {
    alignas(64) size_t acquired_blocks;
    size_t resident_blocks;
} arena_totals;

extern arena_totals all_arenas;

static inline char *segment_get_base(const arena *a, size_t index) {
    return a->base + index * SEGMENT_BYTES;
}

static inline uint64_t segment_get_bits(const segment *s, block_filter filter) {
    return load_relaxed(&s->free) &
           (filter == ANY_FREE_BLOCK ? ALL_BITS : load_relaxed(&s->resident));
}

/* The bits of segment `index` that lie in blocks [first, end). */
static inline uint64_t segment_get_range_bits(size_t index, size_t first, size_t end) {
    size_t low = index * SEGMENT_BLOCKS, high = low + SEGMENT_BLOCKS;
    if (first < low) first = low;
    return bits_mask(first - low, (end < high ? end : high) - first);
}

/* Returns those of `bits` that were free. The caller owns them. */
static inline uint64_t segment_acquire(segment *s, uint64_t bits) {
    return bits ? fetch_and(&s->free, ~bits) & bits : 0;
}

/* Reserves and lists an arena of at least `min_blocks`. Returns NULL if the system refuses. */
arena *arena_reserve(size_t min_blocks, bool huge);

/* Frees owned blocks of segment `index`. */
void arena_release_bits(arena *, size_t index, uint64_t bits);

/* Acquires all of blocks [first, end), or none. */
bool arena_acquire_range(arena *, size_t first, size_t end);

/* Finds the lowest run of `count` blocks that pass `filter`, and adds the segments that it read to
 * `*scanned_segments`. The run is not acquired. */
bool arena_find_run(arena *, block_filter filter, size_t count, size_t *first,
                    size_t *scanned_segments);

/* Lowers the search hints, so that they exclude no run that overlaps segment `index`. */
void arena_lower_hints(arena *, size_t index);

/* Records that owned blocks are about to be written. Returns those that were already resident. */
uint64_t arena_mark_resident(arena *, size_t index, uint64_t bits, block_request *request);

/* block_purge.c. Purges the free blocks of a segment, and returns their number. */
size_t arena_purge_segment(arena *, size_t index);

/* block_purge.c. Unmaps each arena that is entirely free. Returns whether there was one. */
bool arena_unmap_unused(void);

#endif
