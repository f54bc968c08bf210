/* The process's small pool of threads that mark and sweep for any heap. */
#ifndef RUNTIME_GC_WORKERS_H
#define RUNTIME_GC_WORKERS_H

#include "base/fork.h"
#include "heap/heap.h"

/* The request_gc_worker of a heap_host. Starts a thread on first need, and waits for nothing. */
bool gc_workers_request(heap *);

/* Joins the threads, once no heap is left. A later request starts them again. */
void gc_workers_stop(void);

/* Keeps the workers out of `h`, the forking thread's heap or null, for the time of a fork. */
void gc_workers_handle_fork(const heap *h, fork_phase);

#endif
