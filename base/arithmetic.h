/* Minimum, maximum and saturating subtraction for sizes and times, which are both 64 bits wide. */
#ifndef BASE_ARITHMETIC_H
#define BASE_ARITHMETIC_H

#include <stdint.h>

static inline uint64_t min_u64(uint64_t a, uint64_t b) { return a < b ? a : b; }
static inline uint64_t max_u64(uint64_t a, uint64_t b) { return a > b ? a : b; }
static inline uint64_t saturating_sub(uint64_t a, uint64_t b) { return a > b ? a - b : 0; }

#endif
