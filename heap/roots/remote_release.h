/* Releases that come from other threads, or after the heap has ended. */
#ifndef HEAP_ROOTS_REMOTE_RELEASE_H
#define HEAP_ROOTS_REMOTE_RELEASE_H

#include "heap/heap.h"

/* The owner applies the releases that other threads have queued. */
void remote_release_drain(heap *);

/* Marks the heap as abandoned. Once this returns, no release wakes its owner. */
void remote_release_abandon_heap(heap *);

/* The heap is ending. Blocks with retained objects leave it, and stay until those are released. */
void remote_release_abandon_blocks(heap *);

/* Removes the abandoned blocks in a region that a new heap is about to use. */
void remote_release_remove_abandoned_blocks(const char *start, size_t bytes);

#endif
