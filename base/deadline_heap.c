/* Sifting in a deadline heap. */
#include "base/deadline_heap.h"

#include "base/arithmetic.h"
#include "base/error.h"

enum { ARITY = 4 }; /* an entry's children fill one cache line */

static inline bool is_earlier(const deadline_entry *a, const deadline_entry *b) {
    return likely(a->deadline != b->deadline) ? a->deadline < b->deadline
                                              : a->node->sequence < b->node->sequence;
}

static void store_entry(deadline_entry *entries, deadline_entry entry, size_t index) {
    entries[index] = entry;
    entry.node->position = index + 1;
}

/* Puts `entry` where it belongs, starting from a hole at `index`. */
static void sift(deadline_heap *self, deadline_entry entry, size_t index) {
    deadline_entry *entries = self->entries;
    for (size_t parent; index && is_earlier(&entry, &entries[parent = (index - 1) / ARITY]);
         index = parent)
        store_entry(entries, entries[parent], index);
    for (size_t first; (first = ARITY * index + 1) < self->count;) {
        size_t earliest = first;
        for (size_t child = first + 1; child < min_u64(first + ARITY, self->count); child++)
            earliest = is_earlier(&entries[child], &entries[earliest]) ? child : earliest;
        if (!is_earlier(&entries[earliest], &entry)) break;
        store_entry(entries, entries[earliest], index);
        index = earliest;
    }
    store_entry(entries, entry, index);
}

void deadline_heap_set(deadline_heap *self, deadline_node *node, uint64_t deadline) {
    if (node->position) {
        deadline_entry last = self->entries[--self->count];
        if (last.node != node) sift(self, last, node->position - 1);
        node->position = 0;
    }
    if (deadline == CAY_FOREVER) return;
    node->sequence = self->next_sequence++;
    sift(self, (deadline_entry){deadline, node}, self->count++);
}
