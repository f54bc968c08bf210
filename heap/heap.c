/* Creates and destroys heaps. */
#include "base/hash.h"
#include "base/os.h"
#include "base/shared_thread.h"
#include "heap/gc/compact.h"
#include "heap/gc/finalizer.h"
#include "heap/gc/policy.h"
#include "heap/gc/shared_work.h"
#include "heap/gc/sweep.h"
#include "heap/memory/quota.h"
#include "heap/memory/space.h"
#include "heap/mistakes/quarantine.h"
#include "heap/mistakes/tombstone.h"
#include "heap/roots/retain.h"
#include "heap/state.h"
#include <stdlib.h>
#include <string.h>

enum { REGION_BLOCKS_PER_SEGMENT = 16, REGION_SEGMENTS_MIN = 3, SHORT_DESTRUCTION_BLOCKS = 32 };

_Static_assert(_Alignof(max_align_t) > TAG_BITS, "a heap's address must leave room for tag bits");

/* The debug modes must repeat from run to run. */
static uint64_t get_random_seed(const heap *h) {
    static uint64_t debug_heap_count;
    return h->debug ? hash_word(fetch_add(&debug_heap_count, 1), 0)
                    : hash_word((uintptr_t)h, cay_now());
}

static cay_status use_region(heap *h, const cay_heap_options *options) {
    size_t skipped = -(uintptr_t)options->region % BLOCK_BYTES;
    size_t blocks = saturating_sub(options->region_bytes, skipped) / BLOCK_BYTES;
    char *start = (char *)options->region + skipped;
    if (options->limit_bytes)
        return error_set(CAY_INVALID,
                         "cay_heap_options: `limit_bytes` (%zu) cannot be combined with a `region`",
                         options->limit_bytes);
    if (!blocks || __builtin_add_overflow(blocks * BLOCK_BYTES, options->allowance_bytes,
                                          &h->quota.limit_bytes))
        return error_set(CAY_INVALID,
                         "cay_heap_options: `region_bytes` (%zu) must hold an aligned block of %d "
                         "bytes, and `allowance_bytes` (%zu) must not overflow",
                         options->region_bytes, BLOCK_BYTES, options->allowance_bytes);
    h->quota.limit_bytes -= h->quota.limit_bytes % BLOCK_BYTES;
    remote_release_remove_abandoned_blocks(start, blocks * BLOCK_BYTES);
    for (size_t i = 0; i < blocks; i++)
        if (tag_at(start + i * BLOCK_BYTES))
            return error_set(CAY_INVALID,
                             "cay_heap_options: `region` (%p) is in use by another heap",
                             options->region);
    h->quota.region = region_create(start, blocks);
    h->quota.region_blocks = blocks;
    h->use_gc_workers = false;
    size_t segments = REGION_SEGMENTS_MIN + min_u64(blocks / REGION_BLOCKS_PER_SEGMENT, 256);
    if (h->quota.region && segment_cache_preallocate(&h->segments, segments) && retain_prepare(h))
        return CAY_OK;
    return error_set(CAY_NO_MEMORY, "cannot allocate the side tables of a region of %zu blocks",
                     blocks);
}

static cay_status apply_options(heap *h, const cay_heap_options *options) {
    h->use_gc_workers = h->host->request_gc_worker && !options->no_helpers;
    if (options->region) return use_region(h, options);
    if (options->region_bytes || options->allowance_bytes)
        return error_set(
            CAY_INVALID,
            "cay_heap_options: `region_bytes` (%zu) and `allowance_bytes` (%zu) need a `region`",
            options->region_bytes, options->allowance_bytes);
    h->quota.limit_bytes = options->limit_bytes ? options->limit_bytes : os_usable_memory() / 2;
    if (h->quota.limit_bytes >= BLOCK_BYTES) return CAY_OK;
    return error_set(CAY_INVALID,
                     "cay_heap_options: `limit_bytes` (%zu) is less than one block of %d",
                     h->quota.limit_bytes, BLOCK_BYTES);
}

cay_status heap_create(const cay_heap_options *options, const heap_host *host, void *owner,
                       const uint32_t *interrupt_flags, heap **created) {
    cay_heap_options chosen = options ? *options : (cay_heap_options){0};
    heap *h = calloc(1, sizeof *h);
    if (!h) return error_set(CAY_NO_MEMORY, "cannot allocate a heap (%zu bytes)", sizeof *h);
    h->host = host;
    h->owner = owner;
    h->interrupt_flags = interrupt_flags;
    h->old_tag = (uintptr_t)h;
    h->young_tag = (uintptr_t)h | TAG_YOUNG;
    h->debug = debug_get_modes();
    h->random = get_random_seed(h);
    h->last_hash = (uint32_t)(heap_random(h) % HASH_VALUES) + 1;
    h->shared.references = 1;
    space_init(&h->young);
    space_init(&h->old);
    sweep_result_init(&h->shared.swept);
    list_node *lists[] = {&h->quota.cached,
                          &h->retains.tables,
                          &h->finalizers.handles,
                          &h->finalizers.young_handles,
                          &h->finalizers.dead_handles,
                          &h->cycle.dead_large,
                          &h->shared.unswept};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) list_init(lists[i]);
    cay_status status = apply_options(h, &chosen);
    if (status) {
        heap_destroy(h);
        return status;
    }
    policy_init(h, chosen.pause_aim);
    *created = h;
    return CAY_OK;
}

void heap_enter(heap *h, void *stack_base) {
    current_heap = h;
    h->stack.base = stack_base;
    cay_current_ = (cay_mutator_){0};
    char *low, *high;
    if (!stack_base || h->quota.region)
        os_stack_bounds(&low, &high); /* it may open a file: do so now */
}

static void free_blocks(heap *h, list_node *blocks) {
    while (!list_is_empty(blocks)) {
        block *b = block_in(list_pop_first(blocks));
        if (b->used || b->large) memset(block_marks(b), 0, BLOCK_BITMAP_BYTES);
        bool is_quarantined =
            unlikely(h->debug & DEBUG_DETECTS_STALE) && b->arena != h->quota.region;
        if (is_quarantined) tombstone_fill_unmarked(b, h->debug, FATE_ISOLATE_ENDED);
        block_clear(b);
        if (b->arena == h->quota.region)
            block_make_small(b);
        else if (is_quarantined)
            quarantine_add(b);
        else
            block_allocator_release_unowned(b);
    }
}

/* No GC worker holds work. */
static void free_contents(heap *h) {
    shared_work *shared = &h->shared;
    list_node *lists[] = {&h->young.blocks,     &h->old.blocks,
                          &h->quota.cached,     &h->cycle.dead_large,
                          &shared->unswept,     &shared->swept.kept.blocks,
                          &shared->swept.empty, &shared->swept.dead_large};
    remote_release_abandon_blocks(h);
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) free_blocks(h, lists[i]);
    if (h->quota.released_blocks)
        while (block_allocator_purge_step(h, 0)) continue;
    while (compact_free_group(h)) continue;
    segment_cache_release_all(&h->segments, h->remembered.slots);
    segment_cache_release_all(&h->segments, h->cycle.marker.stack);
    segment_cache_release_all(&h->segments, shared->segments);
    segment_cache_clear(&h->segments);
    frozen_free_tables(h->frozen);
    pressure_unregister(h);
    free(h->quota.region);
    roots_free_slots(&h->roots);
    free(h->retains.autoreleased);
    free(h->scratch.memory);
}

/* A GC worker that has been requested may still look at `shared`. */
static void drop_reference(heap *h) {
    if (fetch_add(&h->shared.references, -1) == 1) free(h);
}

void heap_finish_gc_work(heap *h) {
    fetch_add(&h->shared.requested_worker_count, -1);
    drop_reference(h);
}

void heap_destroy(heap *h) {
    pressure_begin_exit(h);
    if (current_heap == h) {
        heap_close_cursors(h);
        h->cycle.phase = GC_IDLE; /* releases log nothing from here on */
        cay_pool_pop((cay_pool){0});
        h->stack.top = __builtin_frame_address(0); /* destructors must not allocate */
        resource_handles_destroy_all(h);
        current_heap = NULL;
    }
    frozen_release_all(h->frozen);
    remote_release_abandon_heap(h);
    if (h->quota.held_blocks > SHORT_DESTRUCTION_BLOCKS) (void)shared_thread_leave();
    shared_work_await_workers(&h->shared);
    free_contents(h);
    drop_reference(h);
}

void heap_purge_free_blocks(void) {
    quarantine_flush();
    while (block_allocator_purge_step(NULL, CAY_FOREVER)) continue;
}

size_t heap_get_limit(const heap *h) { return h->quota.limit_bytes; }

uint64_t heap_random(heap *h) {
    h->random = h->random * UINT64_C(6364136223846793005) + 1;
    return h->random >> 32;
}

heap_scratch *heap_get_scratch(heap *h) { return &h->scratch; }

void heap_release_scratch_block(heap *h, block *b) {
    block_allocator_release(b, h);
    h->quota.released_blocks = true;
}
