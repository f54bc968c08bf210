/* The public queries of a heap's sizes and blocks. */
#include "heap/memory/quota.h"
#include "heap/memory/space.h"
#include "heap/report.h"
#include "heap/state.h"

cay_generation cay_generation_of(const void *object) {
    if (!is_object(object) || !heap_owns_tag(heap_current(), tag_of(object)))
        error_abort("cay_generation_of: %p is not an object of this isolate's heap", object);
    if (!(tag_of(object) & TAG_YOUNG)) return CAY_OLD;
    return cay_header_(object) & HEADER_AGED ? CAY_SURVIVOR : CAY_NEW;
}

static size_t get_largest_hole(const space *s) {
    for (size_t i = HOLE_CLASSES; i--;)
        if (!list_is_empty(&s->recyclable[i]))
            return LIST_ITEM(s->recyclable[i].next, block, free_list)->largest_hole;
    return 0;
}

static size_t get_largest_object(const heap *h) {
    size_t bytes = quota_get_longest_run(h) * BLOCK_BYTES;
    if (!bytes) {
        size_t hole = get_largest_hole(is_pretenuring(h) ? &h->old : &h->young);
        bytes = min_u64(max_u64(hole, (uintptr_t)h->mutator.end - (uintptr_t)h->mutator.top),
                        SMALL_OBJECT_MAX);
    }
    return min_u64(saturating_sub(bytes, WORD_BYTES), CAY_MAX_LENGTH);
}

cay_heap_stats cay_stats(void) {
    heap *h = heap_current();
    heap_commit_allocated(h);
    cay_heap_stats stats = stats_measure(h);
    stats.largest_bytes = get_largest_object(h);
    return stats;
}

/* A GC worker may be sweeping, which changes only a block's tag and `used`. */
size_t cay_blocks(cay_block_info *blocks, size_t capacity) {
    heap *h = heap_current();
    heap_commit_allocated(h);
    size_t count = 0;
    for (block *b = next_block(h, NULL); b; b = next_block(h, b->base + BLOCK_BYTES), count++)
        if (count < capacity)
            blocks[count] = (cay_block_info){(uintptr_t)b->base,
                                             b->large ? BLOCK_BYTES : load_relaxed(&b->used),
                                             tag_at(b->base) & TAG_YOUNG, b->large != NULL};
    return count;
}
