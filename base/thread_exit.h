/* Hooks that run when a thread exits, to flush its thread-local caches. Any thread. */
#ifndef BASE_THREAD_EXIT_H
#define BASE_THREAD_EXIT_H

#include "base/error.h"

/* Must be thread-local. The zero value is not registered. */
typedef struct thread_exit_hook {
    void (*run)(void);
    struct thread_exit_hook *next;
} thread_exit_hook;

[[nodiscard]] bool thread_exit_register_slow(thread_exit_hook *, void (*run)(void));

/* Has `run` called once when the calling thread exits, however often it is registered. Returns
 * false if the system cannot arrange that. */
[[nodiscard]] static inline bool thread_exit_register(thread_exit_hook *hook, void (*run)(void)) {
    return likely(hook->run) || thread_exit_register_slow(hook, run);
}

#endif
