/* Ranges of bits in an array of words. */
#ifndef BASE_BITMAP_H
#define BASE_BITMAP_H

#include "base/atomics.h"
#include <cay/base.h>

#define ALL_BITS (~UINT64_C(0))

/* 1 to 64 bits. */
static inline uint64_t bits_mask(size_t first, size_t count) {
    return ALL_BITS >> (64 - count) << first;
}

static inline bool bitmap_test(const uint64_t *words, size_t bit) {
    return load_relaxed(&words[bit / 64]) >> bit % 64 & 1;
}

static inline void bitmap_or_word(uint64_t *word, uint64_t mask, bool contended) {
    if (contended)
        __atomic_fetch_or(word, mask, __ATOMIC_RELAXED);
    else
        store_relaxed(word, load_relaxed(word) | mask);
}

/* Sets `count` > 0 bits. If `contended`, other threads may be setting bits in the same words. */
static inline void bitmap_set(uint64_t *words, size_t first, size_t count, bool contended) {
    uint64_t *word = &words[first / 64];
    first %= 64;
    if (first + count > 64) {
        bitmap_or_word(word++, ALL_BITS << first, contended);
        for (count -= 64 - first; count > 64; count -= 64) store_relaxed(word++, ALL_BITS);
        first = 0;
    }
    bitmap_or_word(word, bits_mask(first, count), contended);
}

/* The first bit in [from, end) that equals `value`, or `end`, which is a multiple of 64. */
static inline size_t bitmap_find(const uint64_t *words, size_t from, size_t end, bool value) {
    if (from >= end) return end;
    uint64_t flip = value ? 0 : ALL_BITS;
    size_t index = from / 64;
    uint64_t word = (load_relaxed(&words[index]) ^ flip) & ALL_BITS << from % 64;
    while (!word) {
        if (++index == end / 64) return end;
        word = load_relaxed(&words[index]) ^ flip;
    }
    return index * 64 + (size_t)__builtin_ctzll(word);
}

/* Where the run of set bits that holds `bit` begins. */
static inline size_t bitmap_run_start(const uint64_t *words, size_t bit) {
    size_t index = bit / 64;
    uint64_t clear = ~words[index] & bits_mask(0, bit % 64 + 1);
    while (!clear) {
        if (!index) return 0;
        clear = ~words[--index];
    }
    return index * 64 + 64 - (size_t)__builtin_clzll(clear);
}

#endif
