/* Sleeping on a word until a deadline. Any thread. */
#ifndef BASE_FUTEX_H
#define BASE_FUTEX_H

#include "base/arithmetic.h"
#include <cay/base.h>
#include <time.h>

/* Sleeps while the word is `expected`, until `deadline` on cay_now's clock. It may return early. */
void futex_wait(uint32_t *word, uint32_t expected, uint64_t deadline);

/* Wakes one sleeper. */
void futex_wake(uint32_t *word);

/* The time `timeout` from now, or CAY_FOREVER if that is out of range. */
static inline uint64_t deadline_after(uint64_t timeout) {
    if (timeout == CAY_FOREVER) return CAY_FOREVER;
    uint64_t now = cay_now();
    return timeout < CAY_FOREVER - now ? now + timeout : CAY_FOREVER;
}

/* cay_now as of the kernel's latest tick, a few milliseconds ago at most. It is much cheaper. */
static inline uint64_t get_coarse_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return CAY_SECONDS((uint64_t)now.tv_sec) + (uint64_t)now.tv_nsec;
}

#endif
