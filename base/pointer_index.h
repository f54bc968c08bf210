/* A hash table that gives distinct pointers consecutive indexes, in insertion order. A caller that
 * needs a value for each pointer keeps a parallel array. Header-only, so that extensions can use
 * it.
 */
#ifndef BASE_POINTER_INDEX_H
#define BASE_POINTER_INDEX_H

#include "base/hash.h"
#include <stdlib.h>

/* The zero value is empty. Up to POINTER_INDEX_LINEAR_MAX items are searched linearly. */
typedef struct pointer_index {
    const void **items;
    size_t count, capacity;
    uint32_t *slots; /* 2 * capacity, with linear probing: an index plus one, or 0. May be NULL */
    const void **inline_items;
    bool failed; /* sticky: memory was exhausted, and later results of pointer_index_add are 0 */
} pointer_index;

enum { POINTER_INDEX_LINEAR_MAX = 16 };
constexpr uint32_t POINTER_INDEX_ABSENT = UINT32_MAX;

/* Starts in `const void *storage[POINTER_INDEX_LINEAR_MAX]`, so that few items need no `malloc`. */
#define POINTER_INDEX_IN(storage)                                                                  \
    ((pointer_index){                                                                              \
        .items = (storage), .capacity = POINTER_INDEX_LINEAR_MAX, .inline_items = (storage)})

static inline size_t pointer_index_get_home(const pointer_index *self, const void *item) {
    return hash_fold((uintptr_t)item, HASH_ODD_A) & (2 * self->capacity - 1);
}

/* The slot of `item`, or the empty one that ends its probe sequence. */
static inline uint32_t *pointer_index_probe(const pointer_index *self, const void *item) {
    size_t mask = 2 * self->capacity - 1, i = pointer_index_get_home(self, item);
    while (self->slots[i] && self->items[self->slots[i] - 1] != item) i = (i + 1) & mask;
    return &self->slots[i];
}

/* The index of `item`, or POINTER_INDEX_ABSENT. */
static inline uint32_t pointer_index_find(const pointer_index *self, const void *item) {
    if (self->slots) return *pointer_index_probe(self, item) - 1;
    for (uint32_t i = 0; i < self->count; i++)
        if (self->items[i] == item) return i;
    return POINTER_INDEX_ABSENT;
}

/* Ensures that `count` items fit without allocation. Returns false if memory is exhausted. */
[[maybe_unused]] static bool pointer_index_reserve(pointer_index *self, size_t count) {
    if (count <= self->capacity) return true;
    if (count > INT32_MAX) return false;
    size_t capacity = POINTER_INDEX_LINEAR_MAX;
    while (capacity < count) capacity *= 2;
    bool is_hashed = capacity > POINTER_INDEX_LINEAR_MAX;
    /* One allocation: the items, then the slots. */
    const void **items = calloc(capacity, sizeof *items + is_hashed * 2 * sizeof *self->slots);
    if (!items) return false;
    for (size_t i = 0; i < self->count; i++) items[i] = self->items[i];
    if (self->items != self->inline_items) free(self->items);
    self->items = items;
    self->capacity = capacity;
    if (!is_hashed) return true;
    self->slots = (uint32_t *)(void *)(items + capacity);
    for (uint32_t i = 0; i < self->count; i++) *pointer_index_probe(self, items[i]) = i + 1;
    return true;
}

/* The index of `item`. It is new if that equals the `count` before the call. */
static inline uint32_t pointer_index_add(pointer_index *self, const void *item) {
    if (self->count == self->capacity && !self->failed)
        self->failed = !pointer_index_reserve(self, self->count + 1);
    if (self->failed) return 0;
    uint32_t *slot = self->slots ? pointer_index_probe(self, item) : nullptr;
    uint32_t index = slot ? *slot - 1 : pointer_index_find(self, item);
    if (index != POINTER_INDEX_ABSENT) return index;
    self->items[self->count++] = item;
    if (slot) *slot = (uint32_t)self->count;
    return (uint32_t)self->count - 1;
}

/* Removes the item at `index`. The last item takes that index. */
static inline void pointer_index_remove(pointer_index *self, uint32_t index) {
    const void *last_item = self->items[--self->count];
    if (self->slots) {
        size_t mask = 2 * self->capacity - 1;
        size_t hole = (size_t)(pointer_index_probe(self, self->items[index]) - self->slots);
        for (size_t i = (hole + 1) & mask; self->slots[i]; i = (i + 1) & mask) {
            size_t home = pointer_index_get_home(self, self->items[self->slots[i] - 1]);
            if (((i - home) & mask) < ((i - hole) & mask)) continue;
            self->slots[hole] = self->slots[i];
            hole = i;
        }
        self->slots[hole] = 0;
        if (index != self->count) *pointer_index_probe(self, last_item) = index + 1;
    }
    self->items[index] = last_item;
}

static inline void pointer_index_free(pointer_index *self) {
    if (self->items != self->inline_items) free(self->items);
    *self = (pointer_index){};
}

#endif
