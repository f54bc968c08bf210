/* Allocates the frozen address range in extents of whole granules. Any thread. */
#ifndef HEAP_FROZEN_EXTENT_H
#define HEAP_FROZEN_EXTENT_H

#include "heap/frozen/range.h"

constexpr size_t GRANULE_BYTES = 64 << 10; /* the largest page size supported */

/* What occupies one granule of the range. */
typedef struct granule {
    /* Below GRANULE_SHIFTS, the log2 of a slab's slot size. Otherwise GRANULE_SHIFTS plus the index
     * of the extent's first granule. */
    uint32_t layout;
    struct segment *segment; /* in an extent's first granule */
} granule;

constexpr uint32_t GRANULE_SHIFTS = 32;

/* One for each granule. Valid once frozen_range is not empty. */
extern granule *frozen_granules;

typedef struct extent {
    char *start;
    size_t bytes;
} extent;

/* Returns a read-only extent of at least `bytes` with arbitrary contents, or one with a null
 * `start` if the process has no memory for it. The first call reserves the range. */
extent extent_allocate(size_t bytes);

/* Takes constant time: a large extent is cached for reuse, and a background thread purges it. */
void extent_free(extent);

/* Purges the cache now, and joins the thread. */
void extent_purge_cache(void);

/* Changes the protection of the pages that overlap [start, start + bytes). */
[[nodiscard]] bool extent_set_writable(char *start, size_t bytes, bool writable);

#endif
