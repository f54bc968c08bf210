/* Controls which free blocks are resident: purges unused ones, and prefaults for growing heaps. */
#include "base/arithmetic.h"
#include "base/os.h"
#include "heap/memory/arena.h"

enum { PURGE_STEP_BLOCKS = 32, MAX_RESIDENT_UNOWNED_BLOCKS = 256 };

static void purge_side_tables(const char *base, size_t segment_count) {
    for (; segment_count--; base += SEGMENT_BYTES) {
        side_table *table = side_table_of(base);
        size_t word = word_in_side_table(base) / 64;
        size_t bytes = (size_t)SEGMENT_BLOCKS * BLOCK_BITMAP_BYTES;
        os_purge(&table->live[word], bytes);
        os_purge(&table->mark[word], bytes);
        os_purge(&table->seen[word], bytes);
    }
}

static size_t mark_purged(segment *s, uint64_t bits) {
    size_t count = (size_t)__builtin_popcountg(fetch_and(&s->resident, ~bits) & bits);
    fetch_add(&all_arenas.resident_blocks, -count);
    return count;
}

size_t arena_purge_segment(arena *a, size_t index) {
    segment *s = &a->segments[index];
    char *base = segment_get_base(a, index);
    bool is_free = load_relaxed(&s->free) == ALL_BITS;
    uint64_t bits =
        segment_acquire(s, is_free ? ALL_BITS : segment_get_bits(s, RESIDENT_FREE_BLOCK));
    if (!bits) return 0;
    if (bits != ALL_BITS && a->huge && !exchange(&s->split, true))
        os_use_huge_pages(base, SEGMENT_BYTES, false);
    for (size_t first, end = 0; (first = bitmap_find(&bits, end, 64, true)) < 64;) {
        end = bitmap_find(&bits, first, 64, false);
        os_purge(base + first * BLOCK_BYTES, (end - first) * BLOCK_BYTES);
    }
    if (bits == ALL_BITS) purge_side_tables(base, 1);
    size_t count = mark_purged(s, bits);
    arena_release_bits(a, index, bits);
    return count;
}

/* Stale pointers into the range stay safe to look up, since the side tables remain. */
bool arena_unmap_unused(void) {
    bool has_unmapped = false;
    EACH_ARENA(a) {
        size_t free_count = 0;
        while (free_count < a->segment_count &&
               load_relaxed(&a->segments[free_count].free) == ALL_BITS)
            free_count++;
        if (free_count < a->segment_count || !arena_acquire_range(a, 0, a->block_count)) continue;
        store_relaxed(&a->is_unmapped, true);
        for (size_t i = 0; i < a->segment_count; i++) mark_purged(&a->segments[i], ALL_BITS);
        purge_side_tables(a->base, a->segment_count);
        os_unreserve(a->base, a->block_count * BLOCK_BYTES);
        has_unmapped = true;
    }
    return has_unmapped;
}

/* Stops at the first segment that brings the count to `min_count`. */
static size_t purge_blocks(const void *releaser, uint64_t stale_before, size_t min_count) {
    size_t purged_count = 0;
    EACH_ARENA(a) {
        for (size_t i = 0; i < a->segment_count && purged_count < min_count; i++) {
            const segment *s = &a->segments[i];
            if (!segment_get_bits(s, RESIDENT_FREE_BLOCK)) continue;
            if (load_relaxed(&s->released_at) < stale_before ||
                (releaser && load_relaxed(&s->releaser) == releaser))
                purged_count += arena_purge_segment(a, i);
        }
    }
    return purged_count;
}

bool block_allocator_purge_step(const void *releaser, uint64_t stale_before) {
    return purge_blocks(releaser, stale_before, PURGE_STEP_BLOCKS) > 0;
}

void block_allocator_purge_excess(size_t kept_count, size_t max_count) {
    size_t excess_count = saturating_sub(block_allocator_get_resident_free_blocks(), kept_count);
    if (excess_count) purge_blocks(nullptr, CAY_FOREVER, min_u64(excess_count, max_count));
}

/* Counts no further than `max_count`. A NULL `releaser` matches any. */
static size_t count_resident_free_blocks(const void *releaser, size_t max_count) {
    size_t count = 0;
    EACH_ARENA(a) {
        for (size_t i = 0; i < a->segment_count && count < max_count; i++) {
            const segment *s = &a->segments[i];
            uint64_t bits = segment_get_bits(s, RESIDENT_FREE_BLOCK);
            if (bits && (!releaser || load_relaxed(&s->releaser) == releaser))
                count += (size_t)__builtin_popcountg(bits);
        }
    }
    return count;
}

/* Steady traffic releases and reacquires the same few blocks, and those stay resident. */
void block_allocator_release_unowned(block *b) {
    static size_t released_count; /* its address is also the releaser of these blocks */
    constexpr size_t max_count = MAX_RESIDENT_UNOWNED_BLOCKS;
    size_t run = b->run;
    block_allocator_release(b, &released_count);
    if (fetch_add(&released_count, run) + run < max_count) return;
    store_relaxed(&released_count, 0);
    if (count_resident_free_blocks(&released_count, max_count) >= max_count)
        purge_blocks(&released_count, 0, SIZE_MAX);
}

static bool prefault_segment(arena *a) {
    for (size_t i = 0; i < a->segment_count; i++) {
        const segment *s = &a->segments[i];
        if (load_relaxed(&s->free) != ALL_BITS || load_relaxed(&s->resident) ||
            !arena_acquire_range(a, i * SEGMENT_BLOCKS, (i + 1) * SEGMENT_BLOCKS))
            continue;
        arena_mark_resident(a, i, ALL_BITS, &(block_request){});
        volatile char *memory = segment_get_base(a, i);
        for (size_t offset = 0; offset < SEGMENT_BYTES; offset += CHUNK_BYTES) memory[offset] = 0;
        arena_release_bits(a, i, ALL_BITS);
        return true;
    }
    return false;
}

/* Always huge pages, even where they are slow to fault in: a random access to a large heap in small
 * pages also misses the TLB, and takes two thirds longer in a virtual machine. */
bool block_allocator_prefault(size_t target_count) {
    size_t resident_count = count_resident_free_blocks(nullptr, target_count);
    if (resident_count >= target_count) return false;
    EACH_ARENA(a) if (a->huge && prefault_segment(a)) return true;
    arena *reserved = arena_reserve(1, true);
    return reserved && prefault_segment(reserved);
}
