/* The slow paths of allocation. */
#include "heap/allocate.h"

#include "heap/gc/barrier.h"
#include "heap/gc/stress.h"
#include <string.h>

__thread cay_mutator_ cay_current_;

enum { MEDIUM_CURSOR_MIN_BLOCKS = 4, SHORT_RUN_BLOCKS = 4 };

static void set_barrier_free_range(const char *start, const char *end) {
    cay_current_.barrier_free_start = (uintptr_t)start;
    cay_current_.barrier_free_bytes = (uintptr_t)(end - start);
}

static void update_barrier_free_range(const heap *h, const char *start, const char *end) {
    if (barrier_is_needless(h)) {
        /* Every address but the frozen range, by wrapping around. */
        size_t frozen_bytes = load_acquire(&frozen_range.bytes);
        cay_current_.barrier_free_start = load_relaxed(&frozen_range.start) + frozen_bytes;
        cay_current_.barrier_free_bytes = UINTPTR_MAX - frozen_bytes;
    } else if (cay_current_.barrier_free_start + cay_current_.barrier_free_bytes !=
                   (uintptr_t)end ||
               cay_current_.barrier_free_start > (uintptr_t)start) {
        set_barrier_free_range(start, end);
    }
}

/* Objects larger than a chunk have their own cursor. They then skip no small holes, and the small
 * objects that are allocated between them, which may stay pinned, share their blocks. */
static void *attempt_medium(heap *h, size_t bytes) {
    cursor *c = &h->medium;
    c->young = !is_pretenuring(h);
    char *memory = cursor_refill(h, c, bytes);
    if (!memory) return nullptr;
    update_barrier_free_range(h, memory, c->end);
    cay_current_.limit = nullptr; /* the next small object moves the range back */
    return memory;
}

static void *attempt_small(heap *h, void *context) {
    size_t bytes = *(const size_t *)context;
    if (bytes > CHUNK_BYTES && h->quota.held_blocks >= MEDIUM_CURSOR_MIN_BLOCKS && !h->quota.region)
        return attempt_medium(h, bytes);
    cursor *c = &h->mutator;
    c->young = !is_pretenuring(h);
    char *memory = cursor_refill(h, c, bytes);
    if (!memory) {
        cay_current_ = (cay_mutator_){};
        return nullptr;
    }
    update_barrier_free_range(h, memory, c->end);
    cay_current_.top = c->top;
    cay_current_.limit = unlikely(h->debug & DEBUG_INTERLEAVE) ? nullptr : c->limit;
    return memory;
}

/* Moves on to the next hole of the cursor's batch. Whoever needs the full slow path has cleared
 * cay_current_.limit. */
static inline char *advance_mutator(heap *h, size_t bytes) {
    cursor *c = &h->mutator;
    if (!cay_current_.limit || cay_current_.limit != c->end || bytes > CHUNK_BYTES) return nullptr;
    c->top = cay_current_.top;
    char *memory = cursor_advance(c, bytes);
    if (!memory) return nullptr;
    if (cay_current_.barrier_free_bytes <= BLOCK_BYTES) set_barrier_free_range(memory, c->end);
    cay_current_.top = c->top;
    cay_current_.limit = c->limit;
    return memory;
}

void allocate_pace(heap *h, size_t bytes) {
    collect_refuse_in_destructor(h);
    heap_commit_allocated(h);
    if (unlikely(h->debug & DEBUG_INTERLEAVE)) stress_step(h);
    if (h->policy.since_pace + bytes >= BLOCK_BYTES) collect_as_due(h);
}

void allocate_poll(heap *h) {
    if (unlikely(pressure_has_requests(&h->quota.pressure))) pressure_serve(h);
    if (unlikely(load_relaxed(h->interrupt_flags))) h->host->poll(h->owner);
}

static void *refuse_allocation(heap *h, size_t bytes, size_t used_bytes) {
    policy_reset_thrashing(h);
    if (bytes <= h->quota.limit_bytes && pressure_explain_refusal(h)) return nullptr;
    if (bytes > quota_get_available_bytes(h) || h->quota.region ||
        quota_get_available_bytes(h) < BLOCK_BYTES)
        error_set(CAY_NO_MEMORY, "%zu more bytes do not fit the limit of %zu, with %zu in use",
                  bytes, h->quota.limit_bytes, used_bytes);
    else
        error_set(CAY_NO_MEMORY, "the system refused memory for %zu bytes", bytes);
    return nullptr;
}

/* *used_bytes is read before the last attempt, which may leave garbage if it fails. */
static void *attempt_after_collecting(heap *h, allocation_fn attempt, void *context,
                                      size_t *used_bytes) {
    for (limit_step step = h->cycle.phase == GC_IDLE ? LIMIT_COLLECT_FULLY : LIMIT_FINISH_CYCLE;
         step < LIMIT_COMPACT; step++) {
        collect_at_limit(h, step);
        void *result = attempt(h, context);
        if (result) return result;
    }
    collect_at_limit(h, LIMIT_COMPACT);
    *used_bytes = heap_used_bytes(h);
    return pressure_attempt(h, attempt, context);
}

/* Returns whether the soft-limit callback freed enough to go on. Otherwise it sets the cause. */
static bool recover_from_thrashing(heap *h) {
    size_t used_bytes = heap_used_bytes(h);
    policy_reset_thrashing(h);
    if (soft_limit_run_now(h)) {
        collect_fully(h, "memory limit");
        if (heap_used_bytes(h) < used_bytes / 16 * 15) return true;
    }
    error_set(CAY_NO_MEMORY,
              "the heap is thrashing: with %zu bytes in use under the limit of %zu, collection "
              "takes most of the time and frees almost nothing",
              used_bytes, quota_get_limit(h));
    return false;
}

void *allocate_or_reclaim(heap *h, size_t bytes, bool may_evict, allocation_fn attempt,
                          void *context) {
    if (unlikely(policy_is_thrashing(h)) && may_evict && !recover_from_thrashing(h)) return nullptr;
    void *result = attempt(h, context);
    if (likely(result)) return result;
    if (h->quota.overdrawn && h->host->can_unwind(h->owner)) h->quota.overdrawn = false;
    size_t used_bytes = heap_used_bytes(h);
    if (bytes > h->quota.limit_bytes || h->quota.overdrawn)
        return refuse_allocation(h, bytes, used_bytes);
    result = attempt_after_collecting(h, attempt, context, &used_bytes);
    if (!result && may_evict && soft_limit_run_now(h)) {
        heap_close_cursors(h);
        result = attempt_after_collecting(h, attempt, context, &used_bytes);
    }
    return result ? result : refuse_allocation(h, bytes, used_bytes);
}

void *allocate_room(heap *h, void *bytes) {
    return quota_make_available(h, *(const size_t *)bytes) ? h : NULL;
}

void allocate_fail(heap *h) {
    h->host->fail(h->owner, CAY_NO_MEMORY);
    h->quota.overdrawn = true;
}

[[gnu::noinline]] static void *allocate(heap *h, size_t bytes, bool may_fail, allocation_fn attempt,
                                        void *context) {
    allocate_poll(h);
    allocate_pace(h, bytes);
    void *result = allocate_or_reclaim(h, bytes, true, attempt, context);
    if (likely(result) || may_fail) return result;
    allocate_fail(h);
    h->quota.may_overdraw = true;
    result = attempt(h, context);
    h->quota.may_overdraw = false;
    if (!result) error_abort("%s, where the isolate cannot be failed", cay_error_detail());
    return result;
}

char *cay_allocate_slow_(size_t bytes, bool may_fail) {
    heap *h = heap_current();
    char *memory = advance_mutator(h, bytes);
    return memory ? memory : allocate(h, bytes, may_fail, attempt_small, &(size_t){bytes});
}

char *allocate_small_quietly(heap *h, size_t bytes) {
    allocate_pace(h, bytes);
    return allocate_or_reclaim(h, bytes, false, attempt_small, &bytes);
}

typedef struct large_request {
    uint64_t header;
    bool zeroed;
} large_request;

/* A single block comes from the heap's cache, as the nursery's do. In a short run, most of the last
 * block may lie past the object, and is not zeroed. */
static block *acquire_large_blocks(heap *h, size_t bytes, bool zeroed) {
    size_t count = blocks_for(bytes);
    if (count > SHORT_RUN_BLOCKS) return quota_acquire_run(h, count, zeroed);
    block *run = count == 1 ? quota_acquire_block(h) : quota_acquire_run(h, count, false);
    if (!run) return nullptr;
    if (count == 1) block_make_large(run, 1);
    if (zeroed) memset(run->base, 0, bytes);
    return run;
}

/* A large array is allocated old, since a scavenge would have to read all of it in one pause. */
static void *attempt_large(heap *h, void *context) {
    const large_request *request = context;
    block *run = acquire_large_blocks(h, header_bytes(request->header), request->zeroed);
    if (!run) return NULL;
    void *object = run->base + WORD_BYTES;
    *header_of(object) = request->header;
    space_add(h, run, !is_pretenuring(h) && !header_references(request->header));
    h->policy.since_pace += block_used(run);
    h->stats.allocated_bytes += block_used(run);
    return object;
}

void *allocate_sequence(unsigned shape, size_t length, bool zeroed, bool may_fail) {
    if (unlikely(length > CAY_MAX_LENGTH)) {
        error_set(CAY_NO_MEMORY, "a length of %zu is more than CAY_MAX_LENGTH", length);
        if (may_fail) return NULL;
        heap_raise(CAY_NO_MEMORY, "%s", cay_error_detail());
    }
    uint64_t header = (uint64_t)length << CAY_LENGTH_SHIFT_ | shape;
    size_t bytes = header_bytes(header);
    zeroed |= shape == CAY_SHAPE_ARRAY_;
    if (bytes > SMALL_OBJECT_MAX)
        return allocate(heap_current(), bytes, may_fail, attempt_large,
                        &(large_request){header, zeroed});
    return zeroed ? cay_allocate_zeroed_(header, bytes - WORD_BYTES, may_fail)
                  : cay_allocate_(header, bytes - WORD_BYTES, may_fail);
}

void *cay_sequence_new_(unsigned shape, size_t length, bool may_fail) {
    return allocate_sequence(shape, length, true, may_fail);
}
