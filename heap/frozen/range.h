/* The address range that holds every frozen object. It is empty until the first cay_freeze, and
 * never changes afterwards. Any thread. */
#ifndef HEAP_FROZEN_RANGE_H
#define HEAP_FROZEN_RANGE_H

#include "base/atomics.h"
#include <stddef.h>
#include <stdint.h>

typedef struct frozen_address_range {
    alignas(64) uintptr_t start;
    size_t bytes; /* stored last, with release */
} frozen_address_range;

extern frozen_address_range frozen_range;

/* Whether `pointer` points at, into or just past a frozen object's memory. Any word may be tested,
 * but an integer value can have such bits too: check is_object first. */
static inline bool is_frozen_pointer(const void *pointer) {
    size_t bytes = load_acquire(&frozen_range.bytes);
    return (uintptr_t)pointer - 1 - load_relaxed(&frozen_range.start) < bytes;
}

static inline bool is_frozen_object(const void *value) {
    return is_frozen_pointer(value) && !((uintptr_t)value & 7);
}

#endif
