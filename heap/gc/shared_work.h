/* The work that an owner shares with GC workers. The owner never waits for the lock: when a GC
 * worker has it, or has been stopped with it, the owner keeps its work and tries again later. */
#ifndef HEAP_GC_SHARED_WORK_H
#define HEAP_GC_SHARED_WORK_H

#include "heap/gc/mark.h"
#include "heap/gc/sweep.h"

typedef struct shared_work {
    bool locked;
    /* Under the lock. The first two are also read without it, as hints. */
    size_t segment_count;
    unsigned busy_worker_count;
    worklist_segment *segments;
    uintptr_t condemned;
    size_t hole_min; /* constant during a sweep */
    list_node unswept;
    sweep_result swept;
    /* Atomic. */
    block *rescan, *weak_blocks;
    const void *foreign_suspect; /* a pointer into another heap that a marker has met */
    bool entries_deferred;
    bool abandoned;
    unsigned requested_worker_count;
    size_t prefault_block_count;
    size_t traced_bytes;
    uint64_t tracing_time, worker_traced_bytes;
    unsigned references; /* the owner, and each GC worker requested */
} shared_work;

static inline bool shared_work_try_lock(shared_work *shared) {
    return !load_relaxed(&shared->locked) &&
           !__atomic_exchange_n(&shared->locked, true, __ATOMIC_ACQUIRE);
}

static inline void shared_work_unlock(shared_work *shared) {
    store_release(&shared->locked, false);
}

/* For GC workers. */
void shared_work_lock(shared_work *);

/* The heap is abandoned, so no GC worker takes new work. Returns once none holds any. */
void shared_work_await_workers(shared_work *);

/* Under the lock: moves the segments of `stack`, which is all or the bottom of the marker's, to the
 * shared worklist; or takes one from it (or NULL). */
void shared_work_push(marker *, worklist_segment **stack);
worklist_segment *shared_work_pop(heap *);

/* Whether a GC worker is at work or on its way. The acquire pairs with heap_finish_gc_work. */
static inline bool shared_work_has_worker(const shared_work *shared) {
    return load_acquire(&shared->requested_worker_count);
}

/* The owner asks for a GC worker unless it has one. Returns whether it now has. */
bool shared_work_request_worker(heap *);

/* A GC worker, or an owner that has one, has more work than is being taken. */
bool shared_work_request_extra_worker(heap *);

/* Asks a GC worker to prefault memory ahead of a heap that is growing. */
void shared_work_request_prefault(heap *, size_t count);

#endif
