/* The parts of a packed heap that few heaps have: resources, frozen areas, isolate-local slots,
 * callbacks and collection counters. */
#ifndef HEAP_PACK_EXTRAS_H
#define HEAP_PACK_EXTRAS_H

#include "heap/pack/pack.h"
#include "heap/state.h"

/* They own nothing but `stats` while the heap is unpacked. */
typedef struct packed_extras {
    list_node handles; /* oldest first */
    struct frozen_references *frozen;
    root_range locals;
    soft_limit soft_limit;
    cay_pause_observer *pause_observer;
    void *pause_context;
    cay_heap_stats *stats; /* NULL until its first collection */
} packed_extras;

static inline bool heap_has_counters(const heap *h) {
    return h->stats.young_collections | h->stats.old_collections | h->stats.pauses;
}

static inline bool heap_has_extras(const heap *h) {
    return !list_is_empty(&h->finalizers.handles) || h->frozen || h->roots.locals.slots ||
           h->soft_limit.evict || h->soft_limit.context || h->report.pause_observer ||
           heap_has_counters(h);
}

/* Allocates what extras_save will need. */
[[nodiscard]] bool extras_reserve(const heap *, packed_heap *);

/* After the evacuation. The handles of dead resources stay in the heap. */
void extras_save(heap *, packed_extras *);

/* The objects have moved by `offset` since they were packed. */
void extras_restore(heap *, packed_extras *, ptrdiff_t offset);

/* Releases what is in them, and frees them. */
void extras_free(packed_extras *);

#endif
