/* Reserves arenas, and searches and updates their bitmaps. */
#include "heap/memory/arena.h"

#include "base/arithmetic.h"
#include "base/os.h"
#include <stdlib.h>

enum {
    FIRST_ARENA_SEGMENTS = 16,
    MAX_ARENA_SEGMENTS = 512,
    MAX_PREFAULTED_SEGMENTS = 16 /* of one run: its user may never write the rest */
};

arena *arenas;
arena_totals all_arenas;

static arena *create_arena(char *base, size_t block_count, bool is_region) {
    size_t segment_count = (block_count + SEGMENT_BLOCKS - 1) / SEGMENT_BLOCKS;
    if (!side_tables_cover(base, block_count * BLOCK_BYTES)) return nullptr;
    arena *a = calloc(1, sizeof *a + segment_count * sizeof *a->segments);
    if (!a) return nullptr;
    a->base = base;
    a->segment_count = segment_count;
    a->block_count = block_count;
    a->is_region = is_region;
    for (size_t i = 0; i < segment_count; i++) {
        a->segments[i].free = segment_get_range_bits(i, 0, block_count);
        a->segments[i].resident = is_region ? ALL_BITS : 0;
    }
    return a;
}

arena *region_create(char *start, size_t block_count) {
    return create_arena(start, block_count, true);
}

/* Each reservation is as large as all earlier ones of its kind, or as the system allows. */
arena *arena_reserve(size_t min_blocks, bool huge) {
    size_t min_segments = (min_blocks + SEGMENT_BLOCKS - 1) / SEGMENT_BLOCKS;
    size_t segment_count = FIRST_ARENA_SEGMENTS;
    EACH_ARENA(a) segment_count += a->huge == huge ? a->segment_count : 0;
    segment_count = max_u64(min_u64(segment_count, MAX_ARENA_SEGMENTS), min_segments);
    char *base;
    while (!(base = os_reserve_sparingly(segment_count * SEGMENT_BYTES, SEGMENT_BYTES))) {
        if (segment_count == min_segments && !arena_unmap_unused()) return nullptr;
        segment_count = max_u64(segment_count / 2, min_segments);
    }
    arena *a = create_arena(base, segment_count * SEGMENT_BLOCKS, false);
    if (!a) {
        os_unreserve(base, segment_count * SEGMENT_BYTES);
        return nullptr;
    }
    a->huge = huge;
    if (huge) os_use_huge_pages(base, segment_count * SEGMENT_BYTES, true);
    arena **tail = &arenas;
    for (arena *next = nullptr; !compare_exchange(tail, &next, a); next = nullptr)
        tail = &next->next;
    return a;
}

/* A hinted run is shorter than a segment, so it starts in the previous segment at the earliest. */
void arena_lower_hints(arena *a, size_t index) {
    uint32_t lowest = (uint32_t)saturating_sub(index, 1);
    for (size_t filter = 0; filter < 2; filter++)
        for (size_t i = 0; i < HINTED_RUN_MAX; i++)
            if (load_relaxed(&a->search_hints[filter][i]) > lowest)
                store_relaxed(&a->search_hints[filter][i], lowest);
}

void arena_release_bits(arena *a, size_t index, uint64_t bits) {
    fetch_or(&a->segments[index].free, bits);
    arena_lower_hints(a, index);
}

bool arena_acquire_range(arena *a, size_t first, size_t end) {
    EACH_SEGMENT(i, first, end) {
        uint64_t requested = segment_get_range_bits(i, first, end);
        uint64_t acquired = segment_acquire(&a->segments[i], requested);
        if (acquired == requested) continue;
        arena_release_bits(a, i, acquired);
        EACH_SEGMENT(j, first, i * SEGMENT_BLOCKS) {
            arena_release_bits(a, j, segment_get_range_bits(j, first, end));
        }
        return false;
    }
    return true;
}

/* The bits at which `count` consecutive set bits begin. */
static uint64_t get_run_starts(uint64_t bits, size_t count) {
    if (count > SEGMENT_BLOCKS) return 0;
    for (size_t length = 1, step; length < count; length += step) {
        step = min_u64(length, count - length);
        bits &= bits >> step;
    }
    return bits;
}

bool arena_find_run(arena *a, block_filter filter, size_t count, size_t *first,
                    size_t *scanned_segments) {
    uint32_t *hint = &a->search_hints[filter][min_u64(count, HINTED_RUN_MAX) - 1];
    uint32_t start = load_relaxed(hint);
    size_t i = start, trailing_count = 0; /* of the run that ends where segment `i` begins */
    for (*first = a->block_count; i < a->segment_count; i++) {
        uint64_t bits = segment_get_bits(&a->segments[i], filter);
        if (trailing_count + (size_t)__builtin_ctzg(~bits, 64) >= count) {
            *first = i * SEGMENT_BLOCKS - trailing_count;
            break;
        }
        uint64_t run_starts = get_run_starts(bits, count);
        if (run_starts) {
            *first = i * SEGMENT_BLOCKS + (size_t)__builtin_ctzg(run_starts);
            break;
        }
        trailing_count = ~bits ? (size_t)__builtin_clzg(~bits) : trailing_count + SEGMENT_BLOCKS;
    }
    *scanned_segments += i - start;
    uint32_t end = (uint32_t)(*first / SEGMENT_BLOCKS);
    if (count <= HINTED_RUN_MAX && end != start) compare_exchange(hint, &start, end);
    return *first < a->block_count;
}

size_t region_longest_run(const arena *region) {
    size_t max_length = 0, length = 0;
    for (size_t i = 0; i < region->block_count; i++) {
        bool is_free = bitmap_test(&region->segments[i / SEGMENT_BLOCKS].free, i % SEGMENT_BLOCKS);
        length = is_free ? length + 1 : 0;
        max_length = max_u64(max_length, length);
    }
    return max_length;
}

#define SLOW_FAULT_TIME CAY_US(600)
#define SLOW_FAULT_BACKOFF CAY_SECONDS(10)

static uint64_t huge_pages_slow_until;

bool block_allocator_has_fast_huge_pages(void) {
    return cay_now() >= load_relaxed(&huge_pages_slow_until);
}

static void fault_huge_page(volatile char *memory) {
    uint64_t start = cay_now();
    *memory = 0;
    uint64_t end = cay_now();
    if (end - start > SLOW_FAULT_TIME)
        store_relaxed(&huge_pages_slow_until, end + SLOW_FAULT_BACKOFF);
}

uint64_t arena_mark_resident(arena *a, size_t index, uint64_t bits, block_request *request) {
    segment *s = &a->segments[index];
    uint64_t resident = load_acquire(&s->resident) & bits;
    if (resident == bits) return resident;
    store_relaxed(&s->released_at, cay_now());
    store_relaxed(&s->releaser, nullptr);
    uint64_t faulted = a->huge ? ALL_BITS : bits;
    faulted &= ~fetch_or(&s->resident, faulted);
    fetch_add(&all_arenas.resident_blocks, (size_t)__builtin_popcountg(faulted));
    if (a->huge) {
        char *base = segment_get_base(a, index);
        if (exchange(&s->split, false)) os_use_huge_pages(base, SEGMENT_BYTES, true);
        if (!request->zeroed && request->faulted_segments < MAX_PREFAULTED_SEGMENTS)
            fault_huge_page(base + (size_t)__builtin_ctzg(bits) * BLOCK_BYTES);
        arena_lower_hints(a, index);
    }
    request->faulted_segments++;
    return resident;
}
