/* Identity hashes, and shallow and deep copies of any value. */
#include "heap/objects/clone.h"

#include "base/hash.h"
#include "heap/gc/barrier.h"
#include "heap/objects/builder.h"
#include "heap/objects/map.h"
#include "heap/objects/resource.h"
#include "heap/type.h"
#include <cay/data.h>
#include <string.h>

/* Consecutive, so that they collide as late as possible. A marker may be reading the header. */
uint32_t object_hash(const void *object) {
    uint64_t header = *header_of(object);
    if (header_hash(header)) return header_hash(header);
    heap *h = heap_current();
    h->last_hash = hash_rotate(h->last_hash, 1);
    store_relaxed(header_of(object), header_with_hash(header, h->last_hash));
    return h->last_hash;
}

uint32_t cay_identity_hash(const void *value) {
    if (is_boxed_double(value)) return (uint32_t)hash_word(*(const cay_word_ *)value, 0);
    return (uint32_t)hash_word(is_object(value) ? object_hash(value) : (uintptr_t)value, 0);
}

void *record_copy(const void *record) {
    uint64_t header = header_with_hash(cay_header_(record), 0) & ~(uint64_t)HEADER_AGED;
    size_t payload_bytes = header_bytes(header) - WORD_BYTES;
    return memcpy(cay_allocate_(header, payload_bytes, false), record, payload_bytes);
}

void storage_discard(void *const *slot) {
    void *storage = *slot;
    if (!storage) return;
    for (size_t i = header_references(cay_header_(storage)); i--;)
        if (is_object(object_slots(storage)[i]))
            store_reference(&object_slots(storage)[i], nullptr);
    store_reference(slot, nullptr);
}

static cay_builder *clone_builder(const cay_builder *builder) {
    cay_builder *copy = cay_builder_new();
    cay_builder_append(copy, builder->storage, builder->length);
    return copy;
}

void *cay_clone(const void *value) {
    switch (cay_kind_of(value)) {
    case CAY_VALUE_BYTES:
    case CAY_VALUE_ARRAY:
    case CAY_VALUE_LIST:
    case CAY_VALUE_NUMBER_ARRAY: return cay_slice(value, 0, cay_length(value));
    case CAY_VALUE_MAP: return map_clone(value);
    case CAY_VALUE_RECORD: return record_copy(value);
    case CAY_VALUE_BUILDER: return clone_builder(value);
    case CAY_VALUE_BUFFER:
    case CAY_VALUE_RESOURCE: return resource_clone(value);
    case CAY_VALUE_WEAK_MAP: heap_raise(CAY_INVALID, "cay_clone: a weak map cannot be cloned");
    default: return (void *)value;
    }
}

/* Its state is in managed objects, since any allocation may move the originals. */
typedef struct deep_cloner {
    cay_map *copies; /* by original */
    cay_list
        *unscanned; /* an original and its copy, for each copy that still refers to originals */
} deep_cloner;

/* A map is filled later, because the copies of its keys have other identity hashes. */
static void *create_copy(deep_cloner *cloner, const void *original, cay_value_kind kind) {
    if (kind == CAY_VALUE_STRING) return cay_slice(original, 0, cay_length(original));
    void *copy = kind == CAY_VALUE_MAP ? cay_map_new() : cay_clone(original);
    if (kind >= CAY_VALUE_ARRAY && kind <= CAY_VALUE_RECORD) {
        cay_list_push(cloner->unscanned, (void *)original);
        cay_list_push(cloner->unscanned, copy);
    }
    return copy;
}

static void *get_copy(deep_cloner *cloner, const void *original) {
    if (!is_object(original)) return (void *)original;
    cay_value_kind kind = cay_kind_of(original);
    if (kind == CAY_VALUE_DOUBLE) return cay_from_double(cay_to_double(original));
    if (kind == CAY_VALUE_STRING && !is_frozen_pointer(original)) return (void *)original;
    void *copy = cay_map_get(cloner->copies, original);
    if (!copy)
        cay_map_set(cloner->copies, (void *)original, copy = create_copy(cloner, original, kind));
    return copy;
}

static void scan_copy(deep_cloner *cloner, const void *original, void *copy) {
    if (cay_as(cay_map, copy)) {
        cay_map_reserve(copy, cay_length(original));
        void *key, *value;
        for (uint64_t position = 0; cay_map_next(original, &position, &key, &value);)
            cay_map_set(copy, get_copy(cloner, key), get_copy(cloner, value));
    } else if (cay_as(cay_list, copy)) {
        for (size_t i = 0; i < cay_length(copy); i++)
            cay_list_set(copy, i, get_copy(cloner, cay_list_get(copy, i)));
    } else {
        for (size_t i = 0; i < header_references(cay_header_(copy)); i++) {
            if (!is_object(object_slots(copy)[i])) continue;
            void *target = get_copy(cloner, object_slots(copy)[i]);
            store_reference(&object_slots(copy)[i], target);
        }
    }
}

void *cay_deep_clone(const void *value) {
    if (!is_object(value)) return (void *)value;
    deep_cloner cloner = {cay_map_new(), cay_list_new()};
    void *root = get_copy(&cloner, value);
    while (cay_length(cloner.unscanned)) {
        void *copy = cay_list_pop(cloner.unscanned);
        scan_copy(&cloner, cay_list_pop(cloner.unscanned), copy);
    }
    cay_map_clear(cloner.copies);
    return root;
}
