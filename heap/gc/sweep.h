/* Sweeping turns mark bits into live bits and sorts blocks by their holes. It touches no object, so
 * GC workers do it while the isolate runs; the owner does it in slices, and when it needs a hole.
 */
#ifndef HEAP_GC_SWEEP_H
#define HEAP_GC_SWEEP_H

#include "heap/memory/space.h"

/* The result of sweeping some blocks. */
typedef struct sweep_result {
    space kept; /* `bytes` and `block_count` are those freed */
    list_node empty, dead_large;
    size_t empty_count;
    size_t sparse_bytes; /* the holes of the blocks that are less than half full */
} sweep_result;

enum { SWEEP_WORKER_BATCH = 64 };

void sweep_result_init(sweep_result *);

/* The owner, under the lock and with its cursors closed: hands every old block over to be swept. */
void sweep_begin(heap *);

/* The owner sweeps a batch, and absorbs what GC workers have swept. */
void sweep_on_demand(heap *);

typedef enum step_result {
    STEP_MORE,
    STEP_BLOCKED, /* a GC worker holds what is left */
    STEP_DONE
} step_result;

/* Likewise, and releases the blocks that were freed. */
step_result sweep_step(heap *);

/* The parts that GC workers use. The first and the last are called under the lock. */
void sweep_take_batch(heap *, list_node *batch, size_t max_count);
void sweep_batch(const heap *, list_node *batch, uintptr_t condemned, sweep_result *result);
void sweep_merge(sweep_result *to, sweep_result *from);

#endif
