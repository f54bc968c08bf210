/* The map object, for the code that copies it. Its tables are described in map_table.h. */
#ifndef HEAP_OBJECTS_MAP_H
#define HEAP_OBJECTS_MAP_H

#include "heap/object.h"

/* The kinds of key that hash by identity. */
enum {
    KEYS_MUTABLE = 1,
    KEYS_FROZEN = 2,
    KEYS_UNDER_BOTH_SALTS = 4 /* only in a frozen map: a frozen key may be hashed under `salt` */
};

/* Copying rotates identity hashes, and the salts undo that, so a copy needs no rehash. There are
 * two because a message passes frozen keys unchanged. */
struct cay_map {
    void *storage; /* NULL, the one table, or the directory if `depth` is not 0 */
    size_t count;
    uint32_t salt, frozen_salt;
    uint32_t version;    /* changes with the entries */
    uint32_t start_rank; /* where an iteration begins */
    uint32_t table_count;
    uint16_t capacity; /* of each table */
    uint8_t depth;
    uint8_t key_kinds; /* those that have been inserted */
};

/* For the copy in a message, whose mutable objects' hashes were rotated by `salt`. */
static inline void map_rotate_for_message(cay_map *copy, uint32_t salt) {
    copy->salt = (copy->salt + salt) % HASH_VALUES;
}

/* For the copy in a frozen area, in which every object's hash was rotated by `salt`. */
static inline void map_rotate_for_freeze(cay_map *copy, uint32_t salt) {
    map_rotate_for_message(copy, salt);
    copy->frozen_salt = (copy->frozen_salt + salt) % HASH_VALUES;
    if (copy->key_kinds == KEYS_MUTABLE) copy->frozen_salt = copy->salt;
    if (copy->key_kinds & KEYS_MUTABLE)
        copy->key_kinds = KEYS_FROZEN | (copy->salt != copy->frozen_salt) * KEYS_UNDER_BOTH_SALTS;
}

/* cay_map_get and cay_map_has in one lookup. */
bool map_find(const cay_map *, const void *key, void **value);

cay_map *map_clone(const cay_map *);

#endif
