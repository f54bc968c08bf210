/* The threads of an isolate group. Each runs one body, so no isolate sees another's thread-local
 * variables, and each inherits its creator's signal mask, affinity and priority. */
#ifndef RUNTIME_THREADS_H
#define RUNTIME_THREADS_H

#include "base/thread.h"

constexpr size_t CACHED_STACK_CAPACITY = 8;

typedef struct thread_set {
    pthread_mutex_t lock;
    pthread_cond_t emptied;
    unsigned running_count;
    /* Each thread that exits joins the one before it, so only the last is left to join. */
    struct group_thread *last_exited;
    thread_stack cached_stacks[CACHED_STACK_CAPACITY];
    size_t cached_stack_count;
} thread_set;

void threads_init(thread_set *);

/* Runs `body(context)` on a new thread that counts as busy. A `stack_size` of 0 is the default. */
[[nodiscard]] cay_status threads_run(thread_set *, size_t stack_size, void (*body)(void *context),
                                     void *context);

/* Waits for every body, also those started meanwhile, and joins the threads. */
void threads_finish(thread_set *);

#endif
