/* Grows, shrinks and clones the storage of maps.
 *
 * Any allocation can run the soft-limit callback, which may change the map. So each step allocates
 * first, and is abandoned if the map's version has changed. */
#include "heap/allocate.h"
#include "heap/gc/barrier.h"
#include "heap/objects/clone.h"
#include "heap/objects/map_table.h"
#include "heap/type.h"
#include <string.h>

enum {
    MIN_CAPACITY = 4,
    RESERVED_ENTRIES_PER_TABLE = 160,      /* few tables then reach the 192 at which one splits */
    REUSED_DIRECTORY_DEPTH = SLOT_BITS + 1 /* a full-sized table has this many reference slots */
};

static table_index *get_full_index(const map_entry *table) {
    return table_get_index(table, FULL_CAPACITY);
}

static map_entry *allocate_table(size_t capacity, unsigned depth) {
    size_t bytes = capacity * (sizeof(map_entry) + sizeof(uint32_t)) + sizeof(table_index) +
                   (capacity == FULL_CAPACITY ? sizeof(saved_ranks) : 0);
    map_entry *table =
        allocate_builtin(type_identity(CAY_SHAPE_RECORD_, TYPE_MAP_TABLE), bytes, 2 * capacity);
    table_get_index(table, capacity)->depth = (uint8_t)depth;
    return table;
}

/* Returns the slot for a new entry. */
static size_t insert_hash(table_index *index, size_t capacity, uint32_t hash) {
    size_t slot = hash & (capacity - 1);
    while (index->hashes[slot] != HASH_EMPTY) slot = (slot + 1) & (capacity - 1);
    index->hashes[slot] = hash;
    index->used_count++;
    index->count++;
    return slot;
}

/* A new table with the entries of `source` whose hash, masked by `mask`, is `bits`. It is filled
 * before anything else is allocated, so it needs no write barrier. */
static map_entry *copy_table(const map_entry *source, size_t source_capacity, size_t capacity,
                             unsigned depth, uint32_t mask, uint32_t bits) {
    map_entry *table = allocate_table(capacity, depth);
    for (size_t i = 0; i < source_capacity; i++) {
        uint32_t hash = table_get_index(source, source_capacity)->hashes[i];
        if (hash > HASH_TOMBSTONE && (hash & mask) == bits)
            table[insert_hash(table_get_index(table, capacity), capacity, hash)] = source[i];
    }
    return table;
}

/* Stores a full-sized table in all of its directory slots, one of which `hash` selects. */
static void link_table(cay_map *map, map_entry *table, uint32_t hash) {
    size_t span = (size_t)1 << (map->depth - get_full_index(table)->depth);
    void **slots = object_slots(map->storage) + ((size_t)hash >> (32 - map->depth) & ~(span - 1));
    for (size_t i = 0; i < span; i++)
        if (slots[i] != table) store_reference(&slots[i], table);
}

static void replace_storage(cay_map *map, void *storage, size_t capacity, unsigned depth) {
    storage_discard(&map->storage);
    store_reference(&map->storage, storage);
    map->capacity = (uint16_t)capacity;
    map->depth = (uint8_t)depth;
    map->table_count = UINT32_C(1) << depth;
    map->version++;
}

static void double_directory(cay_map *map) {
    if (map->depth == MAX_DEPTH)
        heap_raise(CAY_NO_MEMORY, "cay_map_set: the map has too many keys with one hash prefix");
    uint32_t version = map->version;
    cay_array *directory = cay_array_new((size_t)2 << map->depth);
    if (map->version != version) return;
    void *const *tables = map->depth ? object_slots(map->storage) : &map->storage;
    for (size_t i = 0, length = (size_t)2 << map->depth; i < length; i++)
        store_unwatched(&object_slots(directory)[i], tables[i / 2]);
    if (map->depth) storage_discard(&map->storage);
    store_reference(&map->storage, directory);
    map->depth++;
}

static void split_table(cay_map *map, const map_entry *table, unsigned depth, uint32_t hash) {
    uint32_t version = map->version, bit = UINT32_C(1) << (31 - depth);
    map_entry *low = copy_table(table, FULL_CAPACITY, FULL_CAPACITY, depth + 1, bit, 0);
    map_entry *high = copy_table(table, FULL_CAPACITY, FULL_CAPACITY, depth + 1, bit, bit);
    if (map->version != version) return;
    link_table(map, low, hash & ~bit);
    link_table(map, high, hash | bit);
    map->table_count++;
}

/* A table that is mostly tombstones is rebuilt at the same size. */
void map_grow(cay_map *map, uint32_t hash) {
    const map_entry *table = map_get_table(map, hash);
    uint32_t version = map->version;
    size_t capacity = map->capacity;
    const table_index *index = table ? table_get_index(table, capacity) : &(table_index){};
    bool is_crowded = index->count >= capacity / 2;
    if (is_crowded && capacity == FULL_CAPACITY) {
        if (index->depth == map->depth)
            double_directory(map);
        else
            split_table(map, table, index->depth, hash);
        return;
    }
    size_t new_capacity = is_crowded ? max_u64(2 * capacity, MIN_CAPACITY) : capacity;
    map_entry *rebuilt = copy_table(table, capacity, new_capacity, index->depth, 0, 0);
    if (map->version != version) return;
    if (map->depth)
        link_table(map, rebuilt, hash);
    else
        replace_storage(map, rebuilt, new_capacity, 0);
}

void cay_map_reserve(cay_map *map, size_t count) {
    EXPECT_MUTABLE(cay_map, map);
    if (map->count || !count) return;
    uint32_t version = map->version;
    size_t capacity = MIN_CAPACITY;
    while (capacity < FULL_CAPACITY && capacity * 3 / 4 < count) capacity *= 2;
    unsigned depth = 0;
    if (count > FULL_CAPACITY * 3 / 4)
        while (depth < MAX_DEPTH && count >> depth > RESERVED_ENTRIES_PER_TABLE) depth++;
    void *storage = depth ? (void *)cay_array_new((size_t)1 << depth) : allocate_table(capacity, 0);
    for (size_t i = 0; depth && i < cay_length(storage); i++)
        cay_array_set(storage, i, allocate_table(capacity, depth));
    if (map->version == version) replace_storage(map, storage, capacity, depth);
}

typedef struct ranked_entry {
    map_entry entry;
    uint32_t hash, rank;
} ranked_entry;

/* Moves the entries of the table that `hash` selects to `entries`, in rank order. */
static ranked_entry *extract_entries(cay_map *map, uint32_t hash, ranked_entry *entries) {
    map_entry *table = map_get_table(map, hash);
    const table_index *index = get_full_index(table);
    uint32_t rank = hash & ~table_get_suffix_mask(index);
    for (size_t i = 0; i < index->count; i++) {
        const map_entry *entry = table_find_next(table, FULL_CAPACITY, &rank);
        *entries++ = (ranked_entry){*entry, index->hashes[entry - table], rank++};
        store_reference(&entry->key, nullptr);
        store_reference(&entry->value, nullptr);
    }
    return entries;
}

/* `bit` is the hash bit in which the table that `hash` selects differs from its sibling. */
static void merge_tables(cay_map *map, uint32_t hash, uint32_t bit) {
    ranked_entry entries[MAX_MERGED_ENTRIES];
    const ranked_entry *end =
        extract_entries(map, hash | bit, extract_entries(map, hash & ~bit, entries));
    map_entry *table = map_get_table(map, hash);
    table_index *index = get_full_index(table);
    saved_ranks *saved = table_get_saved_ranks(index);
    memset(index->hashes, 0, FULL_CAPACITY * sizeof *index->hashes);
    index->depth--;
    index->used_count = index->count = index->ranked_count = 0;
    for (const ranked_entry *moved = entries; moved < end; moved++) {
        size_t slot = insert_hash(index, FULL_CAPACITY, moved->hash);
        store_reference(&table[slot].key, moved->entry.key);
        store_reference(&table[slot].value, moved->entry.value);
        saved->ranks[index->ranked_count] = moved->rank;
        saved->slots[index->ranked_count++] = (uint8_t)slot;
    }
    map->table_count--;
    if (index->depth)
        link_table(map, table, hash);
    else
        replace_storage(map, table, FULL_CAPACITY, 0);
}

/* Removal must not allocate, so the table that a merge has emptied becomes the smaller directory.
 */
static void shrink_directory(cay_map *map, map_entry *unused_table) {
    constexpr unsigned depth = REUSED_DIRECTORY_DEPTH;
    if (map->depth <= depth || map->table_count > 1 << depth) return;
    for (uint32_t i = 0; i < 1 << depth; i++)
        if (get_full_index(map_get_table(map, i << (32 - depth)))->depth > depth) return;
    for (uint32_t i = 0; i < 1 << depth; i++)
        store_reference(&object_slots(unused_table)[i], map_get_table(map, i << (32 - depth)));
    storage_discard(&map->storage);
    store_reference(&map->storage, unused_table);
    map->depth = depth;
}

void map_shrink(cay_map *map, uint32_t hash) {
    for (const table_index *index = get_full_index(map_get_table(map, hash)); index->depth;) {
        uint32_t bit = UINT32_C(1) << (32 - index->depth);
        map_entry *sibling = map_get_table(map, hash ^ bit);
        if (get_full_index(sibling)->depth != index->depth ||
            index->count + get_full_index(sibling)->count > MAX_MERGED_ENTRIES)
            return;
        merge_tables(map, hash, bit);
        shrink_directory(map, sibling);
    }
}

/* For a frozen map, which cannot change meanwhile. */
static cay_map *rehash_map(const cay_map *map) {
    cay_map *copy = cay_map_new();
    cay_map_reserve(copy, map->count);
    void *key, *value;
    for (uint64_t position = 0; cay_map_next(map, &position, &key, &value);)
        cay_map_set(copy, key, value);
    return copy;
}

cay_map *map_clone(const cay_map *map) {
    if (map->key_kinds & KEYS_UNDER_BOTH_SALTS) return rehash_map(map);
    for (;;) {
        cay_map *copy = record_copy(map);
        if (!copy->storage) return copy;
        store_reference(&copy->storage, cay_clone(copy->storage));
        const void *original = nullptr;
        void *table = nullptr;
        for (size_t i = 0; copy->depth && i < (size_t)1 << copy->depth; i++) {
            void **slot = &object_slots(copy->storage)[i];
            if (map->version != copy->version) break;
            if (*slot != original) table = record_copy(original = *slot);
            store_reference(slot, table);
        }
        if (map->version == copy->version) return copy;
    }
}
