/* Bump allocation through the holes of a space's blocks. */
#include "heap/memory/cursor.h"

#include "base/asan.h"
#include "heap/mistakes/quarantine.h"
#include "heap/state.h"

static space *get_space(heap *h, const cursor *c) { return c->young ? &h->young : &h->old; }

static char *get_address(const cursor *c, size_t word) {
    return c->block->base + word * WORD_BYTES;
}

/* Objects that are allocated in a condemned block survive the cycle. */
static void commit_range(block *b, char *start, char *end, bool is_condemned) {
    if (start == end) return;
    block_commit(b, start, end);
    if (is_condemned)
        bitmap_set(block_marks(b), word_in_block(start), (size_t)(end - start) / WORD_BYTES, true);
}

void cursor_commit(heap *h, cursor *c) {
    size_t bytes = c->filled_bytes + ((uintptr_t)c->top - (uintptr_t)c->start);
    if (!bytes) return;
    block *b = c->block;
    bool is_condemned = h->cycle.condemned && tag_is(tag_at(b->base), h->cycle.condemned);
    for (; c->committed_count + 1 < c->next_index; c->committed_count++) {
        word_range filled = c->holes[c->committed_count];
        commit_range(b, get_address(c, filled.first), get_address(c, filled.end), is_condemned);
    }
    commit_range(b, c->start, c->top, is_condemned);
    c->start = c->top;
    c->filled_bytes = 0;
    get_space(h, c)->bytes += bytes;
    if (!c->young) {
        h->policy.since_initial_mark += bytes;
        compact_note_new_objects(&h->plan, b);
    }
    if (c == &h->mutator || c == &h->medium) {
        h->policy.since_pace += bytes;
        h->stats.allocated_bytes += bytes;
    }
}

/* Up to a chunk. The processor's own prefetcher knows no holes, and stops at each page. */
static size_t prefetch_for_writing(const char *start, const char *end) {
    size_t bytes = min_u64((size_t)(end - start), CHUNK_BYTES);
    end = start + bytes;
    for (start -= (uintptr_t)start % LINE_BYTES; start < end; start += LINE_BYTES)
        __builtin_prefetch(start, 1);
    return bytes;
}

/* Keeps a few holes ahead of the allocation. */
static void prefetch_holes(cursor *c) {
    size_t end_index = min_u64(c->next_index + 3, c->hole_count);
    for (size_t bytes = 0; c->prefetched_count < end_index && bytes < CURSOR_PREFETCH_BYTES;) {
        word_range hole = c->holes[c->prefetched_count++];
        bytes += prefetch_for_writing(get_address(c, hole.first), get_address(c, hole.end));
    }
}

static void enter_next_hole(cursor *c) {
    if (c->next_index) {
        c->holes[c->next_index - 1] =
            (word_range){(uint16_t)((size_t)(c->start - c->block->base) / WORD_BYTES),
                         (uint16_t)((size_t)(c->top - c->block->base) / WORD_BYTES)};
        c->filled_bytes += (uint16_t)(c->top - c->start);
    }
    word_range hole = c->holes[c->next_index++];
    c->start = c->top = get_address(c, hole.first);
    c->end = get_address(c, hole.end);
}

static void skip_rest_of_hole(cursor *c) {
    holes_add(&c->skipped, (size_t)(c->end - c->top), c->hole_min);
}

/* A chunk bounds both the time between polls and the walk from one of the block's hints. */
static char *bump(cursor *c, size_t bytes) {
    char *memory = c->top;
    c->top += bytes;
    c->limit =
        memory + min_u64(max_u64(bytes, CHUNK_BYTES - c->filled_bytes), (size_t)(c->end - memory));
    return memory;
}

char *cursor_advance(cursor *c, size_t bytes) {
    if (c->limit != c->end || c->next_index == c->hole_count ||
        c->filled_bytes + (size_t)(c->top - c->start) >= CHUNK_BYTES)
        return nullptr;
    word_range next = c->holes[c->next_index];
    if ((size_t)(next.end - next.first) * WORD_BYTES < bytes) return nullptr;
    skip_rest_of_hole(c);
    enter_next_hole(c);
    prefetch_holes(c);
    return bump(c, bytes);
}

/* Moves a committed cursor on to the block's next hole of at least `bytes`. */
static bool find_hole(cursor *c, size_t bytes) {
    do {
        skip_rest_of_hole(c);
        if (c->next_index == c->hole_count) {
            c->hole_count =
                (uint8_t)holes_find(c->block, (size_t)(c->end - c->block->base) / WORD_BYTES,
                                    c->hole_min, c->holes, CURSOR_BATCH_HOLES);
            c->next_index = c->prefetched_count = 0;
            if (!c->hole_count) return false;
        }
        enter_next_hole(c);
    } while ((size_t)(c->end - c->top) < bytes);
    c->committed_count = c->next_index - 1;
    c->prefetched_count = (uint8_t)max_u64(c->prefetched_count, c->next_index);
    prefetch_holes(c);
    return true;
}

static void leave_block(heap *h, cursor *c) {
    free_list_insert(get_space(h, c), c->block, c->skipped);
    *c = (cursor){.young = c->young};
}

void cursor_close(heap *h, cursor *c) {
    if (!c->block) return;
    cursor_commit(h, c);
    find_hole(c, SIZE_MAX);
    leave_block(h, c);
}

static bool enter_block(heap *h, cursor *c, size_t bytes) {
    space *s = get_space(h, c);
    bool reuses_holes = likely(!(h->debug & DEBUG_STRESS)) || !quarantine_isolates_objects(h);
    block *b = reuses_holes ? free_list_pop(s, bytes) : nullptr;
    if (!b && reuses_holes && !c->young && h->cycle.phase == GC_SWEEPING &&
        !h->quota.cached_count) {
        sweep_on_demand(h);
        b = free_list_pop(s, bytes);
    }
    if (!b) {
        h->policy.found_no_hole |= !c->young;
        b = quota_acquire_block(h);
        if (!b) return false;
        space_add(h, b, c->young);
    }
    if (c->young) b->flags &= ~(uint32_t)BLOCK_UNUSED;
    asan_unpoison(b->base, BLOCK_BYTES);
    c->block = b;
    c->hole_min = (uint16_t)s->hole_min;
    c->is_new_block = !b->used;
    c->start = c->top = c->end = b->base;
    if (b->used) return find_hole(c, bytes);
    c->end = b->base + BLOCK_BYTES;
    return true;
}

char *cursor_refill(heap *h, cursor *c, size_t bytes) {
    cursor_commit(h, c);
    if ((uintptr_t)c->end - (uintptr_t)c->top < bytes) {
        if (c->block && !find_hole(c, bytes)) {
            if (c->is_new_block && !c->young)
                h->policy.wasted_since_initial_mark += BLOCK_BYTES - c->block->used;
            leave_block(h, c);
        }
        if (!c->block && !enter_block(h, c, bytes)) return nullptr;
    }
    char *memory = bump(c, bytes);
    if (!c->young) prefetch_for_writing(c->limit, c->end); /* a nursery is in the cache */
    return memory;
}

void heap_commit_allocated(heap *h) {
    if (h->medium.block) cursor_commit(h, &h->medium);
    if (!h->mutator.block) return;
    h->mutator.top = cay_current_.top;
    cursor_commit(h, &h->mutator);
}

void heap_close_cursors(heap *h) {
    heap_commit_allocated(h);
    cay_current_ = (cay_mutator_){};
    cursor_close(h, &h->mutator);
    cursor_close(h, &h->medium);
    cursor_close(h, &h->promotion);
}
