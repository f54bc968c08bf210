/* Polls an isolate's ports and runs their handlers. */
#include "isolate/dispatch.h"

#include "isolate/task/task.h"

/* How long one port may go on while anything else could be waiting. */
#define SLICE_TIME CAY_US(100)

enum { MAX_BATCH_SIZE = 4096, MAX_EMPTY_POLLS = 64 };

#define EACH_POLLED_PORT(own, self)                                                                \
    port *own = TAILQ_FIRST(&(self)->ports.polled);                                                \
    own;                                                                                           \
    (own) = TAILQ_NEXT(own, service.polled_link)

void ports_start_polling(isolate *self, port *own) {
    own->service.empty_poll_count = 0;
    if (own->service.polled) return;
    own->service.polled = true;
    self->ports.polled_count++;
    TAILQ_INSERT_TAIL(&self->ports.polled, own, service.polled_link);
}

void ports_stop_polling(isolate *self, port *own) {
    if (!own->service.polled) return;
    own->service.polled = false;
    self->ports.polled_count--;
    TAILQ_REMOVE(&self->ports.polled, own, service.polled_link);
}

void ports_collect_ready(isolate *self) {
    for (ck_stack_entry_t *entry = waker_drain(&self->waker->ready_ports); entry;
         entry = entry->next) {
        port *own = (port *)((char *)entry - offsetof(port, ready_link));
        own->service.armed = false;
        if (own->service.handler) ports_start_polling(self, own);
    }
}

static bool can_dispatch(port *own) { return port_has_message(own) && !own->service.running; }

bool ports_have_work(isolate *self) {
    for (EACH_POLLED_PORT(own, self))
        if (can_dispatch(own)) return true;
    return false;
}

bool ports_are_sealed_drained(isolate *self) {
    ports_collect_ready(self);
    for (EACH_POLLED_PORT(own, self))
        if (own->sealed && can_dispatch(own) &&
            (own->sealed == PORT_SEALED || load_relaxed(&own->taken) < own->service.catch_up))
            return false;
    return true;
}

static void arm_and_stop_polling(isolate *self, port *own) {
    port_arm(own);
    if (!port_has_message(own)) ports_stop_polling(self, own);
}

void ports_arm_all(isolate *self) {
    for (port *own = TAILQ_FIRST(&self->ports.polled), *next; own; own = next) {
        next = TAILQ_NEXT(own, service.polled_link);
        arm_and_stop_polling(self, own);
    }
}

void ports_arm_and_trim_all(isolate *self) {
    for (port *own = TAILQ_FIRST(&self->ports.polled), *next; own; own = next) {
        next = TAILQ_NEXT(own, service.polled_link);
        if (port_arm_and_trim(own)) ports_stop_polling(self, own);
    }
}

void ports_set_watermark(isolate *self) {
    ports_collect_ready(self);
    for (EACH_POLLED_PORT(own, self)) own->service.catch_up = load_relaxed(&own->sent);
}

bool ports_reached_watermark(isolate *self) {
    for (EACH_POLLED_PORT(own, self))
        if (load_relaxed(&own->taken) < own->service.catch_up && can_dispatch(own)) return false;
    return true;
}

static void handle_next(void *context) {
    port *own = context;
    isolate *self = current_isolate;
    void *message;
    cay_status status = port_take(own, self->heap, &message);
    ISOLATE_NAME_CALLBACK(self, own->service.handler);
    if (unlikely(status))
        isolate_fail(self, status);
    else if (likely(own->service.handler))
        own->service.handler(message, own->service.context);
}

/* Whether anything that only the clock or a poll would reveal may be waiting. A port that has the
 * isolate to itself skips the clock. */
static bool has_other_sources(const isolate *self, uint64_t deadline) {
    return self->ports.polled_count > 1 || self->tasks->timers.count || self->loop ||
           deadline != CAY_FOREVER;
}

static void dispatch_batch(isolate *self, port *own, uint64_t deadline) {
    uint64_t id = own->service.id, slice_end = 0;
    own->service.empty_poll_count = 0;
    self->had_traffic = self->ports.used = true;
    for (int remaining = MAX_BATCH_SIZE; remaining && isolate_may_call(self); remaining--) {
        own->service.running = true;
        if (remaining == MAX_BATCH_SIZE && !self->lightweight)
            isolate_call(self, handle_next, own);
        else
            isolate_call_untimed(self, handle_next, own);
        /* If the handler closed its port, the slot may already be another's. */
        if (unlikely(load_relaxed(&own->service.id) != id)) return;
        own->service.running = false;
        if (!own->service.handler || !port_has_message(own)) return;
        if (waker_has_events(self->waker) || !TAILQ_EMPTY(&self->tasks->due) ||
            !TAILQ_EMPTY(&self->ports.closing) || heap_soft_limit_due(self->heap))
            return;
        if (has_other_sources(self, deadline)) {
            uint64_t now = cay_now();
            if (!slice_end) slice_end = min_u64(now + SLICE_TIME, deadline);
            if (now >= slice_end || now >= timers_next(self)) return;
        }
    }
}

void ports_dispatch(isolate *self, uint64_t deadline) {
    /* Handlers may change the list in any way, so it is rotated rather than walked. */
    for (size_t remaining = self->ports.polled_count; remaining && self->ports.polled_count;
         remaining--) {
        port *own = TAILQ_FIRST(&self->ports.polled);
        if (self->ports.polled_count > 1) {
            TAILQ_REMOVE(&self->ports.polled, own, service.polled_link);
            TAILQ_INSERT_TAIL(&self->ports.polled, own, service.polled_link);
        }
        if (can_dispatch(own)) {
            dispatch_batch(self, own, deadline);
            if (unlikely(self->ports.last_message_at)) *self->ports.last_message_at = cay_now();
            uint64_t stop_at = min_u64(deadline, timers_next(self));
            if (remaining > 1 && stop_at != CAY_FOREVER && cay_now() >= stop_at) return;
        } else if (++own->service.empty_poll_count >= MAX_EMPTY_POLLS) {
            arm_and_stop_polling(self, own);
        }
    }
}
