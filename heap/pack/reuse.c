/* Reuses one heap for many isolates: fills it from a packed heap, and empties it again. An empty
 * heap's mutator cursor is closed, or at the start of its only block. */
#include "heap/frozen/frozen.h"
#include "heap/pack/extras.h"
#include "heap/pack/pack.h"
#include <stdlib.h>
#include <string.h>

static_assert((int)MAX_RECORDED_PINS <= INLINE_PINS_MAX);

enum { MAX_REUSED_BLOCKS = 7, POISON = 0xd6 };

/* Unpacking. */

typedef struct relocation {
    uintptr_t base; /* pointers in (base, base + size] are into the packed objects */
    size_t size;
    ptrdiff_t offset;
} relocation;

static inline bool relocate(const relocation *self, void **slot) {
    if ((uintptr_t)*slot - 1 - self->base >= self->size) return false;
    *slot = (void *)((uintptr_t)*slot + self->offset);
    return true;
}

static void relocate_objects(const relocation *self, char *start) {
    for (char *next = start; next < start + self->size;) {
        void **slots = object_slots(next + WORD_BYTES);
        uint64_t header = *header_of(slots);
        for (size_t i = 0, count = header_references(header); i < count; i++)
            if (is_object(slots[i])) relocate(self, &slots[i]);
        next += header_bytes(header);
    }
}

/* The isolate has not asked for the block, so no limit refuses it. */
[[gnu::cold]] static bool open_block(heap *h) {
    h->mutator.young = !is_pretenuring(h);
    h->quota.may_overdraw = true;
    bool is_open = cursor_refill(h, &h->mutator, WORD_BYTES);
    h->quota.may_overdraw = false;
    return is_open;
}

static inline void load_objects(heap *h, const packed_heap *packed) {
    cursor *c = &h->mutator;
    if (!c->start) __builtin_unreachable(); /* the cursor is in a block */
    if (packed->size) copy_words(c->start, packed->objects, packed->size);
    c->top = c->start + packed->size;
    c->limit = c->start + min_u64(packed->size + CHUNK_BYTES, BLOCK_BYTES);
    cay_current_ = (cay_mutator_){.top = c->top,
                                  .limit = h->debug & DEBUG_INTERLEAVE ? nullptr : c->limit,
                                  .barrier_free_start = (uintptr_t)c->start,
                                  .barrier_free_bytes = BLOCK_BYTES};
    h->roots.state = packed->state;
}

static inline cay_status restore_context(heap *h, const relocation *moved, void **slot) {
    return relocate(moved, slot) ? heap_pin(h, *slot) : CAY_OK;
}

/* The packed objects are relocated too, so that heap_pack can compare the two copies. */
[[gnu::noinline]] static cay_status relocate_and_load(heap *h, packed_heap *packed,
                                                      context_finder *find_contexts) {
    if (unlikely(!h->mutator.block) && !open_block(h))
        return error_set(CAY_NO_MEMORY, "cannot allocate a block to run a lightweight isolate in");
    relocation moved = {(uintptr_t)packed->base, packed->size,
                        (ptrdiff_t)((uintptr_t)h->mutator.start - (uintptr_t)packed->base)};
    if (moved.offset) relocate_objects(&moved, packed->objects);
    relocate(&moved, &packed->state);
    packed->base = h->mutator.start;
    load_objects(h, packed);

    context_slots contexts;
    contexts.count = 0;
    if (packed->pin_count) find_contexts(h->owner, &contexts);
    cay_status status = CAY_OK;
    for (size_t i = 0; i < contexts.count; i++)
        if (restore_context(h, &moved, contexts.slots[i])) status = CAY_NO_MEMORY;
    packed_extras *extras = packed->extras;
    if (likely(!extras) || status) return status;

    status = restore_context(h, &moved, &extras->soft_limit.context);
    if (status) return status;
    for (size_t i = 0; i < extras->locals.count; i++) relocate(&moved, &extras->locals.slots[i]);
    extras_restore(h, extras, moved.offset);
    return CAY_OK;
}

cay_status heap_unpack(heap *h, packed_heap *packed, context_finder *find_contexts, void *owner,
                       const uint32_t *interrupt_flags, void *stack_base) {
    h->owner = owner;
    h->interrupt_flags = interrupt_flags;
    h->stack.base = stack_base;
    current_heap = h;
    cay_status status = CAY_OK;
    if (packed->base != h->mutator.start || !packed->base || packed->extras ||
        packed->pin_count > MAX_RECORDED_PINS) {
        status = relocate_and_load(h, packed, find_contexts);
    } else {
        load_objects(h, packed);
        h->retains.inline_pin_count = packed->pin_count;
        for (size_t i = 0; i < packed->pin_count; i++)
            h->retains.inline_pins[i] = packed->base + packed->pin_offsets[i];
    }
    h->retains.contexts_changed = false;
    /* Committing the unpacked objects counts them again. */
    h->stats.allocated_bytes = packed->allocated_bytes - packed->size;
    return status;
}

/* Emptying. */

/* Whether no other thread knows the heap, and nothing but allocation has changed it. */
static inline bool is_reusable(const heap *h) {
    return !h->report.cause && !h->policy.released_at && !h->remembered.count &&
           h->quota.held_blocks <= MAX_REUSED_BLOCKS && !h->retains.totals[COUNT_RETAINS] &&
           !h->roots.ranges && !h->finalizers.has_thread_bound && !h->retains.inline_pin_count &&
           !h->retains.totals[COUNT_PINS];
}

[[gnu::noinline]] static void clear_extras(heap *h) {
    heap_reset_settings(h);
    free((void *)h->roots.locals.slots);
    h->roots.locals = (root_range){};
    h->stack.top = __builtin_frame_address(0); /* destructors must not allocate */
    cay_current_.limit = nullptr;
    resource_handles_destroy_all(h);
    h->stack.top = nullptr;
    frozen_discard(h->frozen);
    h->frozen = nullptr;
    h->stats = (cay_heap_stats){};
}

static void release_blocks(heap *h, space *from) {
    while (!list_is_empty(&from->blocks)) {
        block *b = block_in(from->blocks.next);
        space_remove(from, b);
        quota_release_block(h, b);
    }
}

[[gnu::noinline]] static void clear_blocks(heap *h) {
    heap_close_cursors(h);
    release_blocks(h, &h->young);
    release_blocks(h, &h->old);
}

bool heap_clear(heap *h) {
    if (unlikely(!is_reusable(h))) {
        heap_destroy(h);
        return false;
    }
    h->report.published = nullptr;
    if (unlikely(heap_has_extras(h))) clear_extras(h);
    if (unlikely(h->quota.pressure.is_registered)) pressure_unregister(h);
    if (unlikely(h->debug & DEBUG_PACK) && h->mutator.block)
        memset(h->mutator.start, POISON, (size_t)(cay_current_.top - h->mutator.start));
    if (unlikely(h->young.bytes | h->old.bytes || h->medium.block ||
                 h->young.block_count + h->old.block_count > 1))
        clear_blocks(h);
    h->policy.since_pace = h->policy.since_initial_mark = h->policy.overwrites = 0;
    h->policy.wasted_since_initial_mark = 0;
    h->finalizers.young_native_bytes = h->finalizers.young_handle_count = 0;
    h->mutator.top = h->mutator.start;
    h->quota.overdrawn = false;
    cay_current_ = (cay_mutator_){};
    current_heap = nullptr;
    return true;
}

/* Resident heaps. */

cay_mutator_ heap_suspend(void) {
    cay_mutator_ suspended = cay_current_;
    cay_current_ = (cay_mutator_){};
    current_heap = nullptr;
    return suspended;
}

void heap_resume(heap *h, const cay_mutator_ *suspended, void *stack_base) {
    current_heap = h;
    h->stack.base = stack_base;
    cay_current_ = *suspended;
}

bool heap_is_thread_bound(const heap *h) { return h->finalizers.has_thread_bound; }

size_t heap_get_used_bytes(const heap *h) { return heap_used_bytes(h); }
