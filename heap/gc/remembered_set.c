/* Records old-to-young slots. */
#include "heap/gc/remembered_set.h"

#include "heap/state.h"

bool remembered_set_add(heap *h, void *slot) {
    size_t limit = h->policy.remembered_limit;
    if (unlikely(++h->remembered.count >= limit)) {
        /* The next allocation scavenges. Stores can continue without one, so the set is bounded. */
        cay_current_.limit = NULL;
        h->policy.since_pace = max_u64(h->policy.since_pace, BLOCK_BYTES);
        if (h->remembered.count > 2 * limit) return false;
    }
    return worklist_push(&h->remembered.slots, &h->segments, slot);
}

static bool is_slot_alive(const heap *h, const void *slot) {
    if (!tag_is(tag_at(slot), h->cycle.condemned)) return true;
    const block *large = block_at(slot)->large;
    const void *word = large ? large->base : slot;
    return bitmap_test(side_table_of(word)->mark, word_in_side_table(word));
}

void remembered_set_drop_dead(heap *h) {
    for (worklist_segment **link = &h->remembered.slots, *segment; (segment = *link);) {
        size_t kept_count = 0;
        for (size_t i = 0; i < segment->count; i++)
            if (is_slot_alive(h, segment->items[i]))
                segment->items[kept_count++] = segment->items[i];
        h->remembered.count -= segment->count - kept_count;
        segment->count = kept_count;
        if (kept_count) {
            link = &segment->next;
        } else {
            *link = segment->next;
            segment_cache_release(&h->segments, segment);
        }
    }
}
