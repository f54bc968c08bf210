/* The hash table of one block's reference counts. */
#include "heap/roots/retain_table.h"

#include <stdlib.h>

enum { SEPARATE_SEARCHES_MAX = 8 };

/* All pointers into a large object share a key, unless they may be numbers. */
static uint32_t get_key(const block *b, const void *pointer) {
    return b->large && !is_immediate(pointer) ? WORD_BYTES
                                              : (uint32_t)((const char *)pointer - b->base);
}

static size_t get_home_index(const retain_table *table, uint32_t key) {
    return (key * UINT32_C(0x9e3779b1) >> 16) & (table->capacity - 1);
}

/* The key's entry, or the empty one where it would go. */
static retain_entry *find_entry(retain_table *table, uint32_t key) {
    size_t i = get_home_index(table, key);
    while (table->entries[i].key && table->entries[i].key != key)
        i = (i + 1) & (table->capacity - 1);
    return &table->entries[i];
}

static void erase_entry(retain_table *table, retain_entry *entry) {
    size_t mask = table->capacity - 1, hole = (size_t)(entry - table->entries);
    for (size_t i = (hole + 1) & mask; table->entries[i].key; i = (i + 1) & mask) {
        if (((i - get_home_index(table, table->entries[i].key)) & mask) < ((i - hole) & mask))
            continue;
        table->entries[hole] = table->entries[i];
        hole = i;
    }
    table->entries[hole] = (retain_entry){};
    table->count--;
}

retain_table *retain_table_create(size_t capacity) {
    retain_table *table = calloc(1, sizeof *table + capacity * sizeof *table->entries);
    if (table) table->capacity = capacity;
    return table;
}

retain_table *retain_table_grow(const retain_table *table) {
    retain_table *grown = retain_table_create(2 * table->capacity);
    if (!grown) return nullptr;
    for (size_t i = 0; i < table->capacity; i++)
        if (table->entries[i].key) *find_entry(grown, table->entries[i].key) = table->entries[i];
    grown->block = table->block;
    grown->count = table->count;
    grown->marked_in_cycle = table->marked_in_cycle;
    return grown;
}

void retain_table_increment(retain_table *table, const void *pointer, count_kind kind) {
    uint32_t key = get_key(table->block, pointer);
    retain_entry *entry = find_entry(table, key);
    if (entry->counts[kind] == UINT32_MAX)
        error_abort("cay_retain: the object at %p was retained 2^32 times", pointer);
    table->count += !entry->key;
    entry->key = key;
    entry->counts[kind]++;
}

bool retain_table_decrement(retain_table *table, const void *pointer, count_kind kind) {
    retain_entry *entry = table ? find_entry(table, get_key(table->block, pointer)) : nullptr;
    if (!entry || !entry->counts[kind]) {
        if (is_immediate(pointer)) return false;
        error_abort("cay_release: the object at %p is released more often than it was retained",
                    pointer);
    }
    if (!--entry->counts[kind] && !entry->counts[!kind]) erase_entry(table, entry);
    return true;
}

void retain_table_remove_pins(retain_table *table) {
    for (retain_entry *entry = table->entries; entry < table->entries + table->capacity; entry++) {
        /* An erasure moves a later entry here. */
        while (entry->key && !entry->counts[COUNT_RETAINS]) erase_entry(table, entry);
        entry->counts[COUNT_PINS] = 0;
    }
}

static void find_header_words(const block *b, uint64_t *header_words) {
    for (walk w = walk_begin(b, block_live(b)); walk_next(&w);)
        bitmap_set(header_words, word_in_block(header_of(w.object)), 1, false);
}

/* `header_words` is null, or has a bit for each header. Returns 0 if `key` is in no object. */
static uint32_t find_object_offset(const block *b, uint32_t key, const uint64_t *header_words) {
    if (b->large) return WORD_BYTES;
    if (!header_words) {
        const char *object = block_find_object(b, b->base + key);
        return object ? (uint32_t)(object - b->base) : 0;
    }
    size_t word = (key - 1) / WORD_BYTES, index = word / 64;
    if (!bitmap_test(block_live(b), word)) return 0;
    uint64_t bits = header_words[index] & bits_mask(0, word % 64 + 1);
    while (!bits) bits = header_words[--index];
    return (uint32_t)(index * 64 + 64 - (size_t)__builtin_clzg(bits)) * WORD_BYTES;
}

/* A counted object never moves, so each entry is resolved once. */
static void resolve_entries(retain_table *table) {
    size_t unresolved_count = 0;
    for (size_t i = 0; i < table->capacity; i++)
        unresolved_count += table->entries[i].key && !table->entries[i].object_offset;
    if (!unresolved_count) return;
    uint64_t header_words[BLOCK_WORDS / 64] = {};
    bool walks_block = unresolved_count > SEPARATE_SEARCHES_MAX && !table->block->large;
    if (walks_block) find_header_words(table->block, header_words);
    for (retain_entry *entry = table->entries; entry < table->entries + table->capacity; entry++)
        if (entry->key && !entry->object_offset)
            entry->object_offset =
                find_object_offset(table->block, entry->key, walks_block ? header_words : nullptr);
}

void retain_each_in_block(const block *b, object_visitor visit, void *context) {
    retain_table *table = b->retains;
    if (!table) return;
    resolve_entries(table);
    for (size_t i = 0; i < table->capacity; i++)
        if (table->entries[i].object_offset)
            visit(context, b->base + table->entries[i].object_offset);
}

void retain_table_visit_kind(retain_table *table, count_kind kind, object_visitor visit,
                             void *context) {
    resolve_entries(table);
    for (size_t i = 0; i < table->capacity; i++)
        if (table->entries[i].counts[kind] && table->entries[i].object_offset)
            visit(context, table->block->base + table->entries[i].object_offset);
}

static void clear_if_equal(void *context, void *object) {
    const void **expected = context;
    if (*expected == object) *expected = nullptr;
}

bool retain_is_counted(const void *object) {
    const void *expected = object;
    retain_each_in_block(block_of(object), clear_if_equal, (void *)&expected);
    return !expected;
}
