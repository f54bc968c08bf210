/* Block lists and free lists of a generation. */
#include "heap/memory/space.h"

#include "heap/report.h"
#include "heap/state.h"

enum { RECYCLABLE_MIN_HOLES = 32 }; /* in multiples of the smallest hole */

void space_init(space *s) {
    *s = (space){.hole_min = HOLE_MIN_DEFAULT};
    list_init(&s->blocks);
    free_list_clear(s);
}

void free_list_clear(space *s) {
    for (size_t i = 0; i < HOLE_CLASSES; i++) list_init(&s->recyclable[i]);
}

static size_t get_hole_class(size_t bytes) {
    return (size_t)(63 - __builtin_clzll(bytes / HOLE_MIN | 1));
}

void free_list_insert(space *s, block *b, hole_summary holes) {
    b->free_list.next = NULL;
    if (holes.usable_bytes < RECYCLABLE_MIN_HOLES * s->hole_min) return;
    b->largest_hole = (uint16_t)holes.largest;
    list_append(&s->recyclable[get_hole_class(holes.largest)], &b->free_list);
}

void space_splice(space *to, space *from) {
    list_splice(&to->blocks, &from->blocks);
    for (size_t i = 0; i < HOLE_CLASSES; i++) list_splice(&to->recyclable[i], &from->recyclable[i]);
}

void space_add(heap *h, block *b, bool young) {
    space *s = young ? &h->young : &h->old;
    block_set_tag(b, young ? h->young_tag : h->old_tag);
    list_append(&s->blocks, &b->all);
    s->bytes += block_used(b);
    s->block_count += b->run;
    if (!young && block_used(b)) {
        h->policy.since_initial_mark += block_used(b);
        /* Each step of a compaction promotes a few objects, which must not make a cycle end it. */
        if (h->plan.stage == PLAN_NONE)
            h->policy.wasted_since_initial_mark += (size_t)b->run * BLOCK_BYTES - block_used(b);
    }
    stats_publish_sizes(h);
}

void space_remove(space *s, block *b) {
    list_remove(&b->all);
    if (b->free_list.next) list_remove(&b->free_list);
    s->bytes -= block_used(b);
    s->block_count -= b->run;
}

/* A GC worker has usually just written them. */
static void prefetch_side_tables(const block *b) {
    const char *live = (const char *)block_live(b);
    for (size_t i = 0; i < BLOCK_BITMAP_BYTES; i += LINE_BYTES) __builtin_prefetch(live + i, 1);
    __builtin_prefetch(b->free_list.next, 1);
}

/* Only the request's own size class has blocks that may not fit. Those move to the back, and a
 * larger request can afford to look at more of them. */
static block *find_fitting_block(list_node *blocks, size_t bytes) {
    if (list_is_empty(blocks)) return nullptr;
    const list_node *last = blocks->previous;
    for (size_t remaining_count = 2 + bytes / 256; remaining_count; remaining_count--) {
        block *b = LIST_ITEM(blocks->next, block, free_list);
        if (b->largest_hole >= bytes) return b;
        list_append(blocks, list_pop_first(blocks));
        if (&b->free_list == last) break;
    }
    return nullptr;
}

/* The tightest fit, so that large holes are left for large objects and sparse blocks can empty. */
block *free_list_pop(space *s, size_t bytes) {
    for (size_t i = get_hole_class(bytes); i < HOLE_CLASSES; i++) {
        block *b = find_fitting_block(&s->recyclable[i], bytes);
        if (!b) continue;
        list_remove(&b->free_list);
        if (!list_is_empty(&s->recyclable[i]))
            prefetch_side_tables(LIST_ITEM(s->recyclable[i].next, block, free_list));
        return b;
    }
    return nullptr;
}
