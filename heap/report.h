/* Reporting: statistics published to other threads, and phase and pause events. */
#ifndef HEAP_REPORT_H
#define HEAP_REPORT_H

#include "heap/heap.h"

typedef struct reporter {
    const char *cause;          /* of the collection under way */
    cay_heap_sizes phase_sizes; /* as the phase under way began */
    published_stats *published; /* may be NULL */
    cay_pause_observer *pause_observer;
    void *pause_context;
} reporter;

cay_heap_sizes stats_get_sizes(const heap *);

/* All but largest_bytes, which takes a search. */
cay_heap_stats stats_measure(const heap *);

/* These update the published statistics: only what allocation changes, or all of them. */
void stats_publish_sizes(const heap *);
void stats_publish(const heap *);

/* Tells the host of a phase that began at `start`. Returns the current time. */
uint64_t report_phase(heap *, const char *phase, uint64_t start);

/* Counts a pause that has just ended, and calls the program's observer. */
void report_pause(heap *, uint64_t start, uint64_t end, cay_heap_sizes before);

#endif
