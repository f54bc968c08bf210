/* Acquires and releases single blocks and runs, resident ones first. */
#include "base/arithmetic.h"
#include "base/asan.h"
#include "heap/memory/arena.h"
#include "heap/memory/process_limit.h"
#include <string.h>

static void count_acquired(const arena *a, ptrdiff_t block_count) {
    if (a->is_region) return;
    fetch_add(&all_arenas.acquired_blocks, (size_t)block_count);
    process_memory_add(MEMORY_OTHER, block_count * BLOCK_BYTES);
}

size_t block_allocator_get_resident_free_blocks(void) {
    return saturating_sub(load_relaxed(&all_arenas.resident_blocks),
                          load_relaxed(&all_arenas.acquired_blocks));
}

static uint64_t get_lowest_bits(uint64_t bits, size_t count) {
    uint64_t rest = bits;
    while (rest && count--) rest &= rest - 1;
    return bits ^ rest;
}

static block *init_descriptor(arena *a, size_t index) {
    char *base = a->base + index * BLOCK_BYTES;
    block *b = block_at(base);
    b->base = base;
    b->arena = a;
    b->run = 1;
    return b;
}

/* One call of the allocator: up to `count` single blocks for `blocks`, or else a run of `count`. */
typedef struct acquisition {
    block_request *request;
    size_t count;
    list_node *blocks;
    block *run;
} acquisition;

/* Sets `count` to the number acquired. */
static bool acquire_blocks(arena *a, block_filter filter, acquisition *call) {
    size_t first, index;
    uint64_t bits;
    do {
        if (!arena_find_run(a, filter, 1, &first, &call->request->scanned_segments)) return false;
        index = first / SEGMENT_BLOCKS;
        segment *s = &a->segments[index];
        bits = segment_acquire(s, get_lowest_bits(segment_get_bits(s, filter), call->count));
    } while (!bits);
    arena_mark_resident(a, index, bits, call->request);
    for (call->count = 0; bits; bits &= bits - 1, call->count++)
        list_append(call->blocks,
                    &init_descriptor(a, index * SEGMENT_BLOCKS + __builtin_ctzg(bits))->all);
    return true;
}

static bool acquire_run(arena *a, block_filter filter, acquisition *call) {
    size_t first, count = call->count;
    do {
        if (!arena_find_run(a, filter, count, &first, &call->request->scanned_segments))
            return false;
    } while (!arena_acquire_range(a, first, first + count));
    EACH_SEGMENT(i, first, first + count) {
        uint64_t bits = segment_get_range_bits(i, first, first + count);
        uint64_t dirty = arena_mark_resident(a, i, bits, call->request);
        for (; call->request->zeroed && dirty; dirty &= dirty - 1)
            memset(segment_get_base(a, i) + (size_t)__builtin_ctzg(dirty) * BLOCK_BYTES, 0,
                   BLOCK_BYTES);
    }
    for (size_t i = 1; i < count; i++) init_descriptor(a, first + i);
    call->run = init_descriptor(a, first);
    block_make_large(call->run, count);
    return true;
}

static bool acquire_from(arena *a, block_filter filter, acquisition *call) {
    if (!(call->blocks ? acquire_blocks : acquire_run)(a, filter, call)) return false;
    count_acquired(a, (ptrdiff_t)call->count);
    return true;
}

static bool acquire(acquisition *call) {
    const block_request *request = call->request;
    if (request->region) return acquire_from(request->region, ANY_FREE_BLOCK, call);
    EACH_ARENA(a) if (acquire_from(a, RESIDENT_FREE_BLOCK, call)) return true;
    EACH_ARENA(a)
    if (a->huge == request->huge && acquire_from(a, ANY_FREE_BLOCK, call)) return true;
    for (arena *a; (a = arena_reserve(call->blocks ? 1 : call->count, request->huge));)
        if (acquire_from(a, ANY_FREE_BLOCK, call)) return true;
    EACH_ARENA(a) {
        arena_lower_hints(a, 0);
        if (acquire_from(a, ANY_FREE_BLOCK, call)) return true;
    }
    return false;
}

size_t block_allocator_acquire(block_request *request, size_t max_count, list_node *blocks) {
    acquisition call = {.request = request, .count = max_count, .blocks = blocks};
    return acquire(&call) ? call.count : 0;
}

block *block_allocator_acquire_run(block_request *request, size_t count) {
    acquisition call = {.request = request, .count = count};
    return acquire(&call) ? call.run : nullptr;
}

void block_allocator_release(block *b, const void *releaser) {
    arena *a = b->arena;
    size_t first = (size_t)(b->base - a->base) / BLOCK_BYTES, end = first + b->run;
    asan_unpoison(b->base, (size_t)b->run * BLOCK_BYTES);
    count_acquired(a, -(ptrdiff_t)b->run);
    block_make_small(b);
    uint64_t now = cay_now();
    EACH_SEGMENT(i, first, end) {
        segment *s = &a->segments[i];
        store_relaxed(&s->releaser, releaser);
        store_relaxed(&s->released_at, now);
        fetch_or(&s->free, segment_get_range_bits(i, first, end));
    }
    arena_lower_hints(a, first / SEGMENT_BLOCKS);
}

static bool ends_after(const arena *a, const char *address) {
    return (uintptr_t)a->base + a->block_count * BLOCK_BYTES > (uintptr_t)address;
}

block *block_allocator_find(const arena *region, const char *address, uintptr_t mask,
                            uintptr_t tag) {
    for (;;) {
        const arena *lowest = region && ends_after(region, address) ? region : nullptr;
        EACH_ARENA(a) {
            if (load_relaxed(&a->is_unmapped) || !ends_after(a, address)) continue;
            if (!lowest || a->base < lowest->base) lowest = a;
        }
        if (!lowest) return nullptr;
        if ((uintptr_t)address < (uintptr_t)lowest->base) address = lowest->base;
        for (; ends_after(lowest, address); address += BLOCK_BYTES)
            if ((tag_at(address) & mask) == tag) return block_at(address);
    }
}
