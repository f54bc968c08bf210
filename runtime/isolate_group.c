/* Creating isolate groups, terminating them and waiting for their end. */
#include "runtime/isolate_group.h"

#include "heap/frozen/frozen.h"
#include "isolate/io/io_pool.h"
#include "runtime/diagnostics/trace_writer.h"
#include "runtime/gc_workers.h"
#include "runtime/ordered_stop.h"
#include "runtime/registry.h"
#include "runtime/scheduler/scheduler.h"
#include <fcntl.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

static pthread_mutex_t groups_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, isolate_group) groups;

/* Once threads exist, the kernel stalls whoever makes the descriptor table grow for many
 * milliseconds. Before, it is free. */
static void grow_descriptor_table(void) {
    const rlim_t max_count = 4096;
    struct rlimit limit;
    int low = eventfd(0, EFD_CLOEXEC);
    if (low < 0) return;
    if (!getrlimit(RLIMIT_NOFILE, &limit)) {
        int high = fcntl(low, F_DUPFD_CLOEXEC, (int)min_u64(limit.rlim_cur, max_count) - 1);
        if (high >= 0) close(high);
    }
    close(low);
}

cay_status isolate_group_new(const cay_run_options *options, isolate_group **group) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, grow_descriptor_table);

    isolate_group *self = malloc(sizeof *self);
    if (!self) {
        error_set(CAY_NO_MEMORY, "cannot allocate an isolate group (%zu bytes)", sizeof *self);
        return CAY_NO_MEMORY;
    }
    *self = (isolate_group){};
    tree_init(&self->root);
    threads_init(&self->threads);
    worker_pool_init(&self->pool, options);
    pthread_mutex_lock(&groups_lock);
    trace_file_start();
    LIST_INSERT_HEAD(&groups, self, link);
    pthread_mutex_unlock(&groups_lock);
    *group = self;
    return CAY_OK;
}

/* The waiter may free the group before the futex call, which does not read the word. */
static void add_to_count(uint32_t *count, int change) {
    uint32_t value = *count + change;
    store_release(count, value);
    if (!value) futex_wake(count);
}

static void wait_until_zero(uint32_t *count) {
    for (uint32_t value; (value = load_acquire(count));) futex_wait(count, value, CAY_FOREVER);
}

void isolate_group_count_root(isolate_group *self, const isolate_member *child, int change) {
    if (!child->worker) add_to_count(&self->awaited_count, change);
    add_to_count(&self->root_count, change);
}

void isolate_group_terminate(isolate_group *self) {
    worker_pool_close(&self->pool);
    tree_lock_all();
    self->terminating = true;
    for (tree_node *node = &self->root; (node = tree_get_next(node));)
        cay_kill(member_of_node(node)->isolate.inbox);
    tree_unlock_all();
}

void isolate_group_wait(isolate_group *self) { wait_until_zero(&self->awaited_count); }

void isolate_group_finish(isolate_group *self) {
    isolate_group_wait(self);
    /* What is left is workers, idle or on cancelled jobs, and whatever those have spawned. */
    isolate_group_terminate(self);
    wait_until_zero(&self->root_count);
    threads_finish(&self->threads);
    exits_forget(self);
    registry_sweep();

    pthread_mutex_lock(&groups_lock);
    LIST_REMOVE(self, link);
    if (LIST_EMPTY(&groups)) {
        scheduler_stop();
        gc_workers_stop();
        io_pool_trim();
        trace_file_stop();
        frozen_shut_down();
        heap_purge_free_blocks();
    }
    pthread_mutex_unlock(&groups_lock);
    free(self);
}

void group_members_visit(void (*visit)(isolate_member *, void *context), void *context) {
    pthread_mutex_lock(&groups_lock);
    tree_lock_all();
    for (isolate_group *group = LIST_FIRST(&groups); group; group = LIST_NEXT(group, link))
        for (tree_node *node = &group->root; (node = tree_get_next(node));)
            visit(member_of_node(node), context);
    tree_unlock_all();
    pthread_mutex_unlock(&groups_lock);
}

void isolate_groups_reset_after_fork(isolate_member *survivor) {
    groups_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    LIST_INIT(&groups);
    tree_reset_locks();
    if (!survivor) return;
    isolate_group *self = survivor->group;
    LIST_INSERT_HEAD(&groups, self, link);
    threads_init(&self->threads);
    tree_init(&self->root);
    tree_init(&survivor->node);
    tree_insert(&self->root, &survivor->node);
    survivor->stop_state = STOP_NOT_SIGNALLED;
    self->root_count = self->awaited_count = 0;
    isolate_group_count_root(self, survivor, 1);
}
