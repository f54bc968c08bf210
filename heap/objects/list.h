/* The part of cay_slice and cay_clone that concerns lists. */
#ifndef HEAP_OBJECTS_LIST_H
#define HEAP_OBJECTS_LIST_H

#include <cay/builtins.h>

/* A new list with up to `length` values from `start`. */
cay_list *list_slice(const cay_list *, size_t start, size_t length);

#endif
