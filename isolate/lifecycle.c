/* Creating an isolate and tearing it down. */
#include "isolate/lifecycle.h"

#include "isolate/io/event_loop.h"
#include "isolate/io/poller.h"
#include "isolate/task/task.h"
#include <stdlib.h>

__thread isolate *current_isolate;

static const char default_name[] = ISOLATE_DEFAULT_NAME;

static void free_name(isolate *self) {
    if (self->name != default_name) free((void *)self->name);
}

void isolate_abort_missing(const char *function) {
    error_abort("%s was called on a thread that is not an isolate; see cay_run and cay_attach",
                function);
}

cay_status isolate_check_open(const isolate *self) {
    return self->closed ? error_set(CAY_CLOSED, "the current isolate has ended") : CAY_OK;
}

cay_status isolate_init(isolate *self, const cay_isolate_options *options) {
    self->active = true;
    waker_init(self->waker);
    self->name = options->name ? strndup(options->name, ISOLATE_NAME_BYTES - 1) : default_name;
    if (!self->name) return error_set(CAY_NO_MEMORY, "cannot allocate an isolate's name");
    TAILQ_INIT(&self->ports.owned);
    TAILQ_INIT(&self->ports.polled);
    TAILQ_INIT(&self->ports.closing);
    self->tasks = (isolate_tasks *)&no_tasks;

    port *inbox;
    cay_status status = port_open(PORT_INBOX, self->waker, options->inbox_bound, &inbox);
    if (status) {
        free_name(self);
        return status;
    }
    self->inbox.id = inbox->service.id;
    ports_adopt(self, inbox);
    return CAY_OK;
}

void isolate_abandon(isolate *self) {
    ports_close_all(self);
    port_close(self->inbox, NULL);
    if (self->heap) heap_destroy(self->heap);
    isolate_destroy(self);
}

void isolate_enter(isolate *self, void *stack_base) {
    current_isolate = self;
    heap_enter(self->heap, stack_base);
    trace_begin_track(self->name);
}

void isolate_close(isolate *self) {
    self->ending = true;
    isolate_run_exit_cleanups(self);
    self->closed = true;
    /* Tasks first, so that their handles get their close callbacks before the loop goes. */
    tasks_free_all(self);
    if (poller_has_ready(self)) poller_dispatch(self, CAY_FOREVER);
    if (self->loop) event_loop_close(self);
    ports_close_all(self);
}

void isolate_leave(isolate *self) {
    /* Destructors run as on a plain thread, where a post does not touch the heap. */
    current_isolate = NULL;
    heap_destroy(self->heap);
    self->heap = NULL;
    trace_end_track();
}

void isolate_destroy(isolate *self) {
    if (self->host) {
        waker_set_host(self->waker, NULL, NULL);
        host_close(self);
    }
    free_name(self);
    tasks_collect_completions(self);
    reports_print(self);
    task_result_clear(&self->end);
    if (self->tasks != &no_tasks) free(self->tasks);
    waker_release(self->waker);
}

cay_port cay_self(void) {
    isolate *self = current_isolate;
    if (!self) return (cay_port){0};
    self->inbox_known = true;
    return self->inbox;
}

cay_port cay_parent(void) { return current_isolate ? current_isolate->parent : (cay_port){0}; }

const char *cay_isolate_name(void) { return ISOLATE_OR_ABORT()->name; }
