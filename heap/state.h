/* The layout of a heap, which composes its modules' state, and the invariants that span modules.
 * Only heap/ includes this header.
 *
 * Young generation. Every slot of an old object that refers to a young one is in the remembered
 * set. While the heap is pretenuring there are no young objects.
 *
 * Old generation. The owner drives one snapshot-at-the-beginning (SATB) cycle at a time:
 *
 *   GC_IDLE ─initial mark─► GC_MARKING ─► GC_EPHEMERONS ─► GC_CLEARING ─► GC_SWEEPING ─► GC_IDLE
 *
 * The initial mark condemns every old block, and takes all young objects as roots. Whatever was
 * reachable then gets marked, because the write barrier logs each overwritten reference; a later
 * object is in a block that is not condemned, or is marked when it is committed. So marking never
 * visits a young object. The remembered slots of unmarked objects are dropped before the sweep.
 *
 * Threads. Only the owner writes or moves objects. A GC worker reads the objects of condemned
 * blocks, which stay in place until marking has ended, and it ends only when no GC worker holds
 * work. A slot is stored with release and loaded by markers with acquire, so a marker sees a whole
 * object. It may load a stale pointer to a young object, but no block becomes condemned after the
 * initial mark, so the tag check rejects that pointer. Everything else passes between the owner and
 * GC workers under the lock of `shared`, for which the owner never waits.
 */
#ifndef HEAP_STATE_H
#define HEAP_STATE_H

#include "base/arithmetic.h"
#include "heap/current.h"
#include "heap/debug.h"
#include "heap/frozen/references.h"
#include "heap/gc/collect.h"
#include "heap/gc/compact.h"
#include "heap/gc/cycle.h"
#include "heap/gc/finalizer.h"
#include "heap/gc/policy.h"
#include "heap/gc/remembered_set.h"
#include "heap/gc/shared_work.h"
#include "heap/memory/cursor.h"
#include "heap/memory/quota.h"
#include "heap/memory/tag.h"
#include "heap/report.h"
#include "heap/roots/remote_release.h"
#include "heap/roots/retain.h"
#include "heap/roots/slots.h"
#include "heap/soft_limit.h"

struct heap {
    uintptr_t young_tag, old_tag;
    const uint32_t *interrupt_flags;
    unsigned debug;
    bool use_gc_workers;
    cursor mutator; /* while it is open, `top` is in cay_current_ */
    cursor medium;  /* the mutator's, for objects larger than a chunk */
    cursor promotion;
    space young, old;
    remembered_set remembered;
    segment_cache segments;
    cycle cycle;
    policy policy;
    compaction_plan plan;
    quota quota;
    stack_roots stack;
    root_slots roots;
    retain_set retains;
    finalizer_set finalizers;
    frozen_references *frozen; /* null until it first holds a frozen area */
    soft_limit soft_limit;
    pause_request pause;
    reporter report;
    cay_heap_stats stats; /* only the counters */
    heap_scratch scratch;
    uint64_t random;
    uint32_t last_hash;
    const heap_host *host;
    void *owner;

    char cache_line_padding[LINE_BYTES]; /* GC workers write what follows */
    shared_work shared;
};

static inline bool is_marking(const heap *h) {
    return h->cycle.phase == GC_MARKING || h->cycle.phase == GC_EPHEMERONS;
}

static inline bool is_pretenuring(const heap *h) { return h->policy.pretenure_remaining_bytes > 0; }

static inline size_t heap_used_bytes(const heap *h) {
    return h->young.bytes + h->old.bytes + h->finalizers.native_bytes;
}

/* The first old block at or after `address`. Each block of a large object counts. */
static inline block *next_old_block(const heap *h, const char *address) {
    return block_allocator_find(h->quota.region, address, ~(uintptr_t)(TAG_PARITY | TAG_SLIDING),
                                (uintptr_t)h);
}

/* Likewise in either generation. */
static inline block *next_block(const heap *h, const char *address) {
    return block_allocator_find(h->quota.region, address, ~(uintptr_t)TAG_BITS, (uintptr_t)h);
}

#endif
