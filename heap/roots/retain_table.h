/* The reference counts of one block's retained and pinned objects. A table for each block keeps
 * every table small.
 *
 * An interior pointer can have the low bits of an integer or a double, so any value that points
 * into the heap is counted. If it was a number after all, it acts as a conservative root, its table
 * is dropped when the block is freed, and a decrement that finds no count is ignored. */
#ifndef HEAP_ROOTS_RETAIN_TABLE_H
#define HEAP_ROOTS_RETAIN_TABLE_H

#include "heap/memory/block.h"
#include "heap/roots/stack.h"

typedef enum count_kind { COUNT_RETAINS, COUNT_PINS } count_kind;

typedef struct retain_entry {
    uint32_t key; /* the pointer's offset from the block's base; 0 if the entry is empty */
    uint32_t object_offset; /* likewise of its object, or 0 until a collection has found that */
    uint32_t counts[2];
} retain_entry;

/* Open addressing, at most half full. */
typedef struct retain_table {
    list_node link; /* in its heap's tables, or in those of abandoned blocks */
    block *block;
    size_t count, capacity;
    uint32_t marked_in_cycle;
    retain_entry entries[];
} retain_table;

enum { RETAIN_TABLE_FIRST_CAPACITY = 8 };

/* These return a table in no list, or nullptr if there is no memory. The second copies `table`. */
retain_table *retain_table_create(size_t capacity);
retain_table *retain_table_grow(const retain_table *table);

/* The block whose table counts `pointer`: for a large object, its first. */
static inline block *retain_get_block(const void *pointer) {
    block *b = block_of(pointer);
    return b->large ? b->large : b;
}

/* The table is less than half full. */
void retain_table_increment(retain_table *, const void *pointer, count_kind);

/* Returns false for a number that has no count, and aborts for a pointer. `table` may be null. */
bool retain_table_decrement(retain_table *table, const void *pointer, count_kind);

void retain_table_remove_pins(retain_table *);

/* Visits the objects that have a count in the block. Its objects must be committed. */
void retain_each_in_block(const block *, object_visitor, void *context);

/* Whether the object is retained or pinned. It is slow, for the debug modes. */
bool retain_is_counted(const void *object);

/* Likewise for one kind of count. */
void retain_table_visit_kind(retain_table *, count_kind, object_visitor, void *context);

#endif
