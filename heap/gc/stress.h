/* CAY_DEBUG=interleave and stress: collection at every allocation, to make rare orders common. */
#ifndef HEAP_GC_STRESS_H
#define HEAP_GC_STRESS_H

#include "heap/heap.h"

void stress_step(heap *);

#endif
