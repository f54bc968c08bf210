/* The soft limit, above which a program's callback is asked to evict data. */
#ifndef HEAP_SOFT_LIMIT_H
#define HEAP_SOFT_LIMIT_H

#include "heap/heap.h"
#include <cay/memory.h>

typedef struct soft_limit {
    size_t bytes;
    cay_soft_limit_fn evict; /* NULL if there is no soft limit */
    void *context;           /* pinned */
    bool due, running;
} soft_limit;

/* Runs the callback, due or not. Returns false if there is none, or it is running already. */
bool soft_limit_run_now(heap *);

#endif
