/* The library's pthread_atfork handlers.
 *
 * The child keeps the forking thread's isolate and nothing else. Data that the child goes on using
 * is locked across the fork; everything else is reset without being read, and leaks. Nothing here
 * takes time for each other isolate or starts a thread, so a fork and exec stays cheap. */
#include "runtime/fork.h"

#include "base/cpu.h"
#include "base/shared_thread.h"
#include "heap/current.h"
#include "heap/fork.h"
#include "isolate/fork.h"
#include "ports/exit_status.h"
#include "runtime/diagnostics/trace_writer.h"
#include "runtime/gc_workers.h"
#include "runtime/isolate_group.h"
#include "runtime/registry.h"
#include "runtime/scheduler/lightweight.h"
#include <stdlib.h>

isolate_member *fork_root_member;

/* In lock order. Releasing needs no particular order. */
static void handle_fork(fork_phase phase) {
    isolate *self = current_isolate;
    if (self) worker_pool_handle_fork(member_of(self), phase);
    (phase == FORK_PREPARE ? registry_lock_all : registry_unlock_all)();
    gc_workers_handle_fork(current_heap, phase);
    heap_handle_fork(current_heap, phase);
    isolate_handle_fork(self, phase);
}

static void prepare_fork(void) { handle_fork(FORK_PREPARE); }

static void continue_in_parent(void) { handle_fork(FORK_PARENT); }

static void reset_in_child(void) {
    isolate_member *self = current_isolate ? member_of(current_isolate) : nullptr;
    fork_generation++;
    trace_file_reset_after_fork();
    cpu_reset_after_fork(self);
    handle_fork(FORK_CHILD);
    isolate_groups_reset_after_fork(self);
    scheduler_reset_after_fork();
    if (self && self->isolate.lightweight) lightweight_reset_after_fork(self);
    bool is_first = self && !self->worker && !self->isolate.parent.id;
    fork_root_member = is_first ? nullptr : self;
}

static void resume_in_child(void) {
    isolate *self = current_isolate;
    isolate_resume_after_fork(self);
    /* It never returns to the scheduler, whose threads poll its earlier descriptors. */
    if (self && self->lightweight && self->loop) (void)shared_thread_leave();
}

/* Early, so that the program's own handlers can use Cay. */
[[gnu::constructor(102)]] static void install_handlers(void) {
    pthread_atfork(prepare_fork, continue_in_parent, reset_in_child);
    fork_set_resume_hook(resume_in_child);
}

void fork_exit_child(void) {
    isolate_member *self = fork_root_member;
    isolate_group *group = self->group;
    bool has_failed = self->isolate.end.status;
    store_relaxed(&fork_root_member, nullptr);
    member_publish_exit(self);
    member_free(self);
    (void)shared_thread_leave();
    cpu_mark_idle();
    isolate_group_wait(group);
    exits_forget(group);
    exit(has_failed ? EXIT_FAILURE : EXIT_SUCCESS);
}
