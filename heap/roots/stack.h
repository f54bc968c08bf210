/* Conservative roots: the stack and registers. The objects that they point into cannot move. */
#ifndef HEAP_ROOTS_STACK_H
#define HEAP_ROOTS_STACK_H

#include "heap/heap.h"

typedef struct stack_roots {
    char *base; /* NULL for the thread's whole stack */
    char *top;  /* set only during a collection */
} stack_roots;

typedef void (*object_visitor)(void *context, void *object);

/* Calls `work` with the registers saved on the stack and `top` set just below them. */
void roots_with_stack(heap *, void (*work)(heap *));

/* Visits each committed object that the stack or an inline pin may refer to, in a block whose tag
 * masked by `mask` is `tag`. Only inside roots_with_stack. */
void roots_each_on_stack(heap *, uintptr_t mask, uintptr_t tag, object_visitor, void *context);

size_t roots_get_stack_bytes(const heap *);

#endif
