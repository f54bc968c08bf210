/* The slow paths of allocation, where the heap collects, polls and meets its limit. */
#ifndef HEAP_ALLOCATE_H
#define HEAP_ALLOCATE_H

#include "heap/current.h"
#include "heap/object.h"

/* Does the collecting that is owed before `bytes` more are allocated. */
void allocate_pace(heap *, size_t bytes);

/* Serves interrupts and the requests of the process limit. It may unwind. */
void allocate_poll(heap *);

/* Room for small objects of `bytes` in all, or NULL with the cause set. The caller writes them
 * before it allocates again. It may collect, but never polls or unwinds. */
char *allocate_small_quietly(heap *, size_t bytes);

static inline char *allocate_small(heap *h, size_t bytes) {
    char *memory = cay_current_.top;
    if (unlikely((uintptr_t)memory + bytes > (uintptr_t)cay_current_.limit))
        return allocate_small_quietly(h, bytes);
    cay_current_.top = memory + bytes;
    return memory;
}

/* An array, bytes or string. Arrays are always zeroed. NULL only if `may_fail`. */
void *allocate_sequence(unsigned shape, size_t length, bool zeroed, bool may_fail);

/* A zeroed built-in record that begins with `references` references. */
static inline void *allocate_builtin(uint64_t identity, size_t bytes, size_t references) {
    return cay_allocate_zeroed_(record_header(identity, bytes, references), bytes, false);
}

/* Tries `attempt`, collecting harder after each failure, until it succeeds or nothing more can be
 * freed; then it returns NULL with the cause set. `bytes` is the size of the need. It runs the
 * soft-limit callback only if `may_evict`, and never unwinds. */
typedef void *(*allocation_fn)(heap *, void *context);
void *allocate_or_reclaim(heap *, size_t bytes, bool may_evict, allocation_fn attempt,
                          void *context);

/* An attempt that only needs the `size_t` at `bytes` to fit the limit. */
void *allocate_room(heap *, void *bytes);

/* After allocate_or_reclaim has failed: fails the isolate, and returns if that must wait. The heap
 * is then overdrawn. */
void allocate_fail(heap *);

#endif
