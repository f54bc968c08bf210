/* Marks the memory that an object has left, so that a stale pointer to it is detected.
 *
 * Under CAY_DEBUG=stress each word of it becomes a tombstone, which records the object's type and
 * fate, and is neither a valid header nor a mapped address. Under ASan it is poisoned. */
#ifndef HEAP_MISTAKES_TOMBSTONE_H
#define HEAP_MISTAKES_TOMBSTONE_H

#include "heap/debug.h"
#include "heap/memory/block.h"

typedef enum object_fate : uint8_t {
    FATE_COLLECTED = 1,
    FATE_MOVED,
    FATE_ISOLATE_ENDED,
    FATE_FREED /* the bytes of a buffer */
} object_fate;

/* Overwrites `bytes` from `start` with the tombstone of an object that had `header`. */
void tombstone_fill(void *start, size_t bytes, uint64_t header, object_fate);

/* Before block_keep_marked, if `modes` has any of DEBUG_DETECTS_STALE. An unmarked object that has
 * a forwarding pointer has moved, and any other has met `fate`. Any thread that has the block. */
void tombstone_fill_unmarked(const block *, unsigned modes, object_fate fate);

/* The ASan half of that. A caller's region is left alone, as the caller gets it back. */
void tombstone_poison_unmarked(const block *);

bool tombstone_is_valid(uint64_t word);

/* A small number for the type in a tombstone. */
size_t tombstone_get_type_index(uint64_t word);

/* Aborts with the type and fate in `word`, and the remedy. `action` is what the program did. */
CAY_NORETURN void tombstone_abort(uint64_t word, const char *action, const void *address);

#endif
