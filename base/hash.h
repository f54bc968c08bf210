/* Seeded hashing, by folding 128-bit products. It is not cryptographic, but without the seed nobody
 * can choose keys that collide. */
#ifndef BASE_HASH_H
#define BASE_HASH_H

#include <cay/base.h>

#define HASH_ODD_A UINT64_C(0x9e3779b97f4a7c15)
#define HASH_ODD_B UINT64_C(0xc2b2ae3d27d4eb4f)

static inline uint64_t hash_fold(uint64_t a, uint64_t b) {
    __extension__ unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_word(uint64_t word, uint64_t seed) {
    return hash_fold(hash_fold(word ^ seed, HASH_ODD_A), HASH_ODD_B);
}

static inline uint64_t hash_load(const unsigned char *bytes, size_t count) {
    uint64_t word = 0;
    __builtin_memcpy(&word, bytes, count);
    return word;
}

/* Both factors of each product hold a secret, so no input can zero one. */
static inline uint64_t hash_bytes(const void *start, size_t length, uint64_t seed) {
    const unsigned char *bytes = start;
    uint64_t state = seed ^ HASH_ODD_B, secret = (seed + 1) * HASH_ODD_A, first = 0, last = 0;
    if (length >= 8) {
        size_t i = 0;
        for (; i + 16 < length; i += 16)
            state =
                hash_fold(hash_load(bytes + i, 8) ^ secret, hash_load(bytes + i + 8, 8) ^ state);
        first = hash_load(bytes + (length > 16 ? length - 16 : 0), 8);
        last = hash_load(bytes + length - 8, 8);
    } else if (length >= 4) {
        first = hash_load(bytes, 4);
        last = hash_load(bytes + length - 4, 4);
    } else if (length) {
        first = (uint64_t)bytes[0] | (uint64_t)bytes[length / 2] << 8;
        last = bytes[length - 1];
    }
    return hash_fold(hash_fold(first ^ secret, last ^ state) + length, HASH_ODD_A);
}

#endif
