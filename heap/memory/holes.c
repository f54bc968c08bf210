/* Decodes holes from the bits at which a `live` bitmap changes value. */
#include "heap/memory/holes.h"

typedef struct hole_iterator {
    const uint64_t *live;
    size_t index;   /* of the bitmap word that `edges` is from */
    uint64_t edges; /* a bit for each change that is still to come in that word */
} hole_iterator;

/* The words before `first_word` count as live, so the first edge starts a hole. */
static inline hole_iterator begin_holes(const block *b, size_t first_word) {
    const uint64_t *live = block_live(b);
    uint64_t word = load_relaxed(&live[first_word / 64]) | ~(ALL_BITS << first_word % 64);
    return (hole_iterator){live, first_word / 64, word ^ (word << 1 | 1)};
}

/* Returns BLOCK_WORDS after the last. */
static inline size_t find_next_edge(hole_iterator *holes) {
    while (!holes->edges) {
        if (holes->index == BLOCK_WORDS / 64 - 1) return BLOCK_WORDS;
        uint64_t carry = load_relaxed(&holes->live[holes->index]) >> 63;
        uint64_t word = load_relaxed(&holes->live[++holes->index]);
        holes->edges = word ^ (word << 1 | carry);
    }
    size_t bit = (size_t)__builtin_ctzg(holes->edges);
    holes->edges &= holes->edges - 1;
    return holes->index * 64 + bit;
}

hole_summary holes_measure(block *b, size_t min_bytes) {
    hole_summary summary = {};
    size_t used_bytes = BLOCK_BYTES;
    hole_iterator holes = begin_holes(b, 0);
    for (size_t first; (first = find_next_edge(&holes)) < BLOCK_WORDS;) {
        size_t bytes = (find_next_edge(&holes) - first) * WORD_BYTES;
        used_bytes -= bytes;
        holes_add(&summary, bytes, min_bytes);
    }
    store_relaxed(&b->used, (uint16_t)used_bytes);
    return summary;
}

size_t holes_find(const block *b, size_t first_word, size_t min_bytes, word_range *holes,
                  size_t max_count) {
    if (first_word == BLOCK_WORDS) return 0;
    size_t count = 0;
    hole_iterator iterator = begin_holes(b, first_word);
    for (size_t first; count < max_count && (first = find_next_edge(&iterator)) < BLOCK_WORDS;) {
        size_t end = find_next_edge(&iterator);
        holes[count] = (word_range){(uint16_t)first, (uint16_t)end};
        count += (end - first) * WORD_BYTES >= min_bytes;
    }
    return count;
}
