/* Delays the reuse of freed blocks, so that a stale pointer into one is detected: by ASan, or under
 * CAY_DEBUG=stress by a page fault, for which it installs a SIGSEGV handler. Any thread. */
#ifndef HEAP_MISTAKES_QUARANTINE_H
#define HEAP_MISTAKES_QUARANTINE_H

#include "heap/heap.h"
#include "heap/memory/block.h"

/* Takes over a cleared block or run outside any region, and eventually releases it. */
void quarantine_add(block *);

/* Releases the blocks that are held only for ASan, once no isolate is left. */
void quarantine_flush(void);

/* For a call that is about to reject `pointer`: aborts with the reason if it is known to be stale.
 */
void quarantine_check_pointer(const void *pointer);

/* Whether a heap under stress should leave its holes empty. A page can be protected only once all
 * its objects are gone, so each object gets a block of its own while that is affordable. */
bool quarantine_isolates_objects(const heap *);

#endif
