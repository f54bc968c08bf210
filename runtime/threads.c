/* Starts and joins the threads of an isolate group, and reuses their stacks. */
#include "runtime/threads.h"

#include "base/cpu.h"
#include "base/error.h"
#include <stdlib.h>

typedef struct group_thread {
    thread_set *set;
    void (*body)(void *context);
    void *context;
    thread_stack stack;
    pthread_t id; /* set as it exits */
} group_thread;

void threads_init(thread_set *set) {
    *set = (thread_set){.lock = PTHREAD_MUTEX_INITIALIZER, .emptied = PTHREAD_COND_INITIALIZER};
}

static cay_status acquire_stack(thread_set *set, size_t stack_size, thread_stack *stack) {
    pthread_mutex_lock(&set->lock);
    size_t index = set->cached_stack_count;
    while (index && set->cached_stacks[index - 1].stack_size != stack_size) index--;
    if (index) {
        *stack = set->cached_stacks[index - 1];
        set->cached_stacks[index - 1] = set->cached_stacks[--set->cached_stack_count];
    }
    pthread_mutex_unlock(&set->lock);
    return index ? CAY_OK : thread_stack_allocate(stack_size, stack);
}

/* Of a thread that has been joined or never started. A full cache evicts its first stack. */
static void free_thread(group_thread *thread) {
    thread_set *set = thread->set;
    thread_stack evicted = {};
    thread_stack_purge(&thread->stack);
    pthread_mutex_lock(&set->lock);
    if (set->cached_stack_count == CACHED_STACK_CAPACITY) {
        evicted = set->cached_stacks[0];
        set->cached_stacks[0] = set->cached_stacks[--set->cached_stack_count];
    }
    set->cached_stacks[set->cached_stack_count++] = thread->stack;
    pthread_mutex_unlock(&set->lock);
    if (evicted.mapping) thread_stack_free(&evicted);
    free(thread);
}

static void join_thread(group_thread *thread) {
    if (!thread) return;
    pthread_join(thread->id, nullptr);
    free_thread(thread);
}

/* Requires the lock. */
static void count_exit(thread_set *set) {
    if (!--set->running_count) pthread_cond_signal(&set->emptied);
}

static void *run_body(void *context) {
    group_thread *self = context;
    thread_set *set = self->set;
    cpu_register_thread();
    self->body(self->context);
    cpu_unregister_thread();
    cpu_mark_idle();

    self->id = pthread_self();
    pthread_mutex_lock(&set->lock);
    group_thread *previous = set->last_exited;
    set->last_exited = self;
    count_exit(set);
    pthread_mutex_unlock(&set->lock);
    join_thread(previous);
    return nullptr;
}

cay_status threads_run(thread_set *set, size_t stack_size, void (*body)(void *context),
                       void *context) {
    group_thread *thread = malloc(sizeof *thread);
    if (!thread)
        return error_set(CAY_NO_MEMORY, "cannot allocate a thread (%zu bytes)", sizeof *thread);
    *thread = (group_thread){.set = set, .body = body, .context = context};
    cay_status status = acquire_stack(set, stack_size, &thread->stack);
    if (status) {
        free(thread);
        return status;
    }
    pthread_mutex_lock(&set->lock);
    set->running_count++;
    pthread_mutex_unlock(&set->lock);
    cpu_mark_busy();
    pthread_t id;
    status = thread_start(&id, &(thread_options){.stack = &thread->stack}, run_body, thread);
    if (!status) return CAY_OK;
    cpu_mark_idle();
    cpu_mark_unparked();
    free_thread(thread);
    pthread_mutex_lock(&set->lock);
    count_exit(set);
    pthread_mutex_unlock(&set->lock);
    return status;
}

void threads_finish(thread_set *set) {
    pthread_mutex_lock(&set->lock);
    while (set->running_count) pthread_cond_wait(&set->emptied, &set->lock);
    pthread_mutex_unlock(&set->lock);
    join_thread(set->last_exited);
    while (set->cached_stack_count)
        thread_stack_free(&set->cached_stacks[--set->cached_stack_count]);
}
