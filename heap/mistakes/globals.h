/* CAY_DEBUG=verify: finds global variables that point to objects that nothing retains. */
#ifndef HEAP_MISTAKES_GLOBALS_H
#define HEAP_MISTAKES_GLOBALS_H

#include "heap/heap.h"

/* Prints each such variable once. It does not abort, as the program may never read it again. The
 * cursors are closed, and no block is being swept. */
void globals_report_unretained(const heap *);

#endif
