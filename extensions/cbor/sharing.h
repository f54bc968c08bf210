/* Finds the objects that a graph reaches more than once.
 *
 * Visited objects are bits in a bitmap for each page of addresses. Neighbours in a graph are mostly
 * neighbours in memory, so this stays in the cache where a hash table of objects would not. */
#ifndef CBOR_SHARING_H
#define CBOR_SHARING_H

#include "base/pointer_index.h"
#include "base/vector.h"

enum { SHARING_INLINE_COUNT = 8, SHARING_CACHE_SIZE = 64, SHARING_PAGE_BYTES = 4096 };

typedef struct page_bitmaps {
    /* One bit for each word of the page. */
    uint64_t visited[SHARING_PAGE_BYTES / 8 / 64], shared[SHARING_PAGE_BYTES / 8 / 64];
} page_bitmaps;

typedef struct sharing {
    size_t object_count;
    bool has_shared;
    bool failed; /* memory was exhausted, and later results are meaningless */
    /* Until there are more objects or one is repeated, only this array is in use. */
    bool uses_bitmaps;
    const void *inline_objects[SHARING_INLINE_COUNT];
    pointer_index pages;
    vector bitmaps; /* page_bitmaps, parallel to `pages` */
    struct {
        uintptr_t page;
        size_t index;
    } cache[SHARING_CACHE_SIZE];
} sharing;

static inline void sharing_init(sharing *self) {
    self->object_count = 0;
    self->has_shared = self->failed = self->uses_bitmaps = false;
}

static inline void sharing_free(sharing *self) {
    if (!self->uses_bitmaps) return;
    pointer_index_free(&self->pages);
    vector_free(&self->bitmaps);
}

/* Fills the cache entry of `page`. Returns false if memory is exhausted. */
bool sharing_load_page(sharing *self, uintptr_t page);

/* Returns nullptr if memory is exhausted. */
static inline page_bitmaps *sharing_get_bitmaps(sharing *self, const void *object) {
    uintptr_t page = (uintptr_t)object / SHARING_PAGE_BYTES;
    auto entry = &self->cache[page % SHARING_CACHE_SIZE];
    if (entry->page != page && !sharing_load_page(self, page)) return nullptr;
    return &VECTOR_ITEMS(&self->bitmaps, page_bitmaps)[entry->index];
}

static inline size_t sharing_get_bit_index(const void *object) {
    return (uintptr_t)object % SHARING_PAGE_BYTES / 8;
}

void sharing_switch_to_bitmaps(sharing *self);

static inline bool sharing_visit_in_bitmaps(sharing *self, const void *object) {
    page_bitmaps *bitmaps = sharing_get_bitmaps(self, object);
    if (!bitmaps) return false;
    size_t index = sharing_get_bit_index(object);
    uint64_t bit = UINT64_C(1) << index % 64;
    if (bitmaps->visited[index / 64] & bit) {
        bitmaps->shared[index / 64] |= bit;
        self->has_shared = true;
        return false;
    }
    bitmaps->visited[index / 64] |= bit;
    self->object_count++;
    return true;
}

/* Returns whether this is the first visit to `object`; false after a failure. */
static inline bool sharing_visit(sharing *self, const void *object) {
    if (!self->uses_bitmaps) {
        size_t index = 0;
        while (index < self->object_count && self->inline_objects[index] != object) index++;
        if (index == self->object_count && index < SHARING_INLINE_COUNT) {
            self->inline_objects[self->object_count++] = object;
            return true;
        }
        sharing_switch_to_bitmaps(self);
    }
    return sharing_visit_in_bitmaps(self, object);
}

/* Requires `has_shared`, and that `object` has been visited. */
static inline bool sharing_is_shared(sharing *self, const void *object) {
    const page_bitmaps *bitmaps = sharing_get_bitmaps(self, object);
    size_t index = sharing_get_bit_index(object);
    return bitmaps && bitmaps->shared[index / 64] >> index % 64 & 1;
}

#endif
