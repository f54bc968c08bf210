/* Marks the graph to freeze. A reference only sets its target's grey bit, and pages are then
 * scanned in turn, so most objects are read in address order however the references are scattered.
 */
#include "heap/frozen/source_graph.h"

#include "base/arithmetic.h"
#include "base/shared_thread.h"

constexpr size_t TIME_SLICE_BYTES = 64 << 10; /* what can be frozen on a shared thread */
constexpr uint32_t NO_PAGE = UINT32_MAX;

static bool reject(source_graph *self, const void *object, const char *problem) {
    self->rejected = object;
    self->problem = problem;
    return false;
}

static void cache_page(source_graph *self, uint32_t index) {
    self->page_cache[(uintptr_t)self->bases.items[index] / BLOCK_BYTES % PAGE_CACHE_ENTRIES] =
        index;
}

/* It may move the other pages. */
[[gnu::noinline]] static source_page *add_page(source_graph *self, const void *object) {
    if (!heap_accepts(self->heap, object)) {
        reject(self, object, "is not an object of this isolate's heap");
        return nullptr;
    }
    const char *base = (const char *)((uintptr_t)header_of(object) / BLOCK_BYTES * BLOCK_BYTES);
    uint32_t index = pointer_index_add(&self->bases, base);
    if (self->bases.failed ||
        !vector_append(&self->pages, &(source_page){.base = base}, sizeof(source_page)))
        return nullptr;
    if (index == POINTER_INDEX_LINEAR_MAX &&
        (self->page_cache = calloc(PAGE_CACHE_ENTRIES, sizeof(uint32_t))))
        for (uint32_t i = 0; i < index; i++) cache_page(self, i);
    if (self->page_cache) cache_page(self, index);
    return &source_graph_get_pages(self)[index];
}

[[gnu::noinline]] static void enqueue_page(source_graph *self, source_page *page) {
    source_page *pages = source_graph_get_pages(self);
    *(self->first_grey == NO_PAGE ? &self->first_grey : &pages[self->last_grey].next_grey) =
        (uint32_t)(page - pages);
    self->last_grey = (uint32_t)(page - pages);
    page->next_grey = NO_PAGE;
    page->is_queued = true;
}

[[gnu::always_inline]] static inline bool shade_object(source_graph *self, const void *object) {
    source_page *page = source_graph_find_page(self, object);
    if (unlikely(!page) && !(page = add_page(self, object))) return false;
    size_t word = word_in_block(header_of(object));
    page->grey[word / 64] |= UINT64_C(1) << word % 64;
    page->grey_words |= UINT64_C(1) << word / 64;
    if (unlikely(!page->is_queued)) enqueue_page(self, page);
    return true;
}

[[gnu::noinline]] static bool check_special(source_graph *self, const void *object) {
    switch (header_type(cay_header_(object))) {
    case TYPE_WEAK: return reject(self, object, "is a weak reference");
    case TYPE_WEAK_MAP: return reject(self, object, "is a weak map");
    case TYPE_RESOURCE: return reject(self, object, "is a resource");
    case TYPE_BUFFER:
        self->buffer_count++;
        return !cay_is_disposed(object) || reject(self, object, "has been disposed");
    default: return true;
    }
}

static inline bool mark_object(source_graph *self, source_page *page, size_t word) {
    const void *object = page->base + (word + 1) * WORD_BYTES;
    uint64_t header = *header_of(object);
    size_t bytes = header_bytes(header);
    bitmap_set(page->marks, word, min_u64(bytes / WORD_BYTES, BLOCK_WORDS - word), false);
    page->bytes += bytes;
    if (unlikely(self->bytes < TIME_SLICE_BYTES && self->bytes + bytes >= TIME_SLICE_BYTES))
        (void)shared_thread_leave();
    self->bytes += bytes;
    if (unlikely(header_shape(header) == CAY_SHAPE_SPECIAL_) && !check_special(self, object))
        return false;
    for (size_t i = 0, count = header_references(header); i < count; i++)
        if (is_object(object_slots(object)[i]) && !shade_object(self, object_slots(object)[i]))
            return false;
    return true;
}

/* Returns with the page out of the queue. */
static bool scan_first_page(source_graph *self) {
    uint32_t index = self->first_grey;
    source_page *page = &source_graph_get_pages(self)[index];
    while (page->grey_words) {
        size_t i = (size_t)__builtin_ctzll(page->grey_words);
        uint64_t grey = page->grey[i] & ~page->marks[i];
        page->grey[i] = 0;
        page->grey_words &= page->grey_words - 1;
        for (; grey; grey &= grey - 1) {
            if (!mark_object(self, page, i * 64 + (size_t)__builtin_ctzll(grey))) return false;
            page = &source_graph_get_pages(self)[index];
        }
    }
    page->is_queued = false;
    self->first_grey = page->next_grey;
    return true;
}

bool source_graph_mark(source_graph *self, heap *h, const void *root) {
    memset(self, 0, offsetof(source_graph, inline_bases));
    self->heap = h;
    self->bases = POINTER_INDEX_IN(self->inline_bases);
    self->pages = VECTOR_IN(self->inline_pages);
    self->first_grey = NO_PAGE;
    bool is_complete = shade_object(self, root);
    while (is_complete && self->first_grey != NO_PAGE) is_complete = scan_first_page(self);
    return is_complete;
}

void source_graph_free(source_graph *self) {
    pointer_index_free(&self->bases);
    vector_free(&self->pages);
    free(self->page_cache);
}
