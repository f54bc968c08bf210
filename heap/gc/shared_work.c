/* The shared worklist, its lock, and requests for GC workers. */
#include "heap/gc/shared_work.h"

#include "base/os.h"
#include "base/shared_thread.h"
#include "heap/state.h"

enum { SPINS_BEFORE_YIELD = 200 };

void shared_work_lock(shared_work *shared) {
    for (unsigned spins = 0; !shared_work_try_lock(shared); spins++) {
        if (spins < SPINS_BEFORE_YIELD)
            ck_pr_stall();
        else
            os_yield();
    }
}

void shared_work_await_workers(shared_work *shared) {
    for (bool is_busy = shared_work_has_worker(shared); is_busy;) {
        shared_work_lock(shared);
        is_busy = shared->busy_worker_count;
        shared_work_unlock(shared);
        if (!is_busy) return;
        (void)shared_thread_leave();
        os_yield();
    }
}

void shared_work_push(marker *m, worklist_segment **stack) {
    shared_work *shared = &m->heap->shared;
    shared->condemned = m->condemned;
    while (*stack) {
        worklist_segment *top = *stack;
        *stack = top->next;
        if (!top->count) {
            segment_cache_release(m->segments, top);
            continue;
        }
        top->next = shared->segments;
        shared->segments = top;
        store_relaxed(&shared->segment_count, shared->segment_count + 1);
    }
}

worklist_segment *shared_work_pop(heap *h) {
    shared_work *shared = &h->shared;
    worklist_segment *segment = shared->segments;
    if (!segment) return NULL;
    shared->segments = segment->next;
    segment->next = NULL;
    store_relaxed(&shared->segment_count, shared->segment_count - 1);
    return segment;
}

bool shared_work_request_extra_worker(heap *h) {
    shared_work *shared = &h->shared;
    fetch_add(&shared->requested_worker_count, 1);
    fetch_add(&shared->references, 1);
    if (h->host->request_gc_worker(h)) return true;
    fetch_add(&shared->references, -1);
    fetch_add(&shared->requested_worker_count, -1);
    return false;
}

bool shared_work_request_worker(heap *h) {
    return h->use_gc_workers &&
           (shared_work_has_worker(&h->shared) || shared_work_request_extra_worker(h));
}

void shared_work_request_prefault(heap *h, size_t count) {
    store_relaxed(&h->shared.prefault_block_count, count);
    shared_work_request_worker(h);
}
