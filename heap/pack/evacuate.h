/* Copies the objects that precise roots reach into one buffer, breadth first. */
#ifndef HEAP_PACK_EVACUATE_H
#define HEAP_PACK_EVACUATE_H

#include "heap/state.h"

/* A source object's header is overwritten with its new address, and logged so that this can be
 * undone when the buffer overflows. New addresses are as if the buffer were at `base`. */
typedef struct evacuation {
    heap *heap;
    char *base; /* a block of the heap, so that no foreign pointer can be taken for a new address */
    size_t size, log_count, weak_count;
    bool has_overflowed;
    alignas(WORD_BYTES) char buffer[BLOCK_BYTES];
    void *log[BLOCK_WORDS];
    uint16_t weak_offsets[BLOCK_WORDS / 2]; /* of the copied weak references and weak-map entries */
} evacuation;

static inline void evacuation_init(evacuation *self, heap *h) {
    self->heap = h;
    self->base = nullptr;
    self->size = self->log_count = self->weak_count = 0;
    self->has_overflowed = false;
}

/* Copies an object of the heap, unless that has been done, and returns its new address. */
void *evacuation_copy(evacuation *, void *object);

/* Copies all that the copies reach, and clears dead weak references. Returns false, with the heap
 * restored, if that does not fit. */
[[nodiscard]] bool evacuation_finish(evacuation *);
void evacuation_undo(evacuation *);

/* The new address of a source object, or NULL if it was not copied. */
static inline void *evacuation_get_copy(const void *object) {
    uint64_t header = *header_of(object);
    return header_shape(header) == SHAPE_FORWARDED ? (void *)(uintptr_t)header : nullptr;
}

#endif
