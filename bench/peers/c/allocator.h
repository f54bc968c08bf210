/* The Boehm collector with -DUSE_BOEHM, otherwise malloc and free. */
#ifndef BENCH_ALLOCATOR_H
#define BENCH_ALLOCATOR_H

#include <stdbool.h>
#include <stdlib.h>

#ifdef USE_BOEHM
#define GC_THREADS
#include <gc.h>
#define HEAP_INIT() GC_INIT()
#define ALLOC(size) GC_MALLOC(size)
#define ALLOC_BYTES(size) GC_MALLOC_ATOMIC(size)
#define ALLOC_SLOTS(n) GC_MALLOC((n) * sizeof(void *))
#define MANUAL_FREE false
#else
#define HEAP_INIT() ((void)0)
#define ALLOC(size) malloc(size)
#define ALLOC_BYTES(size) malloc(size)
#define ALLOC_SLOTS(n) calloc(n, sizeof(void *))
#define MANUAL_FREE true
#endif

#endif
