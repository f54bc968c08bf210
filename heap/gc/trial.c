/* Traces the young generation in its mark bits, which are clear again afterwards. */
#include "heap/gc/trial.h"

#include "heap/state.h"
#include <string.h>

typedef struct trial {
    heap *heap;
    worklist_segment *stack;
    size_t reached_bytes, limit_bytes;
} trial;

static inline void push_if_young(void *context, void *value) {
    trial *t = context;
    if (!is_object(value) || tag_of(value) != t->heap->young_tag) return;
    if (!worklist_push(&t->stack, &t->heap->segments, value)) t->limit_bytes = 0;
}

static void push_root(void *context, void **slot) { push_if_young(context, *slot); }

/* Returns whether the limit still holds. */
static bool drain(trial *t) {
    for (void *object; t->reached_bytes < t->limit_bytes &&
                       (object = worklist_pop(&t->stack, &t->heap->segments));) {
        if (object_is_marked(object)) continue;
        bitmap_set(side_table_of(inside(object))->mark, word_in_side_table(inside(object)), 1,
                   false);
        block_of(object)->flags |= BLOCK_KEPT;
        uint64_t header = *header_of(object);
        t->reached_bytes += header_bytes(header);
        if (header_type(header) == TYPE_WEAK) continue;
        for (size_t i = 0, count = header_references(header); i < count; i++)
            push_if_young(t, object_slots(object)[i]);
    }
    return t->reached_bytes < t->limit_bytes;
}

static bool drain_remembered_set(trial *t) {
    for (const worklist_segment *s = t->heap->remembered.slots; s; s = s->next) {
        for (size_t i = 0; i < s->count; i++)
            if (!((uintptr_t)s->items[i] & REMEMBERED_WEAK)) push_root(t, s->items[i]);
        if (!drain(t)) return false;
    }
    return true;
}

trial_result trial_run(heap *h, size_t limit_bytes, scavenge_outcome *outcome) {
    trial t = {.heap = h, .limit_bytes = limit_bytes};
    list_node *blocks = &h->young.blocks;
    roots_each_on_stack(h, ~(uintptr_t)0, h->young_tag, push_if_young, &t);
    roots_each_slot(h, ~(uintptr_t)0, h->young_tag, push_if_young, push_root, &t);
    outcome->root_time = cay_now() - outcome->start;
    if (!list_is_empty(&h->retains.tables))
        for (list_node *link = blocks->next; link != blocks; link = link->next)
            retain_each_in_block(block_in(link), push_if_young, &t);
    trial_result result = !drain(&t)                 ? TRIAL_FAILED
                          : drain_remembered_set(&t) ? TRIAL_PASSED
                                                     : TRIAL_FAILED_THROUGH_REMEMBERED_SET;
    segment_cache_release_all(&h->segments, t.stack);
    for (list_node *link = blocks->next; link != blocks; link = link->next) {
        block *b = block_in(link);
        if (b->flags & BLOCK_KEPT) memset(block_marks(b), 0, BLOCK_BITMAP_BYTES);
        b->flags &= ~(uint32_t)BLOCK_KEPT;
    }
    return result;
}
