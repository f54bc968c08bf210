/* Sliding a group of old blocks together, in address order and around pinned objects.
 *
 * Each slot that refers into the group is first threaded onto its target: the slot takes the
 * header's value, and the header the slot's address. One pass then gives every object its new
 * address and writes that to its chain of slots, and a second moves the objects. It needs no
 * memory.
 *
 * It runs inside a pause, between cycles and with no young objects. */
#ifndef HEAP_GC_SLIDE_H
#define HEAP_GC_SLIDE_H

#include "heap/gc/worklist.h"
#include "heap/memory/tag.h"

typedef struct slide_group {
    heap *heap;
    block *first, *last;
    size_t block_count, live_bytes;
    worklist_segment *slots; /* that may refer into it, if it is part of a plan */
    size_t slot_count;
    bool cancelled;
    struct slide_group *next;
} slide_group;

/* Adds a block above those that it has, and stops allocation in it. */
void slide_group_add(slide_group *, block *);

/* Whether sliding would free a block, pins aside. */
bool slide_group_pays(const slide_group *);

/* Returns its blocks to ordinary use, as they are. */
void slide_group_dissolve(slide_group *);

/* Pins what cannot move, and threads the exact roots. */
void slide_begin(slide_group *);

/* Threads a slot if it refers into the group; a second time does nothing. A slot_visitor. */
void slide_thread(void *group, void **slot);

/* Moves the objects, and frees the blocks that are left empty. */
void slide_finish(slide_group *);

#endif
