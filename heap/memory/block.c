/* Creates side tables, and maintains a block's tag, bitmaps and hints. */
#include "heap/memory/block.h"

#include "base/os.h"
#include <string.h>

side_table *side_tables[SIDE_TABLE_COUNT];

bool side_tables_cover(const char *start, size_t bytes) {
    size_t last = ((uintptr_t)start + bytes - 1) / SIDE_TABLE_BYTES;
    if (last >= SIDE_TABLE_COUNT) return false;
    for (size_t index = (uintptr_t)start / SIDE_TABLE_BYTES; index <= last; index++) {
        if (load_acquire(&side_tables[index])) continue;
        side_table *table = os_reserve(sizeof *table, 0), *expected = NULL;
        if (!table) return false;
        if (!compare_exchange(&side_tables[index], &expected, table))
            os_unreserve(table, sizeof *table);
    }
    return true;
}

void block_set_tag(block *b, uintptr_t tag) {
    for (size_t i = 0; i < b->run; i++) {
        const char *address = b->base + i * BLOCK_BYTES;
        store_relaxed(&side_table_of(address)->tags[block_in_side_table(address)], tag);
    }
}

void block_make_large(block *first, size_t run) {
    first->run = (uint32_t)run;
    for (size_t i = 0; i < run; i++) block_at(first->base + i * BLOCK_BYTES)->large = first;
    block_live(first)[0] = 1;
}

void block_make_small(block *first) {
    for (size_t i = 0; i < first->run; i++) block_at(first->base + i * BLOCK_BYTES)->large = NULL;
}

void block_commit(block *b, const char *start, const char *end) {
    size_t word = word_in_block(start), bytes = (size_t)(end - start);
    bitmap_set(block_live(b), word, bytes / WORD_BYTES, false);
    b->hint[word * WORD_BYTES / CHUNK_BYTES] = (uint16_t)word;
    store_relaxed(&b->used, (uint16_t)(b->used + bytes));
}

void block_clear(block *b) {
    block_set_tag(b, 0);
    if (b->used || b->large) memset(block_live(b), 0, BLOCK_BITMAP_BYTES);
    memset(b->hint, 0, sizeof b->hint);
    store_relaxed(&b->used, 0);
    b->free_list.next = NULL;
    b->waiting = NULL;
    b->flags = 0;
}

void block_keep_marked(block *b) {
    uint64_t *live = block_live(b), *marks = block_marks(b);
    memcpy(live, marks, BLOCK_BITMAP_BYTES);
    memset(marks, 0, BLOCK_BITMAP_BYTES);
    for (size_t i = 0; i < BLOCK_CHUNKS; i++)
        if (!bitmap_test(live, b->hint[i])) b->hint[i] = 0;
}

void *block_find_object(const block *b, const void *pointer) {
    const char *address = inside(pointer);
    if (b->large) {
        char *start = b->large->base;
        void *object = start + WORD_BYTES;
        return address < start + header_bytes(*header_of(object)) ? object : NULL;
    }
    const uint64_t *live = block_live(b);
    size_t target = word_in_block(address);
    if (!bitmap_test(live, target)) return NULL;

    size_t word = bitmap_run_start(live, target);
    for (size_t i = 0; i < BLOCK_CHUNKS; i++)
        if (b->hint[i] > word && b->hint[i] <= target) word = b->hint[i];
    cay_word_ *words = (cay_word_ *)(void *)b->base;
    for (size_t next; (next = word + header_bytes(words[word]) / WORD_BYTES) <= target;)
        word = next;
    return &words[word + 1];
}
