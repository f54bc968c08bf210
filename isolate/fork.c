/* Keeps the forking isolate working in the child, where no other thread exists.
 *
 * Only its own mailboxes are locked for the fork, so a fork takes no time for other isolates'
 * ports. Those may be torn in the child, and are never read there. Neither are reply ports and
 * proxies. */
#include "isolate/fork.h"

#include "isolate/io/fork.h"
#include "isolate/io/poller.h"
#include "isolate/task/task.h"
#include "ports/backpressure.h"
#include "ports/lock.h"

#define EACH_PORT(each, list)                                                                      \
    for (port * (each) = TAILQ_FIRST(list); each; (each) = TAILQ_NEXT(each, service.owned_link))

static void handle_port(port *own, fork_phase phase) {
    if (phase == FORK_PREPARE) {
        port_lock(own);
        return;
    }
    if (phase == FORK_CHILD) {
        port_table_keep_after_fork(own);
        own->call_holders = own->write_waiters = (compact_list){};
        backpressure_destroy(own);
    }
    port_unlock(own);
}

static void handle_own_ports(isolate *self, fork_phase phase) {
    bool has_inbox = false;
    EACH_PORT(each, &self->ports.owned) {
        has_inbox |= port_get_id(each).id == self->inbox.id;
        handle_port(each, phase);
    }
    EACH_PORT(each, &self->ports.closing) {
        has_inbox |= port_get_id(each).id == self->inbox.id;
        handle_port(each, phase);
    }
    /* A closed isolate's inbox exists until its exit is published. */
    if (!has_inbox && !self->closed) handle_port(port_slot(self->inbox), phase);
}

/* The slot that embeds this completion is not the child's to free. */
static void keep_reply_slot(completion *) {}

static void reset_waker(waker *own) {
    own->fork_generation = fork_generation;
    own->wake_lock = (word_lock){};
    for (ck_stack_entry_t *entry = own->completions.head; entry; entry = entry->next)
        if (((completion *)entry)->is_embedded) ((completion *)entry)->finalize = keep_reply_slot;
}

void isolate_handle_fork(isolate *self, fork_phase phase) {
    terminate_hook_handle_fork(phase);
    deadlock_detection_handle_fork(phase);
    if (self) handle_own_ports(self, phase);
    port_table_handle_fork(phase);
    if (self && phase == FORK_CHILD) reset_waker(self->waker);
}

void isolate_resume_after_fork(isolate *self) {
    poller_reset_after_fork(self);
    io_reset_after_fork(self);
    if (!self) return;
    /* While it is awake, no wake-up calls the host's callback, which may need a lock that another
     * thread held. */
    bool is_in_host = self->waker->state == WAKER_IN_HOST;
    if (is_in_host) self->waker->state = WAKER_AWAKE;
    if (self->host) host_reset_after_fork(self);
    tasks_collect_completions(self);
    tasks_notify_fork(self);
    if (is_in_host) store_relaxed(&self->waker->state, WAKER_IN_HOST);
}
