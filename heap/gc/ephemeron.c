/* Resolves weak-map entries and clears weak references during a cycle. */
#include "heap/gc/ephemeron.h"

#include "heap/gc/mark.h"
#include "heap/state.h"

/* An object that is not yet committed has neither bit. */
bool weak_is_dead(const heap *h, const void *object) {
    return is_object(object) && !mark_survives(h->cycle.condemned, object) &&
           bitmap_test(side_table_of(inside(object))->live, word_in_side_table(inside(object)));
}

/* The entries that wait at a block form a digital tree on their keys' positions in it, so it needs
 * no memory and is at most 12 deep. Below that depth all have one key, and form a list. */
static weak_entry **follow_branch(weak_entry *entry, size_t *path) {
    size_t bit = *path & 1;
    *path >>= 1;
    return &entry->waiting[bit];
}

void weak_entry_resolve(heap *h, weak_entry *entry) {
    if (!entry->key || entry->waiting_in_cycle == h->cycle.number) return;
    if (mark_survives(h->cycle.condemned, entry->key)) {
        if (is_object(entry->value)) mark_push(&h->cycle.marker, entry->value);
        return;
    }
    entry->waiting_in_cycle = h->cycle.number;
    weak_entry **link = &block_of(entry->key)->waiting;
    size_t path = word_in_block(inside(entry->key));
    for (size_t position_count = 1; *link && position_count < BLOCK_WORDS; position_count *= 2)
        link = follow_branch(*link, &path);
    entry->waiting[0] = *link;
    entry->waiting[1] = NULL;
    *link = entry;
}

void weak_key_marked(heap *h, const void *key) {
    size_t path = word_in_block(inside(key));
    for (weak_entry *entry = block_of(key)->waiting; entry; entry = *follow_branch(entry, &path))
        if (entry->key == key && is_object(entry->value)) mark_push(&h->cycle.marker, entry->value);
}

void weak_resolve_block(heap *h, block *b) {
    for (walk w = walk_begin(b, block_marks(b)); walk_next(&w);)
        if (header_type(w.header) == TYPE_WEAK_ENTRY) weak_entry_resolve(h, w.object);
}

void weak_clear_block(heap *h, block *b) {
    for (walk w = walk_begin(b, block_marks(b)); walk_next(&w);) {
        if (header_type(w.header) == TYPE_WEAK) {
            cay_weak *weak = w.object;
            if (weak_is_dead(h, weak->target)) weak->target = NULL;
        } else if (header_type(w.header) == TYPE_WEAK_ENTRY) {
            weak_entry *entry = w.object;
            if (!weak_is_dead(h, entry->key)) continue;
            entry->key = entry->value = NULL;
            entry->map->count--;
        }
    }
}
