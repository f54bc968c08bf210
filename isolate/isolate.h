/* One isolate: the state of its modules, each of which declares its own part. Only the thread that
 * runs the isolate touches it, unless a field says otherwise. */
#ifndef ISOLATE_ISOLATE_H
#define ISOLATE_ISOLATE_H

#include "base/futex.h"
#include "isolate/failure_report.h"
#include "isolate/host.h"
#include "isolate/interrupts.h"
#include "isolate/owned_ports.h"
#include "isolate/park.h"
#include "isolate/task/task_table.h"
#include "isolate/unwind.h"
#include <cay/cay.h>

enum { ISOLATE_NAME_BYTES = 64 };
#define ISOLATE_DEFAULT_NAME "unnamed"

struct isolate {
    /* First, so that its last reference frees the allocation that starts with the isolate. */
    waker waker[1];

    /* Constant after isolate_init; any thread may read them. */
    cay_port inbox;
    const char *name;

    cay_port parent;
    heap *heap;                /* NULL after isolate_leave */
    struct event_loop *loop;   /* NULL until first needed */
    event_stack ready_watches; /* of the shared poller, which pushes them from any thread */
    isolate_host *host;        /* NULL unless it is attached */

    uint32_t handled_interrupts; /* the waker's flags as isolate_handle_interrupts left them */
    bool active;                 /* user code has run since active_at */
    bool stopping;
    bool stop_pending;       /* the callbacks for a stop have not run yet */
    bool defers_stop;        /* those callbacks wait, because the entry function has not run yet */
    bool has_stop_extension; /* its deadline was moved past its children's */
    bool ending;             /* `end` says why; no further callback starts */
    bool closed;
    bool lightweight;
    bool has_children; /* it has had a child that is not CAY_INDEPENDENT */
    bool inbox_known;  /* cay_self has returned it, or a child can ask for it */

    /* Since it last waited. They decide whether it spins. */
    bool expects_reply; /* it has sent something */
    bool had_traffic;   /* it has received something */

    /* For cay_inspect, on any thread. */
    bool blocked, with_host;
    bool wait_is_edge, wait_is_send; /* with `awaited_port`, these are task/blocking.c's */
    uint32_t active_io;
    cay_port awaited_port;

    isolate_failure failure;
    isolate_ports ports;
    isolate_tasks *tasks; /* `no_tasks` until its first task; replaced with release */
    uint64_t active_at;

    completion_list reports; /* of children's failures */
    cay_callback *on_stop;
    void *on_stop_context;
    task_result end;
};

extern __thread isolate *current_isolate;

CAY_NORETURN void isolate_abort_missing(const char *function);

/* The current isolate, for a public function that requires one. */
#define ISOLATE_OR_ABORT() isolate_or_abort(__func__)
static inline isolate *isolate_or_abort(const char *function) {
    if (unlikely(!current_isolate)) isolate_abort_missing(function);
    return current_isolate;
}

/* The error of a public function whose required parameter is NULL. */
#define NULL_ARGUMENT(parameter)                                                                   \
    (error_set(CAY_INVALID, "%s: `%s` is NULL", __func__, #parameter), CAY_INVALID)

/* CAY_OK, or CAY_CLOSED once the isolate can open and start nothing more. */
CAY_MUST_USE cay_status isolate_check_open(const isolate *);

static inline bool isolate_is_paused(const isolate *self) {
    return self->handled_interrupts & INTERRUPT_PAUSE;
}

/* Whether a callback may start now. */
static inline bool isolate_may_call(isolate *self) {
    if (likely(!(load_relaxed(&self->waker->interrupt_flags) | self->handled_interrupts)))
        return true;
    isolate_handle_interrupts(self);
    return !self->ending && !isolate_is_paused(self);
}

/* Whether other threads have published anything that isolate_collect_events has not seen. */
static inline bool isolate_is_signalled(isolate *self) {
    return waker_has_events(self->waker) ||
           load_relaxed(&self->waker->interrupt_flags) != self->handled_interrupts;
}

/* Call after making work for the isolate's own run loop, which a host must be told of. */
static inline void isolate_schedule(isolate *self, uint64_t deadline) {
    if (unlikely(self->host)) host_pump_by(self, deadline);
}

/* The owner of a mailbox, which cannot be freed while the port is locked. */
static inline const isolate *isolate_of_port(const port *locked) {
    return LIST_ITEM(locked->waker, const isolate, waker);
}

/* The isolate's own open port of that name, or NULL. */
static inline port *ports_find(const isolate *self, cay_port name) {
    port *slot = port_slot(name);
    return slot && load_relaxed(&slot->service.id) == name.id &&
                   load_relaxed(&slot->service.owner) == self->waker
               ? slot
               : NULL;
}

#endif
