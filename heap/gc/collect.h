/* Pauses: runs the collections that the policy or the program requests. */
#ifndef HEAP_GC_COLLECT_H
#define HEAP_GC_COLLECT_H

#include "heap/gc/policy.h"

/* The collection under way. */
typedef struct pause_request {
    void (*work)(heap *);
    void *argument;
    gc_task task;
    uint64_t started_at; /* 0 unless it counts as a pause */
} pause_request;

/* Runs `work` with the stack's roots available, then the destructors that it made due. */
void collect_run(heap *, void (*work)(heap *), const char *cause, uint64_t predicted_duration);

/* Likewise for work that may grow with the heap, and counts the time as a pause. */
void collect_pause(heap *, void (*work)(heap *), const char *cause);

void collect_as_due(heap *);
void collect_fully(heap *, const char *cause);
void collect_and_compact(heap *, const char *cause);

/* For an allocation that has failed, in order of cost. */
typedef enum limit_step { LIMIT_FINISH_CYCLE, LIMIT_COLLECT_FULLY, LIMIT_COMPACT } limit_step;
void collect_at_limit(heap *, limit_step);

/* Releases cached blocks and buffers. */
void collect_shrink(heap *);

/* Purges some free blocks that are stale or that `releaser`, which may be null, has released.
 * Returns false if there were none. */
bool collect_purge_step(heap *, const heap *releaser, uint64_t now);

/* Aborts if a collection is under way, as it is in a destructor or a pause observer. */
void collect_refuse_in_destructor(const heap *);

#endif
