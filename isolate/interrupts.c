/* The receiving end of kills, stops, pauses and pings. */
#include "isolate/stop.h"
#include "isolate/task/task.h"

static void check_for_kill(isolate *self, uint32_t interrupt_flags) {
    if (interrupt_flags & INTERRUPT_TERMINATING) return;
    if (interrupt_flags & INTERRUPT_KILL)
        isolate_request_termination(self, task_result_new(CAY_KILLED, "the isolate was killed"));
    else if (interrupt_flags & INTERRUPT_STOPPING &&
             cay_now() >= load_relaxed(&self->waker->stop_deadline))
        isolate_request_termination(
            self, task_result_new(CAY_KILLED, "the isolate did not stop within its grace"));
}

void isolate_handle_interrupts(isolate *self) {
    /* Pairs with the fetch_or in ports/control.c. */
    uint32_t interrupt_flags = load_acquire(&self->waker->interrupt_flags);
    const uint32_t requests = INTERRUPT_PING | INTERRUPT_STOP;
    if (interrupt_flags & requests)
        interrupt_flags = fetch_and(&self->waker->interrupt_flags, ~requests);
    self->handled_interrupts = interrupt_flags & ~requests;
    if (self->closed) return;

    check_for_kill(self, interrupt_flags);
    if (interrupt_flags & INTERRUPT_STOP && !self->stopping) isolate_begin_stop(self);
    if (interrupt_flags & INTERRUPT_PING && !self->ending) {
        port *inbox = port_slot(self->inbox);
        port_lock(inbox);
        port_notify_waiters(inbox, PORT_PING, CAY_OK);
    }
}

/* Pings are not answered here: an isolate stuck in a loop that allocates is not responsive. */
void isolate_heap_poll(void *owner) {
    isolate *self = owner;
    if (self->closed) return;
    check_for_kill(self, load_acquire(&self->waker->interrupt_flags));
    isolate_unwind_if_terminating(self);
}

void isolate_heap_fail(void *owner, cay_status status) { isolate_fail(owner, status); }

bool isolate_heap_can_unwind(void *owner) { return isolate_may_unwind(owner); }

void isolate_heap_call(void *owner, cay_callback *callback, void *context) {
    isolate_call(owner, callback, context);
}

/* A ping that nobody sent: an isolate about to sleep sees it, and asks its heap again. */
void isolate_heap_wake(void *owner) {
    waker *own = ((isolate *)owner)->waker;
    fetch_or(&own->interrupt_flags, INTERRUPT_PING);
    waker_wake(own);
}

void cay_poll(void) {
    isolate *self = ISOLATE_OR_ABORT();
    if (unlikely(load_relaxed(&self->waker->interrupt_flags))) {
        isolate_handle_interrupts(self);
        isolate_unwind_if_terminating(self);
    }
    heap_keep_pace(self->heap);
    if (unlikely(heap_soft_limit_due(self->heap))) {
        heap_run_soft_limit(self->heap);
        isolate_unwind_if_terminating(self);
    }
}

cay_status cay_on_stop(cay_callback *callback, void *context) {
    isolate *self = ISOLATE_OR_ABORT();
    cay_status status = heap_pin(self->heap, context);
    if (status) return status;
    heap_unpin(self->heap, self->on_stop_context);
    self->on_stop = callback;
    self->on_stop_context = context;
    return CAY_OK;
}

bool cay_stopping(void) {
    return load_relaxed(&ISOLATE_OR_ABORT()->waker->interrupt_flags) & INTERRUPT_STOPPING;
}
