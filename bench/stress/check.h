/* Utilities for the whole model: random numbers, counters and mismatch reports. */
#ifndef BENCH_STRESS_CHECK_H
#define BENCH_STRESS_CHECK_H

#include "stress.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

/* The model's own atomics are relaxed, so that they hide no race in the library from TSan. */
#define LOAD_RELAXED(address) __atomic_load_n(address, __ATOMIC_RELAXED)
#define STORE_RELAXED(address, value) __atomic_store_n(address, value, __ATOMIC_RELAXED)
#define ADD_RELAXED(address, amount) __atomic_fetch_add(address, amount, __ATOMIC_RELAXED)

/* Sets the round that report_mismatch names. */
void check_begin_round(round_kind kind, uint64_t seed);

CAY_NORETURN CAY_PRINTF(1, 2) void report_mismatch(const char *format, ...);

#define EXPECT(condition)                                                                          \
    ((condition) ? (void)0 : report_mismatch("%s:%d: expected %s", __FILE__, __LINE__, #condition))

#define EXPECT_STATUS(call, expected) expect_status(call, expected, __FILE__, __LINE__)
#define EXPECT_OK(call) EXPECT_STATUS(call, CAY_OK)
void expect_status(cay_status actual, cay_status expected, const char *file, int line);

void counter_add(counter_id id, uint64_t amount);

/* Makes malloc return freed memory to the system, so that RSS shows leaks. */
void configure_malloc(void);

/* Whether every thread but the caller's is blocked in the kernel. */
bool are_other_threads_asleep(void);

/* Exits the process if calloc fails. */
void *allocate_zeroed(size_t bytes);

typedef struct rng_state {
    uint64_t state;
} rng_state;

/* SplitMix64. */
static inline uint64_t random_u64(rng_state *rng) {
    uint64_t z = rng->state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

static inline size_t random_below(rng_state *rng, size_t bound) {
    return bound ? random_u64(rng) % bound : 0;
}

static inline bool one_in(rng_state *rng, size_t odds) { return random_below(rng, odds) == 0; }

/* Returns a log-uniform size from 0 to `max`. */
static inline size_t random_size(rng_state *rng, size_t max) {
    size_t bits = 64 - (size_t)__builtin_clzll(max | 1);
    return random_below(rng, (max >> random_below(rng, bits)) + 1);
}

static inline size_t min_size(size_t a, size_t b) { return a < b ? a : b; }

#endif
