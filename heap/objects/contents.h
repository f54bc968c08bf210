/* The contents and bounds of any sequence. */
#ifndef HEAP_OBJECTS_CONTENTS_H
#define HEAP_OBJECTS_CONTENTS_H

#include <cay/builtins.h>

/* The bytes of a string, bytes, buffer, builder or number array. They do not hold the object. */
cay_span object_get_contents(const void *object);

/* Fails the isolate with CAY_OUT_OF_RANGE unless `count` items from `start` are in the object. */
void check_range(const char *call, const void *object, size_t start, size_t count);

#endif
