/* An area is one frozen graph: self-contained, read-only and reference-counted. Any thread. */
#ifndef HEAP_FROZEN_AREA_H
#define HEAP_FROZEN_AREA_H

#include "base/list.h"
#include "heap/frozen/extent.h"

typedef struct frozen_area {
    uint64_t reference_count; /* 0 until it is sealed */
    char *start;
    size_t bytes;
    const void *root;
    struct resource_handle **buffers; /* of its buffer objects; null-terminated, or null */
    uint32_t retain_count;            /* of cay_retain calls; each also counts as a reference */
    uint32_t retainer_count;          /* of heaps whose entry for it is marked `retained` */
    struct frozen_area *next_free;    /* in its slab */
} frozen_area;

/* Identifies the area that contains a frozen pointer, by its offset in the range. It reads nothing
 * that can be freed, so the pointer may be stale. */
static inline size_t area_get_key(const void *pointer) {
    size_t offset = (uintptr_t)pointer - 1 - frozen_range.start;
    uint32_t layout = load_relaxed(&frozen_granules[offset / GRANULE_BYTES].layout);
    return layout < GRANULE_SHIFTS ? offset >> layout << layout
                                   : (layout - GRANULE_SHIFTS) * GRANULE_BYTES;
}

/* The area that contains `pointer`, to which the caller must hold a reference. */
frozen_area *area_find(const void *pointer);

/* Whether `value`, which may be a number, points into an area that is retained. It is slow. */
bool area_is_retained(const void *value);

/* Returns an area with `bytes` of writable memory, or nullptr. */
frozen_area *area_create(size_t bytes);

/* Makes a new area read-only, and gives the caller its one reference. Frees it instead on failure,
 * or if `root` is null. */
[[nodiscard]] bool area_seal(frozen_area *, const void *root);

static inline void area_retain(frozen_area *area, uint64_t count) {
    fetch_add(&area->reference_count, count);
}

/* Releasing the last reference frees the area, which runs its buffers' destructors. */
void area_release(frozen_area *, uint64_t count);

/* Visits every sealed area. None is freed meanwhile, so `visit` must not release one. */
void areas_visit(void (*visit)(const frozen_area *, void *context), void *context);

/* Returns the memory of freed areas to the system now. */
void areas_purge(void);

#endif
