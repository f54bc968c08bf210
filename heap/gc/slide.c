/* Slides a group of blocks by pointer threading. */
#include "heap/gc/slide.h"

#include "base/asan.h"
#include "heap/gc/compact.h"
#include "heap/gc/finalizer.h"
#include "heap/memory/quota.h"
#include "heap/memory/space.h"
#include "heap/mistakes/tombstone.h"
#include "heap/roots/retain.h"
#include "heap/state.h"
#include <string.h>

void slide_group_add(slide_group *group, block *b) {
    if (b->free_list.next) list_remove(&b->free_list);
    block_set_tag(b, group->heap->old_tag | TAG_SLIDING);
    b->group = group;
    b->next_in_group = NULL;
    *(group->last ? &group->last->next_in_group : &group->first) = b;
    group->last = b;
    group->block_count++;
    group->live_bytes += b->used;
}

bool slide_group_pays(const slide_group *group) {
    return group->heap->debug & DEBUG_INTERLEAVE ||
           blocks_for(group->live_bytes) < group->block_count;
}

static void return_to_free_list(heap *h, block *b) {
    block_set_tag(b, h->old_tag);
    free_list_insert(&h->old, b, holes_measure(b, h->old.hole_min));
}

void slide_group_dissolve(slide_group *group) {
    for (block *b = group->first; b; b = b->next_in_group) return_to_free_list(group->heap, b);
}

static bool is_in_group(const slide_group *group, const void *object) {
    return tag_of(object) == (group->heap->old_tag | TAG_SLIDING) &&
           block_of(object)->group == group;
}

static void pin(void *group, void *object) {
    if (is_in_group(group, object)) *header_of(object) |= HEADER_PINNED;
}

void slide_thread(void *group, void **slot) {
    void *object = *slot;
    if (!is_object(object) || !is_in_group(group, object)) return;
    uint64_t header = *header_of(object);
    if (header_shape(header) != SHAPE_THREADED && header & HEADER_PINNED) return;
    *slot = (void *)(uintptr_t)header;
    *header_of(object) = (uintptr_t)slot + SHAPE_THREADED;
}

void slide_begin(slide_group *group) {
    heap *h = group->heap;
    roots_each_on_stack(h, ~(uintptr_t)0, h->old_tag | TAG_SLIDING, pin, group);
    for (block *b = group->first; b; b = b->next_in_group) retain_each_in_block(b, pin, group);
    roots_each_slot(h, ~(uintptr_t)0, h->old_tag | TAG_SLIDING, pin, slide_thread, group);
}

/* It is never above the object being placed, so it never runs into a pinned one. */
typedef struct destination {
    block *block;
    char *top;
} destination;

/* Returns where the object's header will be. */
static char *assign_address(destination *to, block *from, const walk *w) {
    if (w->header & HEADER_PINNED) {
        *to = (destination){from, (char *)header_of(w->object)};
    } else if (w->bytes > (size_t)(to->block->base + BLOCK_BYTES - to->top)) {
        to->block = to->block->next_in_group;
        to->top = to->block->base;
    }
    to->top += w->bytes;
    return to->top - w->bytes;
}

static void update_slots(const slide_group *group) {
    destination to = {group->first, group->first->base};
    for (block *b = group->first; b; b = b->next_in_group) {
        asan_unpoison(b->base, BLOCK_BYTES);
        memset(b->hint, 0, sizeof b->hint);
        for (walk w = walk_begin(b, block_live(b)); walk_next(&w);) {
            void *moved = assign_address(&to, b, &w) + WORD_BYTES;
            for (uint64_t link = *header_of(w.object); header_shape(link) == SHAPE_THREADED;) {
                void **slot = (void **)(uintptr_t)(link - SHAPE_THREADED);
                link = (uintptr_t)*slot;
                *slot = moved;
            }
            *header_of(w.object) = w.header;
        }
    }
}

/* The copy at `memory` may overlap the start of the original. */
static void fill_vacated(const walk *w, const char *memory) {
    char *original = (char *)header_of(w->object);
    size_t bytes = min_u64((uintptr_t)original - (uintptr_t)memory, w->bytes);
    tombstone_fill(original + w->bytes - bytes, bytes, w->header, FATE_MOVED);
}

/* The new layout is drawn in the mark bits, while the live bits still give the old. */
static void move_objects(const slide_group *group) {
    destination to = {group->first, group->first->base};
    for (block *b = group->first; b; b = b->next_in_group) {
        for (walk w = walk_begin(b, block_live(b)); walk_next(&w);) {
            char *memory = assign_address(&to, b, &w);
            void *moved = memory + WORD_BYTES;
            if (moved != w.object) memmove(moved, w.object, w.bytes - WORD_BYTES);
            *header_of(moved) = w.header & ~(uint64_t)HEADER_PINNED;
            if (unlikely(group->heap->debug & DEBUG_STRESS)) fill_vacated(&w, memory);
            if (header_is_resource(w.header)) resource_handle_object_moved(moved);
            size_t word = word_in_block(memory);
            bitmap_set(block_marks(to.block), word, w.bytes / WORD_BYTES, false);
            uint16_t *hint = &to.block->hint[word * WORD_BYTES / CHUNK_BYTES];
            if (!*hint) *hint = (uint16_t)word;
        }
    }
}

void slide_finish(slide_group *group) {
    heap *h = group->heap;
    update_slots(group);
    move_objects(group);
    for (block *b = group->first, *next; b; b = next) {
        next = b->next_in_group;
        tombstone_poison_unmarked(b);
        block_keep_marked(b);
        return_to_free_list(h, b); /* the sum of `used` over the group is unchanged */
        if (b->used) {
            compact_note_new_objects(&h->plan, b);
        } else {
            space_remove(&h->old, b);
            if (unlikely(b->retains)) retain_drop_table(h, b);
            quota_release_block(h, b);
        }
    }
    h->stats.compactions++;
}
