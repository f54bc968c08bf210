/* The part of cay_slice and cay_clone that concerns arrays. */
#ifndef HEAP_OBJECTS_ARRAY_H
#define HEAP_OBJECTS_ARRAY_H

#include <cay/builtins.h>

/* The range must be within the array. */
cay_array *array_slice(const cay_array *, size_t start, size_t length);

#endif
