/* Weak references and weak-map entries as the collectors see them.
 *
 * A scavenge clears weak references, but treats entries as strong. Marking follows an entry's value
 * only once its key is marked; it leaves the others to GC_EPHEMERONS, where the owner marks alone.
 * There each waits at its key's block and is woken when the key is marked, so a chain costs linear
 * time. */
#ifndef HEAP_GC_EPHEMERON_H
#define HEAP_GC_EPHEMERON_H

#include "heap/memory/tag.h"

struct cay_weak {
    void *target;
    cay_weak *next_discovered; /* not a reference: NULL outside a scavenge */
};

typedef struct weak_entry {
    void *key, *value; /* both NULL once the key has died */
    struct weak_entry *next;
    cay_weak_map *map;
    /* Not references: */
    struct weak_entry *waiting[2];
    uint32_t hash;
    uint32_t waiting_in_cycle;
} weak_entry;

struct cay_weak_map {
    cay_list *buckets;
    size_t count;
    size_t next_swept_bucket;
};

/* Marks the entry's value if its key is marked, or else makes it wait for the key. */
void weak_entry_resolve(heap *, weak_entry *);

/* Marks the values of the entries that wait for this object. */
void weak_key_marked(heap *, const void *key);

/* For a block flagged BLOCK_HAS_WEAK. */
void weak_resolve_block(heap *, block *);
void weak_clear_block(heap *, block *);

/* After marking, until the sweep: whether nothing strong leads to the object. */
bool weak_is_dead(const heap *, const void *object);

#endif
