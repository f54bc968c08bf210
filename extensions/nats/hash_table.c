/* Chained hashing that keeps the load factor between 1/8 and 1. */
#include "extensions/nats/hash_table.h"

#include "base/hash.h"
#include <stdlib.h>
#include <string.h>

enum { MAX_UNHASHED_COUNT = 4, MIN_BUCKET_COUNT = 16 };

static const char *get_key(const hash_table *self, const hash_node *node) {
    return (const char *)node - self->node_offset + self->key_offset;
}

static hash_node **get_bucket(const hash_table *self, const void *key) {
    if (!self->buckets) return (hash_node **)&self->only_bucket;
    size_t size = self->key_size ? self->key_size : strlen(key);
    return &self->buckets[hash_bytes(key, size, self->seed) & self->bucket_mask];
}

static void link_node(hash_table *self, hash_node *node) {
    hash_node **bucket = get_bucket(self, get_key(self, node));
    node->next = *bucket;
    *bucket = node;
}

static void resize(hash_table *self, size_t bucket_count) {
    hash_node **buckets = bucket_count > 1 ? calloc(bucket_count, sizeof *buckets) : nullptr;
    if (bucket_count > 1 && !buckets) return;
    hash_table old = *self;
    self->buckets = buckets;
    self->only_bucket = nullptr;
    self->bucket_mask = bucket_count - 1;
    for (size_t i = 0; i <= old.bucket_mask; i++) {
        for (hash_node *node = old.buckets ? old.buckets[i] : old.only_bucket, *next; node;
             node = next) {
            next = node->next;
            link_node(self, node);
        }
    }
    free(old.buckets);
}

void hash_table_insert(hash_table *self, void *entry) {
    if (++self->count > MAX_UNHASHED_COUNT && self->count > self->bucket_mask + 1)
        resize(self, self->buckets ? 2 * (self->bucket_mask + 1) : MIN_BUCKET_COUNT);
    link_node(self, (hash_node *)(void *)((char *)entry + self->node_offset));
}

void hash_table_remove(hash_table *self, void *entry) {
    hash_node *node = (hash_node *)(void *)((char *)entry + self->node_offset);
    hash_node **link = get_bucket(self, get_key(self, node));
    while (*link != node) link = &(*link)->next;
    *link = node->next;
    size_t bucket_count = self->bucket_mask + 1;
    if (!--self->count && self->buckets)
        resize(self, 1);
    else if (bucket_count > MIN_BUCKET_COUNT && self->count < bucket_count / 8)
        resize(self, bucket_count / 2);
}

void *hash_table_find(const hash_table *self, const void *key) {
    for (hash_node *node = *get_bucket(self, key); node; node = node->next) {
        const char *candidate = get_key(self, node);
        if (!(self->key_size ? memcmp(candidate, key, self->key_size) : strcmp(candidate, key)))
            return (char *)node - self->node_offset;
    }
    return nullptr;
}
