/* The contended path of a word_lock: a bounded spin, then a futex wait. */
#include "base/lock.h"

enum { MAX_SPINS = 128 };

void word_lock_acquire_slow(word_lock *lock) {
    for (int spin = 0; spin < MAX_SPINS; spin++) {
        ck_pr_stall();
        if (load_relaxed(&lock->state) == WORD_UNLOCKED &&
            compare_exchange(&lock->state, &(uint32_t){WORD_UNLOCKED}, WORD_LOCKED))
            return;
    }
    while (exchange(&lock->state, WORD_CONTENDED) != WORD_UNLOCKED)
        futex_wait(&lock->state, WORD_CONTENDED, CAY_FOREVER);
}
