/* Chained buckets that grow and shrink by linear hashing, one bucket at a time. The collector only
 * empties an entry whose key has died; the entry is unlinked here, a few buckets with each
 * addition. */
#include "base/hash.h"
#include "heap/allocate.h"
#include "heap/gc/barrier.h"
#include "heap/gc/ephemeron.h"
#include "heap/type.h"

/* The power of two at or below the number of buckets. */
static size_t get_round_size(const cay_weak_map *map) {
    return (size_t)1 << (63 - __builtin_clzll(cay_length(map->buckets)));
}

static size_t get_bucket(const cay_weak_map *map, uint32_t hash) {
    size_t size = get_round_size(map), bucket = hash & (2 * size - 1);
    return bucket < cay_length(map->buckets) ? bucket : bucket - size;
}

static uint32_t hash_key(const void *key, const char *call) {
    if (!is_object(key) || is_boxed_double(key))
        heap_raise(CAY_INVALID, "%s: %s is not a key", call, type_name_of(key));
    return (uint32_t)hash_word(object_hash(key), 0); /* identity hashes are consecutive */
}

static weak_entry *find_entry(const cay_weak_map *map, const void *key, uint32_t hash) {
    weak_entry *entry = cay_list_get(map->buckets, get_bucket(map, hash));
    while (entry && entry->key != key) entry = entry->next;
    return entry;
}

static void link_entry(cay_weak_map *map, weak_entry *entry) {
    size_t bucket = get_bucket(map, entry->hash);
    store_reference(&entry->next, cay_list_get(map->buckets, bucket));
    cay_list_set(map->buckets, bucket, entry);
}

/* Drops the bucket's empty entries, and moves those that now belong in another. */
static void rehash_bucket(cay_weak_map *map, size_t bucket) {
    weak_entry *entry = cay_list_get(map->buckets, bucket);
    if (!entry || (!entry->next && entry->key && get_bucket(map, entry->hash) == bucket)) return;
    cay_list_set(map->buckets, bucket, NULL);
    for (weak_entry *next; entry; entry = next) {
        next = entry->next;
        if (entry->key) link_entry(map, entry);
    }
}

static void add_bucket(cay_weak_map *map) {
    cay_list_push(map->buckets, NULL);
    size_t added = cay_length(map->buckets) - 1;
    rehash_bucket(map, added - ((size_t)1 << (63 - __builtin_clzll(added))));
}

/* A few buckets with each update, so that a map whose keys have died shrinks too. */
static void remove_sparse_buckets(cay_weak_map *map) {
    for (int i = 0; i < 8 && cay_length(map->buckets) > 4 * map->count + 1; i++) {
        for (weak_entry *entry = cay_list_pop(map->buckets), *next; entry; entry = next) {
            next = entry->next;
            if (entry->key) link_entry(map, entry);
        }
    }
}

cay_weak_map *cay_weak_map_new(void) {
    cay_list *buckets = cay_list_new();
    cay_list_push(buckets, NULL);
    cay_weak_map *map = allocate_builtin(cay_weak_map_cay_header_(), sizeof *map, 1);
    map->buckets = buckets;
    return map;
}

void cay_weak_map_set(cay_weak_map *map, void *key, void *value) {
    EXPECT_TYPE(cay_weak_map, map);
    uint32_t hash = hash_key(key, "cay_weak_map_set");
    weak_entry *entry = find_entry(map, key, hash);
    if (!entry) {
        if (map->count >= cay_length(map->buckets)) add_bucket(map);
        weak_entry *new_entry = allocate_builtin(type_identity(CAY_SHAPE_SPECIAL_, TYPE_WEAK_ENTRY),
                                                 sizeof *new_entry, 4);
        entry = find_entry(map, key, hash); /* the soft-limit callback may have added it */
        if (!entry) {
            entry = new_entry;
            *entry = (weak_entry){.key = key, .map = map, .hash = hash};
            link_entry(map, entry);
            map->count++;
            rehash_bucket(map, map->next_swept_bucket++ % cay_length(map->buckets));
        }
    }
    store_reference(&entry->value, value);
    remove_sparse_buckets(map);
}

void *cay_weak_map_get(const cay_weak_map *map, const void *key) {
    EXPECT_TYPE(cay_weak_map, map);
    const weak_entry *entry = find_entry(map, key, hash_key(key, "cay_weak_map_get"));
    return entry ? entry->value : NULL;
}

bool cay_weak_map_remove(cay_weak_map *map, const void *key) {
    EXPECT_TYPE(cay_weak_map, map);
    uint32_t hash = hash_key(key, "cay_weak_map_remove");
    weak_entry *entry = find_entry(map, key, hash);
    if (!entry) return false;
    store_reference(&entry->key, NULL);
    store_reference(&entry->value, NULL);
    map->count--;
    rehash_bucket(map, get_bucket(map, hash));
    remove_sparse_buckets(map);
    return true;
}
