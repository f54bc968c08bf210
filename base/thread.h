/* Starts the library's threads, with stacks whose overflow always faults. Any thread. */
#ifndef BASE_THREAD_H
#define BASE_THREAD_H

#include <cay/status.h>
#include <pthread.h>
#include <stddef.h>

constexpr size_t THREAD_DEFAULT_STACK_BYTES = 1 << 20;

/* A stack that can serve one thread after another. The C library caches no stack with a guard this
 * large, and mapping one takes twice as long as the rest of starting a thread. */
typedef struct thread_stack {
    char *mapping; /* the guard, then the stack */
    size_t guard_bytes, bytes;
    size_t stack_size; /* as requested */
} thread_stack;

[[nodiscard]] cay_status thread_stack_allocate(size_t stack_size, thread_stack *stack);
void thread_stack_free(const thread_stack *);

/* Returns all but the top of an unused stack to the system. */
void thread_stack_purge(const thread_stack *);

typedef struct thread_options {
    const char *name;  /* static, at most 15 bytes; nullptr inherits the creator's */
    size_t stack_size; /* usable bytes, not counting thread-local storage; 0 is the default */
    const thread_stack *stack; /* in place of stack_size; in use until the thread is joined */
    bool block_signals;        /* otherwise the thread inherits the creator's signal mask */
} thread_options;

/* Runs `entry(context)` on a new joinable thread. Returns 0 or an errno, and leaves
 * cay_error_detail unchanged. */
[[nodiscard]] int thread_create(pthread_t *thread, const thread_options *options,
                                void *(*entry)(void *), void *context);

/* As thread_create, but returns CAY_NO_THREADS or CAY_NO_MEMORY with an error detail. */
[[nodiscard]] cay_status thread_start(pthread_t *thread, const thread_options *options,
                                      void *(*entry)(void *), void *context);

#endif
