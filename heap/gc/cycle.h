/* The old generation's cycle, as the owner drives it. The phases are drawn in state.h.
 * All of these run inside a pause. */
#ifndef HEAP_GC_CYCLE_H
#define HEAP_GC_CYCLE_H

#include "heap/gc/mark.h"
#include "heap/gc/policy.h"
#include "heap/gc/sweep.h"

typedef enum cycle_phase {
    GC_IDLE,
    GC_MARKING,
    GC_EPHEMERONS,
    GC_CLEARING,
    GC_SWEEPING
} cycle_phase;

typedef struct cycle {
    cycle_phase phase;
    uintptr_t condemned; /* 0 in GC_IDLE and GC_SWEEPING */
    marker marker;
    list_node *next_retain_table, *next_resource_handle;
    block *next_weak_block;
    list_node dead_large;
    size_t sparse_bytes; /* as in sweep_result */
    uint32_t number;
    uint64_t scavenges_at_initial_mark; /* these two are for verify_foreign_suspect */
    const void *previous_foreign_suspect;
} cycle;

/* Starts a cycle, in phase GC_IDLE. Every young object is a root of it. */
void cycle_run_initial_mark(heap *, gc_task started_by);

/* Likewise, after emptying the young generation. */
void cycle_start(heap *);

/* Advances the cycle by one step at least, then until the deadline or its end. Unless it
 * `waits_for_workers`, it also returns when GC workers hold all the remaining work. */
step_result cycle_run(heap *, uint64_t deadline, bool waits_for_workers);

/* Runs the cycle to its end, if there is one. */
void cycle_finish(heap *);

#endif
