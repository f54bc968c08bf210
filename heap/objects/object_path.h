/* Finds the path from a root to one of its objects, for error messages. */
#ifndef HEAP_OBJECTS_OBJECT_PATH_H
#define HEAP_OBJECTS_OBJECT_PATH_H

#include "base/error_path.h"
#include "heap/heap.h"

/* A shortest path to `target`, such as `.inputs[3].file`. It follows only the pointers that the
 * heap accepts, and is "..." if memory is short. It neither allocates in the heap nor collects. */
error_path object_path_find(const heap *, const void *root, const void *target);

#endif
