/* Blocks, and the side tables that lead from any address to its block, owner and bits.
 *
 * A block holds either small objects, or part of one large object. It has a bit for each word in
 * three bitmaps, all clear while the block is free:
 *   live  words of committed objects. A run of set bits starts at a header and can be walked;
 *         a run of clear bits is a hole to allocate in.
 *   mark  words of objects found by this marking or, in a young block, pinned by this scavenge.
 *   seen  headers of objects already copied into the message being packed.
 * A large object has only the bit of its header. */
#ifndef HEAP_MEMORY_BLOCK_H
#define HEAP_MEMORY_BLOCK_H

#include "base/bitmap.h"
#include "base/list.h"
#include "heap/object.h"
#include <cay/memory.h>

enum {
    BLOCK_BYTES = CAY_BLOCK_BYTES,
    BLOCK_WORDS = BLOCK_BYTES / WORD_BYTES,
    BLOCK_BITMAP_BYTES = BLOCK_WORDS / 8,
    SMALL_OBJECT_MAX = BLOCK_BYTES / 2,
    CHUNK_BYTES = 4096, /* allocation commits at least this often, and leaves a hint */
    BLOCK_CHUNKS = BLOCK_BYTES / CHUNK_BYTES,
    LINE_BYTES = 64,
    SIDE_TABLE_BYTES = 1 << 30,
    SIDE_TABLE_COUNT = 1 << 18 /* 48 bits of address */
};

/* A block's tag is its heap's address with these bits, or 0 if no heap has objects in it. */
enum {
    TAG_PARITY = 1, /* flips at each snapshot (old) or scavenge (young), condemning all at once */
    TAG_YOUNG = 2,
    TAG_SLIDING = 4,   /* chosen for compaction */
    TAG_ABANDONED = 8, /* alone: its heap has ended, but objects in it are still retained */
    TAG_BITS = 15
};

enum {
    BLOCK_KEPT = 1,      /* young: holds pinned objects */
    BLOCK_RESCAN = 2,    /* holds marked or pinned objects whose references are not yet visited */
    BLOCK_HAS_WEAK = 4,  /* holds marked weak references or entries */
    BLOCK_UNSCANNED = 8, /* may hold references to sliding blocks that are not yet recorded */
    BLOCK_UNUSED = 16,   /* young: kept by the last scavenge, and not allocated in since */
};

/* The owner's, except that whoever takes a batch to sweep has those blocks until it returns them,
 * and that markers add `flags` and then link the block. */
typedef struct block {
    list_node all;       /* the heap's young, old or spare blocks */
    list_node free_list; /* among the blocks with holes to allocate in */
    char *base;
    struct arena *arena;
    struct block *large; /* in each block of a large object: its first. Else NULL */
    struct retain_table *retains;
    struct weak_entry *waiting; /* entries whose unmarked keys are here */
    struct slide_group *group;  /* while tagged TAG_SLIDING */
    struct block *next_revisit; /* for BLOCK_RESCAN or BLOCK_UNSCANNED */
    struct block *next_in_group;
    struct block *next_weak; /* for BLOCK_HAS_WEAK */
    uint32_t run;            /* blocks that it heads: 1 unless large */
    uint32_t flags;
    uint16_t used; /* bytes under set `live` bits, if small */
    union {
        uint16_t largest_hole; /* while in a free list */
        uint16_t
            rescan_cycle; /* of a large array: the cycle in which a copy last had it rescanned */
    };
    uint16_t hint[BLOCK_CHUNKS]; /* the word of some live header in each chunk, or 0 */
} block;

typedef struct side_table {
    uint64_t live[SIDE_TABLE_BYTES / WORD_BYTES / 64];
    uint64_t mark[SIDE_TABLE_BYTES / WORD_BYTES / 64];
    uint64_t seen[SIDE_TABLE_BYTES / WORD_BYTES / 64];
    uintptr_t tags[SIDE_TABLE_BYTES / BLOCK_BYTES];
    block blocks[SIDE_TABLE_BYTES / BLOCK_BYTES];
} side_table;

extern side_table *side_tables[SIDE_TABLE_COUNT];

/* Makes the side tables for a range of addresses. They last as long as the process. */
bool side_tables_cover(const char *start, size_t bytes);

/* The acquire pairs with the exchange in side_tables_cover. */
static inline side_table *side_table_of(const void *address) {
    return load_acquire(&side_tables[(uintptr_t)address / SIDE_TABLE_BYTES % SIDE_TABLE_COUNT]);
}

static inline size_t word_in_side_table(const void *address) {
    return (uintptr_t)address % SIDE_TABLE_BYTES / WORD_BYTES;
}

static inline size_t word_in_block(const void *address) {
    return (uintptr_t)address % BLOCK_BYTES / WORD_BYTES;
}

static inline size_t block_in_side_table(const void *address) {
    return (uintptr_t)address % SIDE_TABLE_BYTES / BLOCK_BYTES;
}

/* Any word at all may be looked up. */
static inline uintptr_t tag_at(const void *address) {
    const side_table *w = side_table_of(address);
    if (!w || (uintptr_t)address / SIDE_TABLE_BYTES >= SIDE_TABLE_COUNT) return 0;
    return load_relaxed(&w->tags[block_in_side_table(address)]);
}

/* An object's pointer can equal its end, which can be the next block: its header says where it is.
 */
static inline const char *inside(const void *pointer) {
    return (const char *)((uintptr_t)pointer - 1);
}

static inline uintptr_t tag_of(const void *object) { return tag_at(inside(object)); }

static inline block *block_at(const void *address) {
    return &side_table_of(address)->blocks[block_in_side_table(address)];
}

static inline block *block_of(const void *object) { return block_at(inside(object)); }

static inline block *block_in(const list_node *link) { return LIST_ITEM(link, block, all); }

static inline uint64_t *block_live(const block *b) {
    return &side_table_of(b->base)->live[word_in_side_table(b->base) / 64];
}

static inline uint64_t *block_marks(const block *b) {
    return &side_table_of(b->base)->mark[word_in_side_table(b->base) / 64];
}

static inline size_t blocks_for(size_t bytes) { return (bytes + BLOCK_BYTES - 1) / BLOCK_BYTES; }

/* What its objects count for. */
static inline size_t block_used(const block *b) {
    return b->large ? (size_t)b->run * BLOCK_BYTES : load_relaxed(&b->used);
}

static inline bool object_is_marked(const void *object) {
    return bitmap_test(side_table_of(inside(object))->mark, word_in_side_table(inside(object)));
}

/* The words of bitmap that stand for an object. */
static inline size_t bits_for(size_t bytes) {
    return bytes > SMALL_OBJECT_MAX ? 1 : bytes / WORD_BYTES;
}

/* Tags every block of the run. */
void block_set_tag(block *, uintptr_t tag);

/* Makes a run of free blocks hold one large object, and undoes that. */
void block_make_large(block *first, size_t run);
void block_make_small(block *first);

/* Records that [start, end) is now whole objects. */
void block_commit(block *, const char *start, const char *end);

/* Makes it as a free block must be, but for its contents. */
void block_clear(block *);

/* Makes the marked objects the live ones, and clears the marks. */
void block_keep_marked(block *);

/* The committed object that `pointer` points at, into or just past, or NULL. The block is
 * block_of(pointer), and is not being swept. */
void *block_find_object(const block *, const void *pointer);

/* Walks the objects under one of a block's bitmaps, in address order:
 *     for (walk w = walk_begin(b, bits); walk_next(&w);) ... w.object, w.header, w.bytes ...
 * The body may overwrite the object. */
typedef struct walk {
    char *base;
    const uint64_t *bits;
    size_t word;
    void *object;
    uint64_t header;
    size_t bytes;
} walk;

static inline walk walk_begin(const block *b, const uint64_t *bits) {
    return (walk){.base = b->base, .bits = bits};
}

static inline bool walk_next(walk *w) {
    w->word = bitmap_find(w->bits, w->word, BLOCK_WORDS, true);
    if (w->word == BLOCK_WORDS) return false;
    w->object = w->base + (w->word + 1) * WORD_BYTES;
    w->header = *header_of(w->object);
    while (header_shape(w->header) == SHAPE_THREADED)
        w->header = *(const cay_word_ *)(uintptr_t)(w->header - SHAPE_THREADED);
    w->bytes = header_bytes(w->header);
    w->word += w->bytes / WORD_BYTES;
    return true;
}

#endif
