/* Copies that the built-in containers share. */
#ifndef HEAP_OBJECTS_CLONE_H
#define HEAP_OBJECTS_CLONE_H

#include <cay/builtins.h>

/* The same bits in a new record, with an identity of its own. */
void *record_copy(const void *record);

/* Empties a container's slot, and also the storage that it led to. Otherwise one stale word on the
 * stack would keep all that it held, even after a cache has been cleared to make room. */
void storage_discard(void *const *slot);

#endif
