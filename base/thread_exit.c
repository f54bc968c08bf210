/* Thread-exit hooks, as a list behind one pthread key. */
#include "base/thread_exit.h"

#include <pthread.h>

static pthread_key_t hooks_key;
static bool has_key;

/* A hook that is registered again meanwhile sets the key again, which repeats this call. */
static void run_hooks(void *first) {
    for (thread_exit_hook *hook = first, *next; hook; hook = next) {
        next = hook->next;
        hook->run();
        hook->run = nullptr;
    }
}

static void create_key(void) { has_key = !pthread_key_create(&hooks_key, run_hooks); }

bool thread_exit_register_slow(thread_exit_hook *hook, void (*run)(void)) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_key);
    if (!has_key) return false;
    hook->next = pthread_getspecific(hooks_key);
    if (pthread_setspecific(hooks_key, hook)) return false;
    hook->run = run;
    return true;
}
