/* The heap layer's fork handlers. The heaps of other isolates stay in the child, unowned. */
#ifndef HEAP_FORK_H
#define HEAP_FORK_H

#include "base/fork.h"
#include "heap/heap.h"

/* `h` is the forking thread's heap, or null. No GC worker may be inside heap_run_gc_work for it. */
void heap_handle_fork(heap *h, fork_phase);

/* Its parts. */
void publications_handle_fork(fork_phase);
void holders_handle_fork(fork_phase);
void areas_handle_fork(fork_phase);
void extents_handle_fork(fork_phase);
void remote_release_handle_fork(fork_phase);
void types_handle_fork(fork_phase);

#endif
