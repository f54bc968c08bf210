/* Acquires and caches a heap's blocks within its own limit and the process limit. */
#include "heap/memory/quota.h"

#include "heap/gc/shared_work.h"
#include "heap/mistakes/quarantine.h"
#include "heap/state.h"

enum {
    MIN_HUGE_HEAP_BLOCKS = 128, /* a smaller heap would waste much of a huge page */
    HUGE_PAGE_BLOCKS = 64,
    MAX_PREFAULTED_BLOCKS = 256,
    MAX_BATCH_BLOCKS = 16,
    MIN_PURGING_RUN_BLOCKS = 32
};

static size_t get_charged_bytes(const heap *h) {
    return h->quota.held_blocks * BLOCK_BYTES + h->finalizers.native_bytes;
}

size_t quota_get_limit(const heap *h) {
    if (h->quota.region) return h->quota.limit_bytes;
    return min_u64(h->quota.limit_bytes, get_charged_bytes(h) + pressure_get_available_bytes(h));
}

size_t quota_get_available_bytes(const heap *h) {
    return saturating_sub(quota_get_limit(h),
                          get_charged_bytes(h) - h->quota.cached_count * BLOCK_BYTES);
}

size_t quota_get_nursery_bytes(const heap *h) {
    const quota *q = &h->quota;
    if (!q->region) return quota_get_available_bytes(h);
    return min_u64(quota_get_available_bytes(h), (q->region_blocks - q->region_held) * BLOCK_BYTES);
}

/* The blocks that the heap may still acquire outside its region. */
static size_t get_remaining_allowance(const quota *q) {
    return saturating_sub(q->limit_bytes / BLOCK_BYTES - q->region_blocks,
                          q->held_blocks - q->region_held);
}

size_t quota_get_longest_run(const heap *h) {
    const quota *q = &h->quota;
    size_t available_count = quota_get_available_bytes(h) / BLOCK_BYTES;
    if (!q->region) return available_count;
    return min_u64(available_count,
                   max_u64(region_longest_run(q->region), get_remaining_allowance(q)));
}

static bool fits_own_limit(const heap *h, size_t bytes) {
    return get_charged_bytes(h) <= h->quota.limit_bytes &&
           bytes <= h->quota.limit_bytes - get_charged_bytes(h);
}

bool quota_make_available(heap *h, size_t bytes) {
    if (!fits_own_limit(h, bytes)) quota_trim_cache(h, 0, SIZE_MAX);
    return fits_own_limit(h, bytes);
}

bool quota_admit(heap *h, size_t bytes) {
    if (!quota_make_available(h, bytes)) return false;
    if (likely(!bytes || pressure_admit(h, bytes))) return true;
    if (!h->quota.cached_count) return false;
    quota_trim_cache(h, 0, SIZE_MAX);
    return pressure_admit(h, bytes);
}

static bool may_acquire_from_process(heap *h, size_t count) {
    if (h->quota.may_overdraw) return true;
    return quota_make_available(h, count * BLOCK_BYTES) &&
           count <= get_remaining_allowance(&h->quota) && quota_admit(h, count * BLOCK_BYTES);
}

static bool is_large(const heap *h, size_t added_count) {
    return !h->quota.region && h->quota.held_blocks + added_count >= MIN_HUGE_HEAP_BLOCKS;
}

/* The owner faults in a huge page itself only if it needs that much at once, or if no GC worker
 * will and such faults are fast. Otherwise it uses small pages until prefaulted blocks arrive. */
static block_request make_process_request(const heap *h, size_t count) {
    bool has_worker = shared_work_has_worker(&h->shared);
    return (block_request){.huge = is_large(h, count) &&
                                   (count >= HUGE_PAGE_BLOCKS ||
                                    (!has_worker && block_allocator_has_fast_huge_pages()))};
}

void quota_add_blocks(heap *h, size_t count) {
    h->quota.held_blocks += count;
    pressure_publish_size(h);
}

static void count_acquired(heap *h, const block_request *request, size_t count) {
    quota *q = &h->quota;
    if (request->region) q->region_held += count;
    quota_add_blocks(h, count);
    if (!is_large(h, HUGE_PAGE_BLOCKS / 2)) return;
    q->released_blocks = true; /* prefaulted blocks must be purged too */
    if (request->faulted_segments || q->held_blocks > q->peak_blocks) {
        size_t prefault_count = policy_get_prefault_bytes(h) / BLOCK_BYTES;
        if (prefault_count >= HUGE_PAGE_BLOCKS / 2) shared_work_request_prefault(h, prefault_count);
    }
    q->peak_blocks = max_u64(q->peak_blocks, q->held_blocks);
}

static block *pop_cached_block(quota *q) {
    q->cached_count--;
    return block_in(list_pop_first(&q->cached));
}

/* Requires an empty cache, which takes all but one of the blocks. */
static block *acquire_batch(heap *h, block_request *request, size_t max_count) {
    quota *q = &h->quota;
    q->cached_count = block_allocator_acquire(request, max_count, &q->cached);
    count_acquired(h, request, q->cached_count);
    return q->cached_count ? pop_cached_block(q) : nullptr;
}

block *quota_acquire_region_block(heap *h) {
    quota_trim_cache(h, 0, SIZE_MAX);
    if (!quota_make_available(h, BLOCK_BYTES)) return nullptr;
    return acquire_batch(h, &(block_request){.region = h->quota.region}, 1);
}

block *quota_acquire_block(heap *h) {
    quota *q = &h->quota;
    block *b = q->region ? quota_acquire_region_block(h) : nullptr;
    if (b) return b;
    if (q->cached_count) return pop_cached_block(q);
    if (!may_acquire_from_process(h, 1)) return nullptr;
    size_t available_bytes =
        min_u64(quota_get_available_bytes(h),
                saturating_sub(process_memory_get_threshold(), process_memory_get_used()));
    size_t extra_count = min_u64(q->held_blocks, available_bytes / BLOCK_BYTES) / 8;
    block_request request = make_process_request(h, 1);
    return acquire_batch(h, &request, q->region ? 1 : min_u64(extra_count + 1, MAX_BATCH_BLOCKS));
}

/* If no resident run was long enough, as when an object grows by copying, the shorter ones are
 * purged in exchange. That keeps resident memory within the limit and near the heap's size. */
static void purge_shorter_runs(const heap *h, const block_request *request, size_t count) {
    if (!request->faulted_segments) return;
    size_t kept_count = quota_get_available_bytes(h) / BLOCK_BYTES;
    if (count >= MIN_PURGING_RUN_BLOCKS)
        kept_count = min_u64(kept_count,
                             MAX_PREFAULTED_BLOCKS + process_memory_get_used() / BLOCK_BYTES / 4);
    block_allocator_purge_excess(kept_count, count);
}

block *quota_acquire_run(heap *h, size_t count, bool zeroed) {
    block_request request = {.region = h->quota.region, .zeroed = zeroed};
    block *run = nullptr;
    if (h->quota.region) {
        quota_trim_cache(h, 0, SIZE_MAX);
        if (quota_make_available(h, count * BLOCK_BYTES))
            run = block_allocator_acquire_run(&request, count);
    }
    if (!run && may_acquire_from_process(h, count)) {
        request = make_process_request(h, count);
        request.zeroed = zeroed;
        run = block_allocator_acquire_run(&request, count);
    }
    if (!run) return nullptr;
    count_acquired(h, &request, count);
    purge_shorter_runs(h, &request, count);
    return run;
}

block *quota_acquire_unowned_run(heap *h, size_t count) {
    block_request request = {.zeroed = true};
    block *run = block_allocator_acquire_run(&request, count);
    if (run) purge_shorter_runs(h, &request, count);
    return run;
}

static void release_to_allocator(heap *h, block *b) {
    h->quota.held_blocks -= b->run;
    if (b->arena == h->quota.region)
        h->quota.region_held -= b->run;
    else
        h->quota.released_blocks = true;
    block_allocator_release(b, h);
    pressure_publish_size(h);
}

size_t quota_get_cache_target(const heap *h) {
    return h->quota.region ? 0 : blocks_for(h->policy.nursery_bytes) * 5 / 4 + 2;
}

void quota_release_block(heap *h, block *b) {
    block_clear(b);
    if (unlikely(h->debug & DEBUG_DETECTS_STALE) && b->arena != h->quota.region) {
        h->quota.held_blocks -= b->run;
        pressure_publish_size(h);
        quarantine_add(b);
        return;
    }
    if (b->large || h->quota.cached_count >= quota_get_cache_target(h)) {
        release_to_allocator(h, b);
        return;
    }
    list_insert_after(&h->quota.cached, &b->all); /* last in, first out, for the CPU cache */
    h->quota.cached_count++;
}

bool quota_trim_cache(heap *h, size_t kept_count, size_t max_count) {
    for (; h->quota.cached_count > kept_count && max_count; h->quota.cached_count--, max_count--)
        release_to_allocator(h, block_in(list_pop_last(&h->quota.cached)));
    return h->quota.cached_count > kept_count;
}
