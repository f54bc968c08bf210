/* One parameterised program, run on Cay or on mimalloc. Each step allocates a short-lived entry and
 * reads a random long-lived one; every eighth step also replaces that. */
#ifndef BENCH_SWEEP_KERNEL_H
#define BENCH_SWEEP_KERNEL_H

#include <stddef.h>
#include <stdint.h>

typedef struct sweep_point {
    size_t live_bytes;     /* of long-lived entries, in each isolate */
    size_t object_bytes;   /* of an entry's payload */
    size_t lifetime_bytes; /* allocated while a short-lived entry stays reachable */
    size_t limit_percent;  /* the live size as a share of the heap's limit; 0 for no limit */
    size_t stack_depth;    /* frames below the steps, each with an entry */
    size_t context_count;  /* pending timers, of which the oldest is replaced every 64 steps */
    size_t isolate_count;
    size_t allocated_bytes; /* by the steps of all isolates */
} sweep_point;

/* All that one isolate keeps alive, with its stack and timers. */
size_t sweep_get_live_bytes(const sweep_point *);

/* These return a checksum. They are meant for a new process, and exit on failure. */
uint64_t sweep_run_on_cay(const sweep_point *);
uint64_t sweep_run_on_mimalloc(const sweep_point *);

#endif
