/* The objects that a freeze copies, as bitmaps over their addresses.
 *
 * Every word of each reachable object is marked. That gives the area's exact size, and an object's
 * new address is the rank of its header among the marked words, as in a mark-compact collector. So
 * the copy is sequential and keeps the heap's locality, and sharing and cycles need no forwarding
 * table. The source is only read: a GC worker may be marking it, or it may be frozen itself. */
#ifndef HEAP_FROZEN_SOURCE_GRAPH_H
#define HEAP_FROZEN_SOURCE_GRAPH_H

#include "base/pointer_index.h"
#include "base/vector.h"
#include "heap/heap.h"
#include "heap/memory/block.h"

constexpr size_t PAGE_BITMAP_WORDS = BLOCK_WORDS / 64;
constexpr size_t PAGE_CACHE_ENTRIES = 8192;

/* One block-sized span of addresses. An object belongs to the span of its header. */
typedef struct source_page {
    const char *base;
    char *copy;
    size_t bytes;
    uint64_t grey_words; /* a bit for each word of `grey` that is not 0 */
    uint32_t next_grey;  /* in the queue of pages that have grey objects */
    bool is_queued;
    uint64_t marks[PAGE_BITMAP_WORDS];
    union {
        uint64_t grey[PAGE_BITMAP_WORDS];  /* the headers of objects that may be unmarked */
        uint16_t ranks[PAGE_BITMAP_WORDS]; /* afterwards: the marked words before each of `marks` */
    };
} source_page;

/* Not to be moved. */
typedef struct source_graph {
    heap *heap;
    pointer_index bases;
    vector pages; /* a source_page for each base */
    /* Once there are many pages: the index of the page last added at each block number. */
    uint32_t *page_cache;
    uint32_t first_grey, last_grey;
    size_t bytes, buffer_count;
    const void *rejected; /* an object that cannot be frozen, for the reason in `problem` */
    const char *problem;

    const void *inline_bases[POINTER_INDEX_LINEAR_MAX];
    source_page inline_pages[2];
} source_graph;

/* Returns false if an object is rejected or memory is short. Free the graph either way. */
[[nodiscard]] bool source_graph_mark(source_graph *, heap *, const void *root);
void source_graph_free(source_graph *);

static inline source_page *source_graph_get_pages(const source_graph *self) {
    return VECTOR_ITEMS(&self->pages, source_page);
}

/* The page of the object's header, or nullptr. */
static inline source_page *source_graph_find_page(const source_graph *self, const void *object) {
    uintptr_t block_number = (uintptr_t)header_of(object) / BLOCK_BYTES;
    const char *base = (const char *)(block_number * BLOCK_BYTES);
    source_page *pages = source_graph_get_pages(self);
    if (self->page_cache) {
        uint32_t cached = self->page_cache[block_number % PAGE_CACHE_ENTRIES];
        if (likely(self->bases.items[cached] == base)) return &pages[cached];
    }
    uint32_t index = pointer_index_find(&self->bases, base);
    return index == POINTER_INDEX_ABSENT ? nullptr : &pages[index];
}

#endif
