/* Watching the heaps of the UI and its workers. */
#ifndef FRAMES_HEAPS_H
#define FRAMES_HEAPS_H

#include <cay/cay.h>

enum { WORKERS = 2, HEAPS = 1 + WORKERS, HEAP_SAMPLES = 292 };

typedef struct heap_sample {
    float used, old; /* MiB */
} heap_sample;

typedef struct heap_view {
    cay_port isolate; /* zero while there is none */
    cay_heap_stats stats;
    heap_sample samples[HEAP_SAMPLES]; /* oldest first */
    cay_bytes *blocks;                 /* from heap_list_blocks, or NULL */
} heap_view;

/* Adds a sample to each of HEAPS views, of which the first is the caller's own heap. */
void heaps_sample(heap_view *views);

/* The current heap's blocks, as an array of cay_block_info. Only its owner can ask. */
cay_bytes *heap_list_blocks(void);

/* The current isolate's inbox. A worker that has called cay_self is not used for another job. */
cay_port heap_get_owner(void);

heap_view *heaps_find(heap_view *views, cay_port isolate);

#endif
