/* Frozen graphs as the layers above the heap see them: references in messages, and packing. */
#ifndef HEAP_FROZEN_FROZEN_H
#define HEAP_FROZEN_FROZEN_H

#include "heap/frozen/range.h"
#include "heap/heap.h"

/* Messages. A frozen pointer outside any heap carries one reference to its area. */

/* Takes a reference for a frozen pointer that the heap, which may be null, has. It cannot fail, and
 * rarely writes to shared memory. */
void frozen_share(heap *, const void *object);

/* Gives the reference to the heap. It never collects, and the pointer must be reachable from a root
 * before the heap next does. Returns false, with the reference released, if memory is short. */
[[nodiscard]] bool frozen_adopt(heap *, const void *object);

/* Any thread. It may run the destructors of buffers. */
void frozen_release(const void *object);

/* Collects a little, if the heap may be holding areas that it no longer refers to. Call it before
 * adopting, where collection is allowed. It never unwinds. */
void frozen_keep_pace(heap *);

/* Packing. With no cycle in progress: frozen_begin_packing, then frozen_mark for each frozen
 * pointer in a root or a live object, then frozen_detach. Pinned contexts need no marking. */

typedef struct frozen_references frozen_references;

/* The first is for a cycle's initial mark. The second postpones no cycle, as packing may fail. */
void frozen_begin_marking(heap *);
void frozen_begin_packing(heap *);

/* Keeps the area of `pointer`, which may be interior or stale. The owner or a GC worker. */
void frozen_mark(const heap *, const void *pointer);

/* Releases the unmarked areas, and takes the others out of the heap, with their pins. Returns
 * nullptr if there are none. It cannot fail. Requires a heap_get_retain_count of 0. */
frozen_references *frozen_detach(heap *);

/* Gives detached references, or nullptr, to a heap that holds no areas. */
void frozen_attach(heap *, frozen_references *);

/* Any thread. Releases detached references, or nullptr. */
void frozen_discard(frozen_references *);

/* Removes every published name and returns freed areas to the system, once no heap is left. */
void frozen_shut_down(void);

#endif
