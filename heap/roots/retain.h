/* Counted roots: the objects that C code has retained, and the pinned contexts of callbacks. They
 * do not move. */
#ifndef HEAP_ROOTS_RETAIN_H
#define HEAP_ROOTS_RETAIN_H

#include "heap/roots/retain_table.h"

enum { INLINE_PINS_MAX = 8 };

typedef struct retain_set {
    /* The first few pins need no table. They are visited with the stack. */
    size_t inline_pin_count;
    void *inline_pins[INLINE_PINS_MAX];
    bool contexts_changed; /* one that is not NULL was pinned or unpinned since heap_unpack */
    list_node tables;
    retain_table *cached_table;
    size_t totals[2]; /* the sums of the tables' counts */
    ck_stack_t remote_releases;
    void **autoreleased; /* pools are ranges of this stack */
    size_t autoreleased_count, autoreleased_capacity;
} retain_set;

/* Allocates a table in advance, so that the first retains need no memory. */
bool retain_prepare(heap *);

void retain_each_of_kind(const heap *, count_kind, object_visitor, void *context);

/* Queues the objects of one more table for marking. Returns false after the last. */
bool retain_mark_next_table(heap *);

/* Returns the current heap if `value` takes a count in it, or nullptr for an immediate. Aborts for
 * any other pointer, naming `call`. */
heap *retain_get_counting_heap(const void *value, const char *call);

/* The owner's cay_release of a pointer into its heap. */
void retain_release_own(heap *, void *pointer);

/* A block that has a table is being freed, so its counts were of numbers. */
void retain_drop_table(heap *, block *);

#endif
