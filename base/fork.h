/* What modules need to survive a fork. runtime/fork.c calls their handlers in lock order. */
#ifndef BASE_FORK_H
#define BASE_FORK_H

#include "base/lock.h"
#include <pthread.h>

/* All three run on the forking thread, which is the only one in the child. */
typedef enum fork_phase { FORK_PREPARE, FORK_PARENT, FORK_CHILD } fork_phase;

/* Counts the forks between this process and the one that loaded the library. */
extern uint16_t fork_generation;

/* These hold a lock across the fork, so that the child's copy of its data is consistent. */

static inline void fork_hold_lock(word_lock *lock, fork_phase phase) {
    (phase == FORK_PREPARE ? word_lock_acquire : word_lock_release)(lock);
}

static inline void fork_hold_mutex(pthread_mutex_t *mutex, fork_phase phase) {
    (phase == FORK_PREPARE ? pthread_mutex_lock : pthread_mutex_unlock)(mutex);
}

/* Has `resume` run in the child after every pthread_atfork handler registered so far. */
void fork_set_resume_hook(void (*resume)(void));

/* Call after registering other handlers, or having a library do so: the hook then follows them. */
void fork_postpone_resume_hook(void);

#endif
