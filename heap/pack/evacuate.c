/* A Cheney copy into a packed heap's buffer, with ephemerons and an undo log. */
#include "heap/pack/evacuate.h"

#include "heap/frozen/frozen.h"
#include "heap/gc/ephemeron.h"

static inline void *copy_object(evacuation *self, void *object) {
    uint64_t header = *header_of(object);
    if (header_shape(header) == SHAPE_FORWARDED) return (void *)(uintptr_t)header;
    size_t bytes = header_bytes(header), offset = self->size;
    if (unlikely(bytes > SMALL_OBJECT_MAX || offset + bytes > BLOCK_BYTES)) {
        self->has_overflowed = true;
        return nullptr;
    }
    void *address = self->base + offset + WORD_BYTES;
    self->log[self->log_count++] = object;
    self->size = offset + bytes;
    copy_words(self->buffer + offset, header_of(object), bytes);
    *header_of(object) = (uintptr_t)address;
    return address;
}

void *evacuation_copy(evacuation *self, void *object) {
    if (!self->base) self->base = (char *)((uintptr_t)inside(object) & -(uintptr_t)BLOCK_BYTES);
    return copy_object(self, object);
}

static inline void update_slot(evacuation *self, void **slot) {
    if (!is_object(*slot)) return;
    if (unlikely(is_frozen_pointer(*slot)))
        frozen_mark(self->heap, *slot);
    else
        *slot = copy_object(self, *slot);
}

/* The target, or the key and the value, come first. */
static size_t count_weak_slots(uint64_t header) {
    return header_type(header) == TYPE_WEAK ? 1 : header_type(header) == TYPE_WEAK_ENTRY ? 2 : 0;
}

/* Returns the offset that it has reached. */
static size_t scan(evacuation *self, size_t offset) {
    while (offset < self->size && !self->has_overflowed) {
        void **slots = object_slots(self->buffer + offset + WORD_BYTES);
        uint64_t header = *header_of(slots);
        size_t first =
            unlikely(header_shape(header) == CAY_SHAPE_SPECIAL_) ? count_weak_slots(header) : 0;
        if (first) self->weak_offsets[self->weak_count++] = (uint16_t)(offset + WORD_BYTES);
        /* The next heap numbers its cycles from 1 again. */
        if (first && header_type(header) == TYPE_WEAK_ENTRY)
            ((weak_entry *)slots)->waiting_in_cycle = 0;
        for (size_t i = first, count = header_references(header); i < count; i++)
            update_slot(self, &slots[i]);
        offset += header_bytes(header);
    }
    return offset;
}

static bool is_live(const void *value) {
    return !is_object(value) || is_frozen_pointer(value) || evacuation_get_copy(value);
}

/* Updates the weak objects whose target or key is live, and returns whether there were any. */
static bool resolve_weak_objects(evacuation *self) {
    size_t unresolved_count = 0, count = self->weak_count;
    for (size_t i = 0; i < count; i++) {
        void **slots = object_slots(self->buffer + self->weak_offsets[i]);
        if (!is_live(slots[0])) {
            self->weak_offsets[unresolved_count++] = self->weak_offsets[i];
            continue;
        }
        for (size_t j = 0; j < count_weak_slots(*header_of(slots)); j++)
            update_slot(self, &slots[j]);
    }
    self->weak_count = unresolved_count;
    return unresolved_count < count;
}

static void clear_weak_objects(evacuation *self) {
    for (size_t i = 0; i < self->weak_count; i++) {
        void *copy = self->buffer + self->weak_offsets[i];
        object_slots(copy)[0] = nullptr;
        if (header_type(*header_of(copy)) != TYPE_WEAK_ENTRY) continue;
        weak_entry *entry = copy;
        entry->value = nullptr;
        ((cay_weak_map *)(void *)(self->buffer + ((char *)entry->map - self->base)))->count--;
    }
}

void evacuation_undo(evacuation *self) {
    for (size_t i = 0; i < self->log_count; i++) {
        cay_word_ *header = header_of(self->log[i]);
        *header = *header_of(self->buffer + (*header - (uintptr_t)self->base));
    }
}

bool evacuation_finish(evacuation *self) {
    size_t offset = scan(self, 0);
    while (unlikely(self->weak_count) && !self->has_overflowed && resolve_weak_objects(self))
        offset = scan(self, offset);
    if (unlikely(self->has_overflowed))
        evacuation_undo(self);
    else
        clear_weak_objects(self);
    return !self->has_overflowed;
}
