/* The layout of a string builder. */
#ifndef HEAP_OBJECTS_BUILDER_H
#define HEAP_OBJECTS_BUILDER_H

#include <cay/builtins.h>

struct cay_builder {
    cay_bytes *storage; /* NULL while it is empty; its length is the capacity */
    size_t length;
};

#endif
