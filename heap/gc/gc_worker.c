/* What a GC worker thread does for a heap: prefaulting, marking and sweeping. */
#include "heap/state.h"

#define WORK_QUANTUM CAY_US(400)

static void set_busy(heap *h, int change) {
    store_relaxed(&h->shared.busy_worker_count, h->shared.busy_worker_count + (unsigned)change);
}

/* Each is entered with the lock held, and returns with it. */

static void mark_shared_segment(heap *h) {
    segment_cache segments = {0};
    marker m = {h, shared_work_pop(h), &segments, h->shared.condemned, false};
    shared_work_unlock(&h->shared);
    mark_drop_marked(&m);
    mark_drain(&m, cay_now() + WORK_QUANTUM);
    shared_work_lock(&h->shared);
    shared_work_push(&m, &m.stack);
    shared_work_unlock(&h->shared);
    segment_cache_clear(&segments);
    shared_work_lock(&h->shared);
}

static void sweep_shared_batch(heap *h) {
    list_node batch;
    sweep_result result;
    sweep_take_batch(h, &batch, SWEEP_WORKER_BATCH);
    uintptr_t condemned = h->shared.condemned;
    shared_work_unlock(&h->shared);
    sweep_batch(h, &batch, condemned, &result);
    shared_work_lock(&h->shared);
    sweep_merge(&h->shared.swept, &result);
}

bool heap_run_gc_work(heap *h, const char **phase) {
    shared_work *shared = &h->shared;
    if (load_relaxed(&shared->abandoned)) return false;
    size_t prefault_count = load_relaxed(&shared->prefault_block_count);
    if (prefault_count && block_allocator_prefault(prefault_count)) {
        *phase = "touch memory";
        return true;
    }
    if (prefault_count) store_relaxed(&shared->prefault_block_count, 0);
    shared_work_lock(&h->shared);
    bool marking = shared->segments != NULL;
    bool has_work =
        !load_relaxed(&shared->abandoned) && (marking || !list_is_empty(&shared->unswept));
    if (has_work) {
        *phase = marking ? "mark" : "sweep";
        set_busy(h, 1);
        (marking ? mark_shared_segment : sweep_shared_batch)(h);
        set_busy(h, -1);
    }
    shared_work_unlock(&h->shared);
    return has_work;
}
