/* The slow path of the write barrier: the remembered set, the SATB log and compaction slots. */
#include "heap/gc/barrier.h"

#include "heap/gc/compact.h"
#include "heap/gc/mark.h"
#include "heap/gc/scavenge.h"
#include "heap/gc/verify.h"
#include "heap/mistakes/quarantine.h"

static CAY_NORETURN __attribute__((noinline)) void refuse_store(const heap *h, void **slot,
                                                                const void *value) {
    if (is_frozen_pointer(slot))
        heap_raise(CAY_FROZEN, "cannot store into a frozen object (slot %p); see cay_clone",
                   (void *)slot);
    quarantine_check_pointer((char *)slot + 1);
    quarantine_check_pointer(value);
    if (!heap_owns_tag(h, tag_at(slot)))
        error_abort("a store into an object that is not in this isolate's heap");
    verify_fail_at(slot, tag_of(value) ? "is being set to an object of another isolate's heap"
                                       : "is being set to a pointer that is no managed object");
}

[[gnu::noinline]] static void store_with_barrier(void **slot, void *value) {
    heap *h = heap_current();
    uintptr_t container_tag = tag_at(slot);
    if (container_tag == h->young_tag) {
        store_release(slot, value);
        return;
    }
    uintptr_t value_tag = !is_immediate(value) ? tag_of(value) : (uintptr_t)h;
    if (unlikely(!heap_owns_tag(h, container_tag) ||
                 (!heap_owns_tag(h, value_tag) && !is_frozen_pointer(value))))
        refuse_store(h, slot, value);

    h->policy.overwrites++;
    /* The slot is often not in the cache, so it is read only if what it held can matter. */
    void *overwritten = is_marking(h) || value_tag & TAG_YOUNG ? *slot : NULL;
    store_release(slot, value);
    if (value_tag & TAG_YOUNG) {
        /* A slot that held a young object is remembered already. */
        if (is_young(overwritten)) return;
        if (unlikely(!remembered_set_add(h, slot))) promote_in_place(h);
    } else if (unlikely(value_tag & TAG_SLIDING)) {
        compact_note_slot(h, slot);
    }
    if (is_object(overwritten) && is_marking(h)) mark_log(h, overwritten);
}

static inline bool is_in_current_hole(const void *value) {
    return (uintptr_t)value % WORD_BYTES == 0 &&
           (uintptr_t)inside(value) - cay_current_.barrier_free_start <
               cay_current_.barrier_free_bytes;
}

/* When one new object replaces another, as at the tail of a queue, the earlier store has recorded
 * the slot, and neither object needs marking. */
void cay_store_slow_(void **slot, void *value) {
    if (cay_current_.barrier_free_bytes <= BLOCK_BYTES && is_in_current_hole(value) &&
        is_in_current_hole(*slot))
        store_release(slot, value);
    else
        store_with_barrier(slot, value);
}
