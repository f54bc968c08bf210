/* Copies a marked graph into a new area. Idle CPUs share the copying and page faults of a large
 * one. */
#include "base/cpu.h"
#include "base/thread.h"
#include "heap/frozen/source_graph.h"
#include "heap/objects/map.h"
#include "heap/objects/number_array.h"
#include "heap/objects/object_path.h"
#include "heap/state.h"
#include "heap/type.h"
#include <cay/frozen.h>

constexpr size_t PAGES_PER_BATCH = 64; /* about one huge page of the copy */
constexpr size_t MIN_PAGES_PER_THREAD = 4 * PAGES_PER_BATCH;
constexpr size_t MAX_HELPER_COUNT = 3;

typedef struct freezer {
    const source_graph *graph;
    frozen_area *area;
    uint32_t salt;
    /* Atomic. */
    alignas(64) size_t next_page;
    size_t buffer_count;
    bool failed;
} freezer;

/* Without a POPCNT target, the builtin is a library call. */
static inline size_t count_bits(uint64_t word) {
    word -= word >> 1 & UINT64_C(0x5555555555555555);
    word = (word & UINT64_C(0x3333333333333333)) + (word >> 2 & UINT64_C(0x3333333333333333));
    return ((word + (word >> 4)) & UINT64_C(0x0f0f0f0f0f0f0f0f)) * UINT64_C(0x0101010101010101) >>
           56;
}

static void assign_addresses(const source_graph *graph, char *next) {
    for (size_t i = 0; i < graph->bases.count; i++) {
        source_page *page = &source_graph_get_pages(graph)[i];
        page->copy = next;
        next += page->bytes;
        for (size_t word = 0, rank = 0; word < PAGE_BITMAP_WORDS;
             rank += count_bits(page->marks[word++]))
            page->ranks[word] = (uint16_t)rank;
    }
}

static inline void *get_copy(const source_graph *graph, const void *object) {
    const source_page *page = source_graph_find_page(graph, object);
    size_t word = word_in_block(header_of(object));
    uint64_t lower_marks = page->marks[word / 64] & ((UINT64_C(1) << word % 64) - 1);
    return page->copy + (page->ranks[word / 64] + count_bits(lower_marks) + 1) * WORD_BYTES;
}

/* A frozen buffer's memory is shared by count; a mutable one's is copied. */
static bool copy_buffer(freezer *self, resource_object *buffer) {
    bool was_frozen = buffer->frozen;
    buffer->frozen = true;
    if (!buffer->handle) return true;
    cay_claim *claim = buffer->handle->claim;
    if (was_frozen) {
        buffer->handle = resource_handle_share(claim);
    } else {
        void *data = malloc(max_u64(claim->bytes, 1));
        if (!data) return false;
        if (claim->bytes) memcpy(data, claim->native, claim->bytes);
        buffer->handle = resource_handle_create((cay_claim){
            .native = data, .bytes = claim->bytes, .destroy = free, .destroy_argument = data});
        if (!buffer->handle) free(data);
    }
    if (buffer->handle) self->area->buffers[fetch_add(&self->buffer_count, 1)] = buffer->handle;
    return buffer->handle;
}

static __attribute__((noinline)) bool finish_special(freezer *self, void *copy) {
    unsigned type = header_type(cay_header_(copy));
    if (type == TYPE_MAP) map_rotate_for_freeze(copy, self->salt);
    if (is_number_array_type(type)) ((number_array *)copy)->writable_length = 0;
    return type != TYPE_BUFFER || copy_buffer(self, copy);
}

/* A frozen header cannot be written later, so every object gets its identity hash now. Existing
 * hashes are rotated, as in a message, so that copies of one object do not collide. */
static inline uint64_t get_frozen_header(uint64_t header, const void *copy, uint32_t salt) {
    uint32_t hash = header_hash(header);
    if (likely(!hash)) hash = (uint32_t)((uintptr_t)copy / WORD_BYTES % HASH_VALUES) + 1;
    return header_with_hash(header & ~(uint64_t)(HEADER_AGED | HEADER_PINNED),
                            hash_rotate(hash, salt));
}

static bool copy_page(freezer *self, const source_page *page) {
    char *memory = page->copy;
    for (size_t word = 0;
         (word = bitmap_find(page->marks, word, BLOCK_WORDS, true)) < BLOCK_WORDS;) {
        const void *source = page->base + (word + 1) * WORD_BYTES;
        void *copy = memory + WORD_BYTES;
        uint64_t header = *header_of(source);
        size_t bytes = header_bytes(header);
        copy_words(memory, header_of(source), bytes);
        *header_of(copy) = get_frozen_header(header, copy, self->salt);
        for (size_t i = 0, count = header_references(header); i < count; i++)
            if (is_object(object_slots(source)[i]))
                object_slots(copy)[i] = get_copy(self->graph, object_slots(source)[i]);
        if (unlikely(header_shape(header) == CAY_SHAPE_SPECIAL_) && !finish_special(self, copy))
            return false;
        memory += bytes;
        word += bytes / WORD_BYTES;
    }
    return true;
}

static void copy_pages(freezer *self) {
    size_t count = self->graph->bases.count;
    for (size_t first; (first = fetch_add(&self->next_page, PAGES_PER_BATCH)) < count;)
        for (size_t i = first; i < min_u64(first + PAGES_PER_BATCH, count); i++)
            if (!copy_page(self, &source_graph_get_pages(self->graph)[i]))
                store_relaxed(&self->failed, true);
}

static void *run_helper(void *self) {
    cpu_mark_busy();
    copy_pages(self);
    cpu_mark_idle();
    return nullptr;
}

static void copy_pages_in_parallel(freezer *self, bool may_use_helpers) {
    size_t useful_count =
        min_u64(self->graph->bases.count / MIN_PAGES_PER_THREAD, MAX_HELPER_COUNT);
    int idle_count = useful_count && may_use_helpers ? cpu_get_idle_count() : 0;
    pthread_t helpers[MAX_HELPER_COUNT];
    size_t count = 0;
    while (count < useful_count && (int)count < idle_count &&
           !thread_create(&helpers[count],
                          &(thread_options){.name = "cay freeze", .block_signals = true},
                          run_helper, self))
        count++;
    copy_pages(self);
    while (count) pthread_join(helpers[--count], nullptr);
}

/* Returns the root's copy, with one reference to its area, or nullptr. */
static void *copy_graph(const source_graph *graph, const void *root) {
    freezer self = {.graph = graph,
                    .area = area_create(graph->bytes),
                    .salt = (uint32_t)(heap_random(graph->heap) % (HASH_VALUES - 1)) + 1};
    if (!self.area) return nullptr;
    assign_addresses(graph, self.area->start);
    self.failed = graph->buffer_count && !(self.area->buffers = calloc(graph->buffer_count + 1,
                                                                       sizeof(resource_handle *)));
    if (!self.failed) copy_pages_in_parallel(&self, graph->heap->use_gc_workers);
    void *copy = self.failed ? nullptr : get_copy(graph, root);
    return area_seal(self.area, copy) ? copy : nullptr;
}

static cay_status report_failure(const source_graph *graph, const void *root) {
    if (!graph->rejected)
        return error_set(CAY_NO_MEMORY, "cay_freeze: cannot allocate memory for a %s (%zu bytes)",
                         type_name_of(root), graph->bytes);
    error_path path = object_path_find(graph->heap, root, graph->rejected);
    return error_set(CAY_UNSENDABLE, "cay_freeze: %s%s %s", type_name_of(root),
                     error_path_get_text(&path), graph->problem);
}

/* `*bytes` is what the process limit is known to allow, and becomes the size of the graph. */
static cay_status freeze_graph(heap *h, const void *root, size_t *bytes, void **frozen) {
    source_graph graph;
    bool fits =
        source_graph_mark(&graph, h, root) &&
        (graph.bytes <= *bytes || process_memory_fits(graph.bytes, process_memory_get_threshold()));
    *frozen = fits ? copy_graph(&graph, root) : nullptr;
    *bytes = graph.bytes;
    cay_status status = *frozen ? CAY_OK : report_failure(&graph, root);
    source_graph_free(&graph);
    return status;
}

cay_status cay_freeze(const void *value, void **frozen) {
    heap *h = heap_current();
    if (!frozen) return error_set(CAY_INVALID, "cay_freeze: `frozen` is NULL");
    *frozen = cay_is_frozen(value) ? (void *)value : nullptr;
    if (*frozen == value) return CAY_OK;
    if (!is_object(value) || !heap_contains(h, value))
        return error_set(CAY_INVALID,
                         "cay_freeze: `value` (%p) is not an object of this isolate's heap", value);
    frozen_collect_if_overdue(h);
    void *copy;
    size_t bytes = 0;
    cay_status status = freeze_graph(h, value, &bytes, &copy);
    if (status == CAY_NO_MEMORY) {
        /* Objects may move, so the second attempt marks again. */
        if (h->frozen && h->frozen->count) collect_fully(h, "frozen areas");
        extent_purge_cache();
        if (heap_reserve_process_memory(h, bytes)) status = freeze_graph(h, value, &bytes, &copy);
    }
    if (status) return status;
    if (!frozen_adopt(h, copy)) return CAY_NO_MEMORY;
    *frozen = copy;
    return CAY_OK;
}
