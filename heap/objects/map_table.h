/* The storage of a map: extendible hashing over linearly probed tables. Private to the map.
 *
 * A table is a small object: `capacity` entries, then a table_index. A small map is one table,
 * which doubles. A full-sized table splits in two instead, under a directory that is indexed by the
 * top `depth` bits of the hash, and sparse sibling tables merge again.
 *
 * Iteration follows the entries' ranks. A rank is the table's hash prefix followed by the slot
 * number, so it leads to its table as a hash does. A merge moves entries, so the merged table
 * records their earlier ranks until the next insertion: removal then never changes a rank, and an
 * iteration survives it without the map knowing of the iteration. */
#ifndef HEAP_OBJECTS_MAP_TABLE_H
#define HEAP_OBJECTS_MAP_TABLE_H

#include "heap/objects/map.h"

enum {
    SLOT_BITS = 8,
    FULL_CAPACITY = 1 << SLOT_BITS,
    MAX_DEPTH = 32 - SLOT_BITS,
    MAX_MERGED_ENTRIES = FULL_CAPACITY / 4,
    HASH_EMPTY = 0,
    HASH_TOMBSTONE = 1
};

typedef struct map_entry {
    void *key, *value;
} map_entry;

typedef struct table_index {
    uint16_t used_count; /* entries and tombstones */
    uint16_t count;
    uint8_t depth;        /* the top bits that all its hashes share */
    uint8_t ranked_count; /* in its saved_ranks */
    uint32_t hashes[];
} table_index;

/* Follows the hashes of a full-sized table. Sorted by rank. */
typedef struct saved_ranks {
    uint32_t ranks[MAX_MERGED_ENTRIES];
    uint8_t slots[MAX_MERGED_ENTRIES];
} saved_ranks;

static inline table_index *table_get_index(const map_entry *table, size_t capacity) {
    return (table_index *)(void *)(table + capacity);
}

static inline saved_ranks *table_get_saved_ranks(const table_index *index) {
    return (saved_ranks *)(void *)&index->hashes[FULL_CAPACITY];
}

/* `hash` may also be a rank. */
static inline map_entry *map_get_table(const cay_map *map, uint32_t hash) {
    return map->depth ? object_slots(map->storage)[hash >> (32 - map->depth)] : map->storage;
}

/* The bits of a hash or rank that vary within a table. */
static inline uint32_t table_get_suffix_mask(const table_index *index) {
    return UINT32_MAX >> index->depth;
}

/* The rank of the entry in `slot` of the table to which `hash` leads. */
static inline uint32_t table_get_rank(const table_index *index, uint32_t hash, size_t slot) {
    for (size_t i = 0; i < index->ranked_count; i++)
        if (table_get_saved_ranks(index)->slots[i] == slot)
            return table_get_saved_ranks(index)->ranks[i];
    return (hash & ~table_get_suffix_mask(index)) | (uint32_t)slot << (MAX_DEPTH - index->depth);
}

/* Finds the table's entry of lowest rank at or above `*rank`, and sets `*rank` to its rank. */
static inline const map_entry *table_find_next(const map_entry *table, size_t capacity,
                                               uint32_t *rank) {
    const table_index *index = table_get_index(table, capacity);
    if (__builtin_expect(index->ranked_count, 0)) {
        const saved_ranks *saved = table_get_saved_ranks(index);
        size_t i = 0;
        for (size_t step = MAX_MERGED_ENTRIES / 2; step; step /= 2)
            if (i + step <= index->ranked_count && saved->ranks[i + step - 1] < *rank) i += step;
        for (; i < index->ranked_count; i++) {
            if (saved->ranks[i] < *rank || !table[saved->slots[i]].key) continue;
            *rank = saved->ranks[i];
            return &table[saved->slots[i]];
        }
        return nullptr;
    }
    unsigned shift = MAX_DEPTH - index->depth;
    uint32_t suffix = *rank & table_get_suffix_mask(index);
    size_t slot = ((size_t)suffix + ((size_t)1 << shift) - 1) >> shift;
    for (; index->count && slot < capacity; slot++) {
        if (!table[slot].key) continue;
        *rank += ((uint32_t)slot << shift) - suffix;
        return &table[slot];
    }
    return nullptr;
}

/* map_resize.c */

/* One step toward a free slot for `hash`. It allocates, so the map may change meanwhile. */
void map_grow(cay_map *, uint32_t hash);

/* Merges the table to which `hash` leads while it and its sibling are sparse. It never allocates.
 */
void map_shrink(cay_map *, uint32_t hash);

#endif
