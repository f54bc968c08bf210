/* Finding and measuring the holes of a block: the runs of clear bits in its `live` bitmap. */
#ifndef HEAP_MEMORY_HOLES_H
#define HEAP_MEMORY_HOLES_H

#include "heap/memory/block.h"

enum {
    HOLE_MIN = 16,        /* used only near the limit */
    HOLE_MIN_DEFAULT = 64 /* smaller holes are not worth a refill */
};

/* Of the holes that are large enough to use. */
typedef struct hole_summary {
    size_t usable_bytes, largest;
} hole_summary;

static inline void holes_add(hole_summary *holes, size_t bytes, size_t min_bytes) {
    bytes = bytes < min_bytes ? 0 : bytes;
    holes->usable_bytes += bytes;
    holes->largest = bytes > holes->largest ? bytes : holes->largest;
}

/* Also recounts the block's `used`. */
hole_summary holes_measure(block *, size_t min_bytes);

typedef struct word_range {
    uint16_t first, end;
} word_range;

/* Writes up to `max_count` holes of at least `min_bytes` that lie at or after `first_word`, and
 * returns their count. */
size_t holes_find(const block *, size_t first_word, size_t min_bytes, word_range *holes,
                  size_t max_count);

#endif
