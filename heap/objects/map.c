/* Lookup, insertion, removal and iteration of maps. Reading a map writes no memory. */
#include "base/hash.h"
#include "base/os.h"
#include "heap/allocate.h"
#include "heap/gc/barrier.h"
#include "heap/objects/clone.h"
#include "heap/objects/map_table.h"
#include "heap/type.h"
#include <string.h>

enum { PREFETCH_BATCH = 32, PREFETCHED_VALUE_BYTES = 48, POSITION_OFFSET_BITS = 33 };

/* A key to look for: a string with these bytes if `bytes` is set, else `value`. */
typedef struct probe {
    const void *value, *bytes;
    size_t length;
    uint32_t hash;
} probe;

static uint64_t seed;

[[gnu::constructor(101)]] static void init_seed(void) { seed = hash_word(os_seed(), 0); }

static uint32_t to_stored_hash(uint64_t hash) {
    return (uint32_t)hash > HASH_TOMBSTONE ? (uint32_t)hash : HASH_TOMBSTONE + 1;
}

[[gnu::always_inline]] static inline probe probe_bytes(const void *bytes, size_t length) {
    return (probe){nullptr, bytes ? bytes : "", length,
                   to_stored_hash(hash_bytes(bytes, length, seed))};
}

static inline probe probe_word(const void *key, uint64_t word) {
    return (probe){.value = key, .hash = to_stored_hash(hash_word(word, seed))};
}

/* An object that has no identity hash yet is in no map, so any probe serves for it. */
static inline probe probe_identity(const void *key, uint32_t salt) {
    return probe_word(key,
                      (uint64_t)hash_rotate(header_hash(cay_header_(key)), HASH_VALUES - salt));
}

static inline bool is_string(const void *key) {
    return is_object(key) && cay_shape_(key) == CAY_SHAPE_STRING_;
}

static inline bool is_identity_key(const void *key) {
    return is_object(key) && !is_string(key) && !is_boxed_double(key);
}

/* For a key that is not a string. */
static inline probe probe_value(const cay_map *map, const void *key) {
    if (!is_object(key)) return probe_word(key, (uintptr_t)key);
    if (unlikely(is_boxed_double(key))) return probe_word(key, *(const cay_word_ *)key);
    return probe_identity(key, is_frozen_pointer(key) ? map->frozen_salt : map->salt);
}

[[gnu::always_inline]] static inline probe probe_key(const cay_map *map, const void *key) {
    return is_string(key) ? probe_bytes(key, header_length(cay_header_(key)))
                          : probe_value(map, key);
}

/* Most keys are short, and a call to memcmp would cost more than their comparison. */
static inline bool are_bytes_equal(const unsigned char *a, const unsigned char *b, size_t length) {
    if (length > 16) return !memcmp(a, b, length);
    if (length >= 8)
        return !((hash_load(a, 8) ^ hash_load(b, 8)) |
                 (hash_load(a + length - 8, 8) ^ hash_load(b + length - 8, 8)));
    if (length >= 4)
        return !((hash_load(a, 4) ^ hash_load(b, 4)) |
                 (hash_load(a + length - 4, 4) ^ hash_load(b + length - 4, 4)));
    return !length ||
           (a[0] == b[0] && a[length / 2] == b[length / 2] && a[length - 1] == b[length - 1]);
}

[[gnu::always_inline]] static inline bool matches(const probe *target, const void *key) {
    if (target->bytes)
        return is_string(key) && header_length(cay_header_(key)) == target->length &&
               are_bytes_equal(key, target->bytes, target->length);
    if (key == target->value) return true;
    return target->value && is_boxed_double(target->value) && is_boxed_double(key) &&
           !memcmp(key, target->value, sizeof(double));
}

/* The slot that holds the key, or else the empty one that ends its probe sequence. */
[[gnu::always_inline]] static inline size_t find_slot(const map_entry *table, size_t capacity,
                                                      const probe *target, bool *found) {
    const uint32_t *hashes = table_get_index(table, capacity)->hashes;
    size_t slot = target->hash & (capacity - 1);
    __builtin_prefetch(&table[slot]);
    for (; hashes[slot] != HASH_EMPTY; slot = (slot + 1) & (capacity - 1))
        if (hashes[slot] == target->hash && matches(target, table[slot].key)) break;
    *found = hashes[slot] != HASH_EMPTY;
    return slot;
}

[[gnu::always_inline]] static inline map_entry *find_entry(const cay_map *map, probe target) {
    if (!map->count) return nullptr;
    map_entry *table = map_get_table(map, target.hash);
    bool found;
    size_t slot = find_slot(table, map->capacity, &target, &found);
    return found ? &table[slot] : nullptr;
}

[[gnu::noinline]] static const map_entry *find_under_other_salt(const cay_map *map,
                                                                const void *key) {
    return is_identity_key(key) ? find_entry(map, probe_identity(key, map->salt)) : nullptr;
}

[[gnu::always_inline]] static inline const map_entry *find_key(const cay_map *map,
                                                               const void *key) {
    if (is_string(key)) return find_entry(map, probe_bytes(key, header_length(cay_header_(key))));
    const map_entry *entry = find_entry(map, probe_value(map, key));
    if (entry || likely(!(map->key_kinds & KEYS_UNDER_BOTH_SALTS))) return entry;
    return find_under_other_salt(map, key);
}

cay_map *cay_map_new(void) { return allocate_builtin(cay_map_cay_header_(), sizeof(cay_map), 1); }

/* The first key of each kind adopts the other kind's salt, so the two rarely differ. */
static void prepare_identity_key(cay_map *map, const void *key) {
    (void)object_hash(key);
    unsigned kind = is_frozen_pointer(key) ? KEYS_FROZEN : KEYS_MUTABLE;
    if (map->key_kinds & kind) return;
    map->key_kinds |= kind;
    if (kind == KEYS_FROZEN)
        map->frozen_salt = map->salt;
    else
        map->salt = map->frozen_salt;
}

void cay_map_set(cay_map *map, void *key, void *value) {
    EXPECT_MUTABLE(cay_map, map);
    if (unlikely(!key)) heap_raise(CAY_INVALID, "cay_map_set: `key` is NULL, which is not a key");
    if (is_identity_key(key)) prepare_identity_key(map, key);
    probe target = probe_key(map, key);
    for (;; map_grow(map, target.hash)) {
        map_entry *table = map_get_table(map, target.hash);
        if (unlikely(!table)) continue;
        bool found;
        size_t slot = find_slot(table, map->capacity, &target, &found);
        table_index *index = table_get_index(table, map->capacity);
        if (!found) {
            if (unlikely(index->used_count >= map->capacity * 3 / 4)) continue;
            store_reference(&table[slot].key, key);
            index->hashes[slot] = target.hash;
            index->used_count++;
            index->count++;
            index->ranked_count = 0;
            map->count++;
        }
        map->version++;
        store_reference(&table[slot].value, value);
        return;
    }
}

bool map_find(const cay_map *map, const void *key, void **value) {
    const map_entry *entry = find_key(map, key);
    if (entry) *value = entry->value;
    return entry;
}

void *cay_map_get(const cay_map *map, const void *key) {
    EXPECT_TYPE(cay_map, map);
    const map_entry *entry = find_key(map, key);
    return entry ? entry->value : nullptr;
}

void *cay_map_get_chars(const cay_map *map, const void *bytes, size_t length) {
    EXPECT_TYPE(cay_map, map);
    const map_entry *entry = find_entry(map, probe_bytes(bytes, length));
    return entry ? entry->value : nullptr;
}

bool cay_map_has(const cay_map *map, const void *key) {
    EXPECT_TYPE(cay_map, map);
    return map_find(map, key, &(void *){nullptr});
}

/* In two passes, so that no load waits for another key's: the slots, then what they refer to. */
static void prefetch_batch(const cay_map *map, const cay_span *keys, size_t count) {
    uint32_t key_hashes[PREFETCH_BATCH];
    size_t mask = map->capacity - 1;
    for (size_t i = 0; i < count; i++) {
        key_hashes[i] = probe_bytes(keys[i].bytes, keys[i].length).hash;
        const map_entry *table = map_get_table(map, key_hashes[i]);
        __builtin_prefetch(&table_get_index(table, map->capacity)->hashes[key_hashes[i] & mask]);
        __builtin_prefetch(&table[key_hashes[i] & mask]);
    }
    for (size_t i = 0; i < count; i++) {
        const map_entry *table = map_get_table(map, key_hashes[i]);
        const uint32_t *hashes = table_get_index(table, map->capacity)->hashes;
        size_t slot = key_hashes[i] & mask;
        while (hashes[slot] != HASH_EMPTY && hashes[slot] != key_hashes[i])
            slot = (slot + 1) & mask;
        if (hashes[slot] == HASH_EMPTY) continue;
        uintptr_t key = (uintptr_t)table[slot].key, value = (uintptr_t)table[slot].value;
        __builtin_prefetch((void *)(key - WORD_BYTES));
        __builtin_prefetch((void *)(key + keys[i].length - 1));
        __builtin_prefetch((void *)(value - WORD_BYTES));
        __builtin_prefetch((void *)(value + PREFETCHED_VALUE_BYTES - 1));
    }
}

void cay_map_prefetch(const cay_map *map, const cay_span *keys, size_t count) {
    EXPECT_TYPE(cay_map, map);
    if (!map->depth) return; /* a single table stays in the CPU cache */
    for (size_t i = 0; i < count; i += PREFETCH_BATCH)
        prefetch_batch(map, keys + i, min_u64(count - i, PREFETCH_BATCH));
}

bool cay_map_remove(cay_map *map, const void *key) {
    EXPECT_MUTABLE(cay_map, map);
    probe target = probe_key(map, key);
    map_entry *entry = find_entry(map, target);
    if (!entry) return false;
    const map_entry *table = map_get_table(map, target.hash);
    table_index *index = table_get_index(table, map->capacity);
    size_t slot = (size_t)(entry - table);
    bool ends_probe = index->hashes[(slot + 1) & (map->capacity - 1)] == HASH_EMPTY;
    index->hashes[slot] = ends_probe ? HASH_EMPTY : HASH_TOMBSTONE;
    index->used_count -= ends_probe;
    index->count--;
    store_reference(&entry->key, nullptr);
    store_reference(&entry->value, nullptr);
    map->version++;
    /* Taking the first entry again and again then sweeps the map in constant time for each, and
     * leaves the remaining hashes evenly spread. */
    map->start_rank = table_get_rank(index, target.hash, slot) + 2;
    if (!--map->count && map->capacity == FULL_CAPACITY)
        cay_map_clear(map);
    else if (index->depth && index->count <= MAX_MERGED_ENTRIES)
        map_shrink(map, target.hash);
    return true;
}

void cay_map_clear(cay_map *map) {
    EXPECT_MUTABLE(cay_map, map);
    storage_discard(&map->storage);
    map->count = map->table_count = map->capacity = map->depth = 0;
    map->version++;
}

/* A position is the even rank at which the iteration began, over the 33-bit distance from there. */
bool cay_map_next(const cay_map *map, uint64_t *position, void **key, void **value) {
    EXPECT_TYPE(cay_map, map);
    uint32_t start = (*position ? (uint32_t)(*position >> 32) : map->start_rank) & ~UINT32_C(1);
    uint64_t offset = *position & bits_mask(0, POSITION_OFFSET_BITS);
    while (map->count && offset <= UINT32_MAX) {
        uint32_t min_rank = start + (uint32_t)offset, rank = min_rank;
        const map_entry *table = map_get_table(map, rank);
        const map_entry *entry = table_find_next(table, map->capacity, &rank);
        if (!entry) rank |= table_get_suffix_mask(table_get_index(table, map->capacity));
        offset += (uint64_t)(rank - min_rank) + 1;
        if (!entry || offset - 1 > UINT32_MAX) continue;
        if (key) *key = entry->key;
        if (value) *value = entry->value;
        *position = (uint64_t)start << 32 | offset;
        return true;
    }
    return false;
}
