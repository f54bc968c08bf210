/* Packing: moving a small heap's live objects into `malloc` memory between callbacks, so that the
 * heap itself can serve another isolate. No user frame remains then, so the roots are precise.
 *
 *   heap_unpack ──► callbacks ──► heap_pack ──► heap_clear, and it can be unpacked into again
 *                                     └───────► it cannot be packed, and stays the isolate's */
#ifndef HEAP_PACK_PACK_H
#define HEAP_PACK_PACK_H

#include "heap/heap.h"
#include <cay/detail/inline.h>

enum { MAX_RECORDED_PINS = 5 };

/* The zero value is a heap that has allocated nothing. */
typedef struct packed_heap {
    char *objects; /* contiguous, with references as if they began at `base` */
    char *base;
    void *state;
    uint64_t allocated_bytes;
    struct packed_extras *extras; /* what few heaps have; NULL until first needed */
    uint16_t size, capacity;
    /* With few pins, a heap that is unpacked at the same address need not look for its contexts. */
    uint16_t pin_count;
    uint16_t pin_offsets[MAX_RECORDED_PINS];
} packed_heap;

enum { MAX_PACKED_CONTEXTS = 128 };

/* The slots outside the heap that hold what was given to heap_pin. While the heap is packed they
 * are stale, and must not change. */
typedef struct context_slots {
    size_t count;
    void **slots[MAX_PACKED_CONTEXTS];
} context_slots;

/* Lists the slots of the heap's owner. Returns false if they are too many. */
typedef bool context_finder(void *owner, context_slots *);

typedef enum pack_result {
    PACK_DONE,
    PACK_TOO_LARGE, /* its live objects do not fit a block, or it exceeds its soft limit */
    PACK_PINNED,    /* it has a retained object, a root range, or a pin outside the slots */
    PACK_POSTPONED, /* a collection is in progress, or `malloc` failed */
    PACK_REFUSED    /* it has grown past the process limit, as cay_error_detail() says */
} pack_result;

/* Makes an empty heap the calling thread's, as heap_enter does, with a new owner and the contents
 * of `packed`. Fails only with CAY_NO_MEMORY; then destroy the heap. The managed contexts are
 * then those within `size` of `base`. `packed` keeps its buffers, for the next heap_pack to reuse.
 */
CAY_MUST_USE cay_status heap_unpack(heap *, packed_heap *packed, context_finder *, void *owner,
                                    const uint32_t *interrupt_flags, void *stack_base);

/* Of the calling thread's heap. After PACK_DONE it holds only garbage, and heap_clear must
 * follow. Otherwise nothing has changed. */
pack_result heap_pack(heap *, packed_heap *packed, context_finder *);

/* As heap_destroy, but leaves an empty heap where that is cheap. Returns whether it did. */
bool heap_clear(heap *);

/* Frees the buffers. If it has been packed since it was last unpacked, also releases its resources.
 */
void packed_heap_free(packed_heap *);

/* Takes a heap that stays its isolate's off the calling thread, and puts it on another. */
cay_mutator_ heap_suspend(void);
void heap_resume(heap *, const cay_mutator_ *suspended, void *stack_base);

/* Whether it has had a resource whose destructor must run on the calling thread. */
bool heap_is_thread_bound(const heap *);

/* Garbage included. */
size_t heap_get_used_bytes(const heap *);

#endif
