/* The areas that one heap refers to, and how its old-generation cycle releases them.
 *
 * A heap holds an area from the time it freezes, receives or looks up a pointer into it. Marking
 * stamps the entry of each area that it meets with the cycle's epoch, as does acquiring, and the
 * clearing phase releases the rest. The scavenger and the inline write barrier do nothing. */
#ifndef HEAP_FROZEN_REFERENCES_H
#define HEAP_FROZEN_REFERENCES_H

#include "base/list.h"
#include "heap/frozen/area.h"
#include "heap/frozen/frozen.h"

typedef struct area_entry {
    size_t key; /* area_get_key, or 0 if the entry is empty; other threads read it */
    frozen_area *area;
    /* Weighted reference counting: the heap owns this many of the area's references, at least 1,
     * so that sending and receiving rarely write to the shared count. */
    uint64_t weight : 63;
    uint64_t retained : 1; /* by cay_retain; kept until the area's retain_count is 0 */
    uint32_t pin_count;
    uint32_t epoch; /* markers write it */
} area_entry;

/* Open addressing, at most three quarters full. */
typedef struct area_table {
    size_t mask;
    area_entry entries[];
} area_table;

struct frozen_references {
    area_table *table; /* replaced under the holders' lock */
    /* From the initial mark to the end of clearing: `table` as it was then. GC workers stamp this
     * one, so the owner may grow `table` meanwhile. */
    area_table *marking_table;
    uint32_t epoch;
    uint32_t check_count; /* calls of frozen_is_cycle_due */
    size_t count, retained_count, sweep_index;
    size_t held_bytes;
    size_t new_bytes, new_count; /* acquired since the initial mark */
    uint64_t marked_at;          /* the last initial mark, or when the first area was acquired */
    bool cycle_due;
    bool has_released; /* a retain has ended since the initial mark; other threads set it too */

    list_node link; /* among the holders, under their lock */
    heap *heap;     /* read by other threads only while retained_count is not 0 */
    void *owner;    /* the heap's, also while detached */
};

/* The entry of the area that contains `pointer`, or nullptr. `references` may be null. */
area_entry *frozen_find_entry(const frozen_references *references, const void *pointer);

static inline void frozen_stamp(const frozen_references *references, area_entry *entry) {
    store_relaxed(&entry->epoch, references->epoch);
}

/* During clearing: releases some unmarked areas. Returns false once all have been. */
bool frozen_sweep_step(heap *);

/* Releases every area of an ending heap. GC workers may still be marking, so frozen_free_tables
 * follows once they have finished. */
void frozen_release_all(frozen_references *);
void frozen_free_tables(frozen_references *);

/* Visits the references of every heap and packed isolate. Any thread; no table is freed meanwhile.
 */
void frozen_visit_holders(void (*visit)(frozen_references *, void *context), void *context);

/* pacing.c: when holding areas makes a cycle due. */

bool frozen_is_cycle_due(heap *);

/* For an idle heap whose last callback ran at `active_at`: that time, or CAY_FOREVER. */
uint64_t frozen_get_cycle_time(const heap *, uint64_t active_at);

/* Before a freeze, which takes about as long as marking what it copies. */
void frozen_collect_if_overdue(heap *);

/* retain.c: contexts and cay_retain, for frozen pointers. */

void frozen_pin(heap *, const void *context);
void frozen_unpin(heap *, const void *context);
[[nodiscard]] cay_status frozen_retain(heap *, const void *pointer);

/* `h` is the calling thread's heap, or null. */
void frozen_release_retained(heap *h, const void *pointer);

/* Returns whether the entry was marked `retained` and the area has no retains left. */
bool frozen_clear_retained(frozen_references *, area_entry *);

#endif
