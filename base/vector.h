/* Growable arrays in `malloc` memory. Header-only, so that extensions can use it. */
#ifndef BASE_VECTOR_H
#define BASE_VECTOR_H

#include <cay/base.h>
#include <stdlib.h>
#include <string.h>

/* The slow path of the calls below. `*items` is copied, not freed, if it is `inline_items`. */
[[gnu::cold, maybe_unused]] static bool vector_grow(void *items, size_t *capacity, size_t count,
                                                    size_t item_bytes, const void *inline_items) {
    void *old_items = *(void **)items;
    bool is_inline = inline_items && old_items == inline_items;
    size_t new_capacity = count > 2 * *capacity ? count : 2 * *capacity;
    void *new_items = reallocarray(is_inline ? nullptr : old_items, new_capacity, item_bytes);
    if (!new_items) return false;
    if (is_inline) memcpy(new_items, old_items, *capacity * item_bytes);
    *(void **)items = new_items;
    *capacity = new_capacity;
    return true;
}

/* Ensures capacity for `count` items. `items` is the address of the array's pointer. Returns false,
 * with the array unchanged, if memory is exhausted. */
static inline bool vector_reserve(void *items, size_t *capacity, size_t count, size_t item_bytes) {
    return count <= *capacity || vector_grow(items, capacity, count, item_bytes, nullptr);
}

/* A vector of bytes, which also serves as an array or stack of structs. It can start in the
 * caller's storage, so that small inputs never reach `malloc`. The zero value is empty. */
typedef struct vector {
    uint8_t *data;
    size_t size, capacity;
    const void *inline_data;
    bool failed; /* sticky, so that a writer need only check it at the end */
} vector;

#define VECTOR_IN(storage)                                                                         \
    ((vector){.data = (uint8_t *)(storage), .capacity = sizeof(storage), .inline_data = (storage)})
#define VECTOR_COUNT(self, type) ((self)->size / sizeof(type))
#define VECTOR_ITEMS(self, type) ((type *)(void *)(self)->data)

/* Ensures capacity for `extra_bytes` beyond `size`. */
static inline bool vector_ensure(vector *self, size_t extra_bytes) {
    if (extra_bytes <= self->capacity - self->size) return true;
    self->failed =
        self->failed || extra_bytes > SIZE_MAX / 2 ||
        !vector_grow(&self->data, &self->capacity, self->size + extra_bytes, 1, self->inline_data);
    return !self->failed;
}

static inline bool vector_append(vector *self, const void *data, size_t size) {
    if (!vector_ensure(self, size)) return false;
    if (size) memcpy(self->data + self->size, data, size);
    self->size += size;
    return true;
}

static inline void vector_pop(vector *self, void *item, size_t size) {
    self->size -= size;
    memcpy(item, self->data + self->size, size);
}

static inline void vector_free(vector *self) {
    if (self->data != self->inline_data) free(self->data);
    *self = (vector){};
}

#endif
