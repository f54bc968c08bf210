/* An intrusive chained hash table, keyed by bytes inside each entry. Its seed is secret, so a peer
 * cannot choose keys that collide. Insertion cannot fail: without memory, the chains get longer. */
#ifndef NATS_HASH_TABLE_H
#define NATS_HASH_TABLE_H

#include <cay/base.h>

typedef struct hash_node {
    struct hash_node *next;
} hash_node;

typedef struct hash_table {
    hash_node **buckets; /* nullptr while `only_bucket` is in use */
    hash_node *only_bucket;
    size_t count, bucket_mask;
    size_t node_offset, key_offset;
    size_t key_size; /* zero for a NUL-terminated array */
    uint64_t seed;
} hash_table;

/* `key` must have no padding. An empty table holds no memory. */
#define HASH_TABLE_OF(type, node, key, secret)                                                     \
    ((hash_table){.node_offset = offsetof(type, node),                                             \
                  .key_offset = offsetof(type, key),                                               \
                  .key_size = sizeof((type *)nullptr)->key,                                        \
                  .seed = (secret)})

#define HASH_TABLE_BY_STRING(type, node, key, secret)                                              \
    ((hash_table){                                                                                 \
        .node_offset = offsetof(type, node), .key_offset = offsetof(type, key), .seed = (secret)})

/* The entry's key must be absent. */
void hash_table_insert(hash_table *self, void *entry);

/* The entry must be present. */
void hash_table_remove(hash_table *self, void *entry);

/* Returns nullptr if `key` is absent. */
void *hash_table_find(const hash_table *self, const void *key);

#endif
