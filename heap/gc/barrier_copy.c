/* The write barrier for a range of slots. */
#include "heap/gc/barrier.h"
#include "heap/gc/mark.h"
#include "heap/gc/scavenge.h"
#include <string.h>

enum {
    MIN_RESCANNING_COPY_SLOTS = 2048,
    MIN_PROMOTING_COPY_SLOTS = 16384,
    MAX_YOUNG_BYTES_PER_SLOT = 256
};

/* Remembers the slots to which young objects are about to be copied. Those in an old source are all
 * remembered, so a long copy finds them without reading it. Returns false if reading is faster. */
static bool remember_copies(heap *h, void **to, void *const *from, size_t count) {
    if (!h->young.block_count) return true;
    if (tag_at(from) & TAG_YOUNG || h->remembered.count > count) return false;
    for (const worklist_segment *segment = h->remembered.slots; segment; segment = segment->next) {
        for (size_t i = segment->count; i--;) {
            size_t index = ((uintptr_t)segment->items[i] - (uintptr_t)from) / WORD_BYTES;
            if (index >= count || !is_young(from[index]) || is_young(to[index])) continue;
            if (remembered_set_add(h, &to[index])) continue;
            promote_in_place(h);
            return true;
        }
    }
    return true;
}

/* When old objects refer to much of the young generation, it will be promoted anyway, and doing so
 * now costs less than remembering each slot a second time. */
static bool should_promote(const heap *h, size_t count) {
    return count >= MIN_PROMOTING_COPY_SLOTS && h->remembered.count > count / 32 &&
           h->remembered.count > h->young.block_count * BLOCK_BYTES / MAX_YOUNG_BYTES_PER_SLOT;
}

/* SATB logging of slots that are about to be overwritten. Neighbouring slots tend to refer to one
 * block, whose side-table entries are then looked up once. */
static void log_overwritten(heap *h, void *const *slots, size_t count) {
    uintptr_t block_number = 0;
    const uint64_t *marks = nullptr; /* of that block; NULL if nothing in it needs logging */
    for (size_t i = 0; i < count; i++) {
        void *value = slots[i];
        if (!is_object(value)) continue;
        if (unlikely((uintptr_t)inside(value) / BLOCK_BYTES != block_number)) {
            if (is_frozen_pointer(value)) {
                mark_log(h, value);
                continue;
            }
            block_number = (uintptr_t)inside(value) / BLOCK_BYTES;
            bool is_condemned = tag_is(tag_of(value), h->cycle.condemned);
            marks = is_condemned ? block_marks(block_of(value)) : nullptr;
        }
        if (marks && !bitmap_test(marks, word_in_block(inside(value)))) mark_log(h, value);
    }
}

/* A move within a large array loses only the values at one end, but may carry others past the
 * marker, so the marker scans the array again before marking ends. That happens once in a cycle, or
 * repeated moves could keep marking from ending. */
static bool request_rescan(heap *h, void *const *to) {
    block *b = block_at(to)->large;
    if (!b) return false;
    if (load_relaxed(&b->flags) & BLOCK_RESCAN) return true;
    if (b->rescan_cycle == (uint16_t)h->cycle.number) return false;
    b->rescan_cycle = (uint16_t)h->cycle.number;
    if (!(fetch_or(&b->flags, BLOCK_RESCAN) & BLOCK_RESCAN))
        b->next_revisit = exchange(&h->shared.rescan, b);
    return true;
}

static void log_copy(heap *h, void *const *to, void *const *from, size_t count) {
    size_t distance =
        (max_u64((uintptr_t)to, (uintptr_t)from) - min_u64((uintptr_t)to, (uintptr_t)from)) /
        WORD_BYTES;
    if (count >= MIN_RESCANNING_COPY_SLOTS && distance < count / 2 && request_rescan(h, to))
        log_overwritten(h, (uintptr_t)to < (uintptr_t)from ? to : from + count, distance);
    else
        log_overwritten(h, to, count);
}

void barrier_copy(void **to, void *const *from, size_t count) {
    if (!count) return;
    heap *h = heap_current();
    uintptr_t to_tag = tag_at(to), from_tag = tag_at(from);
    if (is_frozen_pointer(to))
        heap_raise(CAY_FROZEN, "cannot copy %zu values into a frozen object; see cay_clone", count);
    if (!heap_owns_tag(h, to_tag) || (!heap_owns_tag(h, from_tag) && !is_frozen_pointer(from)))
        error_abort("a copy of values to or from an object that is not in this isolate's heap");
    h->policy.overwrites += count;
    if (to_tag & TAG_YOUNG) {
        memmove(to, from, count * sizeof *to);
        return;
    }
    if (should_promote(h, count)) promote_in_place(h);
    bool has_marker = is_marking(h) && tag_is(to_tag, h->cycle.condemned);
    if (has_marker) log_copy(h, to, from, count);
    bool is_recorded = h->plan.stage == PLAN_NONE && remember_copies(h, to, from, count);
    if (is_recorded && !has_marker) {
        memmove(to, from, count * sizeof *to);
        return;
    }
    /* A marker must see whole words. */
    ptrdiff_t step = (uintptr_t)to > (uintptr_t)from ? -1 : 1,
              i = step < 0 ? (ptrdiff_t)count - 1 : 0;
    if (is_recorded) {
#pragma GCC unroll 4
        for (; count; count--, i += step) store_release(&to[i], from[i]);
    }
    for (; count; count--, i += step) {
        if (is_object(from[i]) && tag_of(from[i]) & (TAG_YOUNG | TAG_SLIDING))
            store_reference(&to[i], from[i]);
        else
            store_release(&to[i], from[i]);
    }
}
