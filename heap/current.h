/* The calling thread's heap, and errors that fail its isolate. */
#ifndef HEAP_CURRENT_H
#define HEAP_CURRENT_H

#include "heap/heap.h"

extern __thread heap *current_heap;

CAY_NORETURN void heap_abort_missing(void);

static inline heap *heap_current(void) {
    if (unlikely(!current_heap)) heap_abort_missing();
    return current_heap;
}

/* Fails the isolate. Aborts if that cannot unwind, since the caller has no result to return. */
CAY_NORETURN CAY_PRINTF(2, 3) void heap_raise(cay_status status, const char *format, ...);

#endif
