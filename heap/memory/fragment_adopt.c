/* Adopts a heap fragment's blocks as they are, if they fit. The heap copies the objects into its
 * own holes if it has a region, or if its limit admits the objects but not whole blocks: one
 * pinned object keeps a block through any compaction. */
#include "heap/allocate.h"
#include "heap/frozen/range.h"
#include "heap/gc/finalizer.h"
#include "heap/memory/fragment.h"
#include "heap/memory/quota.h"
#include "heap/memory/space.h"
#include "heap/state.h"

typedef struct adoption {
    heap *heap;
    heap_fragment *fragment;
    cursor holes;
} adoption;

static bool adopt_blocks(heap *h, heap_fragment *fragment) {
    if (h->quota.region ||
        !quota_make_available(h, fragment->block_count * BLOCK_BYTES + fragment->native_bytes))
        return false;
    quota_add_blocks(h, fragment->block_count);
    while (!list_is_empty(&fragment->blocks)) {
        block *b = block_in(list_pop_first(&fragment->blocks));
        space_add(h, b, false);
        if (!b->large)
            free_list_insert(&h->old, b,
                             (hole_summary){BLOCK_BYTES - b->used, BLOCK_BYTES - b->used});
    }
    return true;
}

/* Stops, and returns false, as soon as `visit` does. */
static bool visit_originals(adoption *a, bool (*visit)(adoption *, const walk *)) {
    const list_node *blocks = &a->fragment->blocks;
    for (const list_node *link = blocks->next; link != blocks; link = link->next)
        for (walk w = walk_begin(block_in(link), block_live(block_in(link))); walk_next(&w);)
            if (!visit(a, &w)) return false;
    return true;
}

static char *allocate_copy(adoption *a, size_t bytes) {
    if (bytes <= SMALL_OBJECT_MAX) return cursor_allocate(a->heap, &a->holes, bytes);
    block *run = quota_acquire_run(a->heap, blocks_for(bytes), false);
    if (!run) return NULL;
    space_add(a->heap, run, false);
    return run->base;
}

/* The original's header is threaded to the copy's, so the heap fragment can still be walked. */
static bool copy_object(adoption *a, const walk *original) {
    char *memory = allocate_copy(a, original->bytes);
    if (!memory) return false;
    copy_words(memory, header_of(original->object), original->bytes);
    *header_of(original->object) = (uintptr_t)memory + SHAPE_THREADED;
    return true;
}

static void *get_copy(const void *original) {
    return (void *)(uintptr_t)(*header_of(original) - SHAPE_THREADED + WORD_BYTES);
}

static bool relink(adoption *a, const walk *original) {
    void **slots = get_copy(original->object);
    for (size_t i = 0, count = header_references(original->header); i < count; i++)
        if (is_object(slots[i]) && !is_frozen_pointer(slots[i])) slots[i] = get_copy(slots[i]);
    if (header_is_resource(original->header))
        resource_handle_object_moved((resource_object *)slots);
    return true;
}

/* A stale root may yet lead to the copy, so it becomes plain bytes, which refer to nothing. */
static bool abandon_copy(adoption *a, const walk *original) {
    if (header_shape(*header_of(original->object)) != SHAPE_THREADED) return false;
    *header_of(get_copy(original->object)) =
        (uint64_t)(original->bytes - WORD_BYTES) << CAY_LENGTH_SHIFT_ | CAY_SHAPE_BYTES_;
    *header_of(original->object) = original->header;
    return true;
}

static size_t get_min_bytes(const heap_fragment *fragment) {
    return fragment->object_bytes + fragment->native_bytes;
}

static bool adopt_copies(heap *h, heap_fragment *fragment) {
    if (get_min_bytes(fragment) > saturating_sub(h->quota.limit_bytes, heap_used_bytes(h)))
        return false;
    adoption a = {.heap = h, .fragment = fragment};
    bool fits = visit_originals(&a, copy_object) && quota_make_available(h, fragment->native_bytes);
    cursor_close(h, &a.holes);
    visit_originals(&a, fits ? relink : abandon_copy);
    if (fits) fragment->root = get_copy(fragment->root);
    return fits;
}

static void *attempt_adoption(heap *h, void *context) {
    heap_fragment *fragment = context;
    fragment->native_bytes =
        native_get_added_bytes(h, &fragment->resource_handles); /* a collection changes it */
    if (!adopt_blocks(h, fragment) && !adopt_copies(h, fragment)) return NULL;
    resource_handles_adopt(h, &fragment->resource_handles);
    h->stats.allocated_bytes += fragment->object_bytes;
    h->policy.since_pace += fragment->block_count * BLOCK_BYTES;
    return fragment->root;
}

void *fragment_adopt(heap *h, heap_fragment *fragment) {
    fragment->native_bytes = native_get_added_bytes(h, &fragment->resource_handles);
    allocate_pace(h, get_min_bytes(fragment));
    void *root = allocate_or_reclaim(h, get_min_bytes(fragment), false, attempt_adoption, fragment);
    fragment_discard(fragment);
    return root;
}
