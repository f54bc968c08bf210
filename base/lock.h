/* A mutex in one word, for structures of which there may be millions. The zero value is unlocked.
 * Critical sections must be short and run no user code. */
#ifndef BASE_LOCK_H
#define BASE_LOCK_H

#include "base/atomics.h"
#include "base/futex.h"

typedef struct word_lock {
    uint32_t state;
} word_lock;

enum { WORD_UNLOCKED, WORD_LOCKED, WORD_CONTENDED };

void word_lock_acquire_slow(word_lock *);

static inline void word_lock_acquire(word_lock *lock) {
    if (!compare_exchange(&lock->state, &(uint32_t){WORD_UNLOCKED}, WORD_LOCKED))
        word_lock_acquire_slow(lock);
}

/* The next holder may free the lock before the futex call, which does not read the word. */
static inline void word_lock_release(word_lock *lock) {
    if (exchange(&lock->state, WORD_UNLOCKED) == WORD_CONTENDED) futex_wake(&lock->state);
}

#endif
