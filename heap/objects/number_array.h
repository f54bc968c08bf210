/* The layout that the number arrays of <cay/numbers.h> share. */
#ifndef HEAP_OBJECTS_NUMBER_ARRAY_H
#define HEAP_OBJECTS_NUMBER_ARRAY_H

#include "heap/object.h"
#include <cay/numbers.h>

typedef struct number_array {
    cay_bytes *storage;
    size_t length, writable_length;
} number_array;

static inline bool is_number_array_type(unsigned type) {
    return type >= TYPE_FIRST_NUMBER_ARRAY && type < TYPE_FIRST_RECORD;
}

#endif
