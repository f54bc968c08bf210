/* Collecting the young generation. */
#ifndef HEAP_GC_SCAVENGE_H
#define HEAP_GC_SCAVENGE_H

#include "heap/heap.h"

/* Copies what is reachable: new objects to survivor blocks, and survivors to the old generation.
 * Pinned objects stay in place, and young until their block is promoted as a whole.
 * Only inside a pause. */
void scavenge(heap *);

/* Likewise, unless the nursery is a trial and most of it survives: that is promoted in place. */
void scavenge_or_promote(heap *);

/* After the policy may have begun or ended pretenuring. */
void scavenge_apply_pretenuring(heap *);

/* Makes every young object old where it stands, dead or not. It needs no roots and no memory. */
void promote_in_place(heap *);

/* Leaves no young object, and every object committed. Only inside a pause. */
void empty_young(heap *);

#endif
