/* Runs one hook in a forked child, after the last of several pthread_atfork registrations. */
#include "base/fork.h"

uint16_t fork_generation;

static void (*resume_hook)(void);
static thread_local unsigned pending_count; /* registrations whose prepare handler has run */

static void count_prepare(void) { pending_count++; }

static void count_parent(void) { pending_count--; }

static void count_child(void) {
    if (!--pending_count) resume_hook();
}

void fork_postpone_resume_hook(void) { pthread_atfork(count_prepare, count_parent, count_child); }

void fork_set_resume_hook(void (*resume)(void)) {
    resume_hook = resume;
    fork_postpone_resume_hook();
}
