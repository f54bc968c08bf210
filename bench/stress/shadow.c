/* Implements shadows, their native objects, map entries and byte patterns. */
#include "shadow.h"

#include <stdlib.h>
#include <string.h>

native *native_new(size_t data_bytes, bool thread_bound) {
    native *resource = allocate_zeroed(sizeof *resource + data_bytes);
    resource->references = 2;
    resource->thread_bound = thread_bound;
    resource->thread = pthread_self();
    counter_add(COUNTER_NATIVES_CREATED, 1);
    return resource;
}

native *native_retain(native *resource) {
    if (!resource) return NULL;
    STORE_RELAXED(&resource->shared, true);
    ADD_RELAXED(&resource->references, 1);
    return resource;
}

/* Each release synchronises with the last one, which frees. */
void native_release(native *resource) {
    if (resource && __atomic_fetch_sub(&resource->references, 1, __ATOMIC_ACQ_REL) == 1)
        free(resource);
}

void native_destroy(void *argument) {
    native *resource = argument;
    if (__atomic_exchange_n(&resource->destroyed, true, __ATOMIC_RELAXED))
        report_mismatch("a destructor ran twice");
    EXPECT(!resource->thread_bound || pthread_equal(resource->thread, pthread_self()));
    counter_add(COUNTER_NATIVES_DESTROYED, 1);
    native_release(resource);
}

shadow *shadow_new(shadow **owner, object_kind kind, size_t slots) {
    shadow *s = allocate_zeroed(sizeof *s);
    s->next = *owner;
    s->kind = (uint8_t)kind;
    s->slots = s->first_slots;
    s->capacity = COUNT_OF(s->first_slots);
    shadow_resize(s, slots);
    return *owner = s;
}

shadow *shadow_copy(shadow **owner, const shadow *original) {
    shadow *copy_shadow = shadow_new(owner, original->kind, original->count);
    memcpy(copy_shadow->slots, original->slots, original->count * sizeof *copy_shadow->slots);
    copy_shadow->stamp = original->stamp;
    copy_shadow->payload = original->payload;
    copy_shadow->length = original->length;
    copy_shadow->type = original->type;
    copy_shadow->native = native_retain(original->native);
    copy_shadow->frozen = original->frozen;
    return copy_shadow;
}

void shadow_resize(shadow *s, size_t slots) {
    if (slots > s->capacity) {
        s->capacity = (uint32_t)(slots + s->count);
        shadow **grown = allocate_zeroed(s->capacity * sizeof *grown);
        memcpy(grown, s->slots, s->count * sizeof *grown);
        if (s->slots != s->first_slots) free(s->slots);
        s->slots = grown;
    }
    for (size_t i = s->count; i < slots; i++) s->slots[i] = NULL;
    s->count = (uint32_t)slots;
}

void shadow_release_native(shadow *s) {
    native_release(s->native);
    s->native = NULL;
    s->length = 0;
}

void shadow_free(shadow *s) {
    native_release(s->native);
    if (s->slots != s->first_slots) free(s->slots);
    free(s);
}

void shadows_free(shadow **owner) {
    for (shadow *s; (s = *owner); shadow_free(s)) *owner = s->next;
}

size_t shadow_estimate_bytes(const shadow *s) {
    bool has_storage = s->kind == LIST || s->kind == MAP || s->kind == WEAK_MAP;
    return has_storage ? 160 + 16 * (size_t)s->count : 24 + 8 * (size_t)s->count + s->length;
}

/* The first slot of the first entry whose code is not below this one. */
static size_t find_entry_index(const shadow *map, const void *code) {
    size_t low = 0, high = map->count / ENTRY_SLOTS;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((uintptr_t)map->slots[middle * ENTRY_SLOTS] < (uintptr_t)code)
            low = middle + 1;
        else
            high = middle;
    }
    return low * ENTRY_SLOTS;
}

shadow **entry_find(const shadow *map, const void *code) {
    size_t index = find_entry_index(map, code);
    return index < map->count && map->slots[index] == code ? &map->slots[index] : NULL;
}

shadow **entry_add(shadow *map, void *code) {
    size_t index = find_entry_index(map, code), after = map->count - index;
    shadow_resize(map, map->count + ENTRY_SLOTS);
    shadow **entry = &map->slots[index];
    memmove(entry + ENTRY_SLOTS, entry, after * sizeof *entry);
    entry[ENTRY_CODE] = code;
    return entry;
}

void entry_remove(shadow *map, shadow **entry) {
    map->count -= ENTRY_SLOTS;
    memmove(entry, entry + ENTRY_SLOTS, (size_t)(map->slots + map->count - entry) * sizeof *entry);
}

static uint64_t get_pattern_word(uint64_t stamp, size_t offset) { return stamp * (offset | 1); }

void pattern_fill(uint8_t *data, size_t length, uint64_t stamp) {
    for (size_t index = 0; index < length; index += sizeof stamp) {
        uint64_t word = get_pattern_word(stamp, index);
        memcpy(data + index, &word, min_size(sizeof word, length - index));
    }
}

bool pattern_matches(const void *data, size_t length, uint64_t stamp) {
    for (size_t index = 0; index < length; index += sizeof stamp) {
        uint64_t word = get_pattern_word(stamp, index);
        if (memcmp((const char *)data + index, &word, min_size(sizeof word, length - index)) != 0)
            return false;
    }
    return true;
}
