/* Gives a lightweight isolate a heap while it runs. Each scheduler thread lends one, and packs the
 * isolate's objects out of it afterwards. An isolate that is large, pinned, or costly to pack as
 * often as it runs keeps the heap instead: it is then resident. */
#ifndef RUNTIME_SCHEDULER_LENT_HEAP_H
#define RUNTIME_SCHEDULER_LENT_HEAP_H

#include "heap/pack/pack.h"
#include "runtime/member.h"

/* The cay_heap_options that a lent heap can have. */
typedef struct lent_options {
    size_t limit_bytes;
    uint32_t pause_aim; /* saturated */
    bool no_helpers;
} lent_options;

typedef struct lent_heap {
    union {
        packed_heap packed;
        cay_mutator_ suspended; /* while it is resident and not running */
    };
    lent_options options;
    uint64_t ran_at; /* when it last ran user code */
} lent_heap;

void lent_heap_init(lent_heap *, const cay_heap_options *);

/* Makes the isolate's heap the calling thread's. After an error it has none, and must end. */
CAY_MUST_USE cay_status lent_heap_attach(lent_heap *, isolate_member *, void *stack_base);

/* Takes the heap off the thread. Returns when the isolate should run again for the sake of its
 * heap, or CAY_FOREVER. */
uint64_t lent_heap_detach(lent_heap *, isolate_member *, uint64_t now);

/* For an isolate that stays on its thread from now on. */
void lent_heap_keep(lent_heap *, isolate_member *);

/* Frees the heap of a closed isolate, which is attached unless attaching failed. */
void lent_heap_release(lent_heap *, isolate_member *);

/* Frees the heaps that the calling thread has for lending. */
void lent_heap_free(void);

/* The begin_collection hook of a heap_host. */
void lent_heap_begin_collection(void *owner, uint64_t predicted_duration);

#endif
