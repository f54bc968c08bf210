/* One iteration of an isolate's run loop, and the loop of an isolate that has a thread. */
#include "isolate/run_loop.h"

#include "isolate/dispatch.h"
#include "isolate/io/event_loop.h"
#include "isolate/io/poller.h"
#include "isolate/stop.h"
#include "isolate/task/task.h"

void isolate_collect_events(isolate *self) {
    if (unlikely(load_relaxed(&self->waker->interrupt_flags) | self->handled_interrupts))
        isolate_handle_interrupts(self);
    if (waker_has_events(self->waker)) {
        ports_collect_ready(self);
        tasks_collect_completions(self);
    }
    if (unlikely(!TAILQ_EMPTY(&self->ports.closing))) ports_finish_closing(self);
}

static bool has_completions(const isolate *self) {
    const isolate_tasks *tasks = self->tasks;
    return !TAILQ_EMPTY(&tasks->due) || !TAILQ_EMPTY(&tasks->held) ||
           !TAILQ_EMPTY(&tasks->arriving);
}

void isolate_run_iteration(isolate *self, uint64_t deadline) {
    isolate_collect_events(self);
    if (unlikely(self->ending || isolate_is_paused(self))) return;
    if (unlikely(self->stop_pending)) isolate_run_stop_callbacks(self);
    if (unlikely(heap_soft_limit_due(self->heap))) heap_run_soft_limit(self->heap);
    if (has_completions(self)) tasks_call_back(self, deadline);
    if (poller_has_ready(self)) poller_dispatch(self, deadline);
    if (self->tasks->timers.count) timers_run(self, deadline);
    ports_dispatch(self, deadline);
    if (unlikely(self->reports.first)) reports_print(self);
    if (unlikely(self->stopping) && self->has_children && !self->stop_pending && !self->ending &&
        !isolate_is_kept_alive(self))
        load_relaxed (&isolate_stop_children)(self);
}

bool isolate_has_work(isolate *self) {
    if (isolate_is_signalled(self) || !TAILQ_EMPTY(&self->ports.closing)) return true;
    if (isolate_is_paused(self)) return false;
    return ports_have_work(self) || has_completions(self) || self->stop_pending ||
           poller_has_ready(self) || heap_soft_limit_due(self->heap);
}

bool isolate_is_kept_alive(isolate *self) {
    return self->ports.listening || self->tasks->keeping_alive ||
           (self->loop && event_loop_alive(self));
}

bool isolate_is_finished(isolate *self) {
    if (isolate_is_kept_alive(self) || isolate_is_paused(self)) return false;
    /* A stop that has not been handled yet may be its own, from the last callback. */
    bool is_stopping =
        self->stopping || load_relaxed(&self->waker->interrupt_flags) & INTERRUPT_STOP;
    return !is_stopping || !isolate_has_work(self);
}

uint64_t isolate_get_next_deadline(isolate *self) {
    uint64_t stop_deadline = load_relaxed(&self->waker->stop_deadline);
    return isolate_is_paused(self) ? stop_deadline : min_u64(stop_deadline, timers_next(self));
}

static bool has_work(isolate *self, void *context) { return isolate_has_work(self); }
static void arm_ports(isolate *self, void *context) { ports_arm_all(self); }

void isolate_run(isolate *self) {
    wait_condition work = {.ready = has_work, .arm = arm_ports};
    for (;;) {
        isolate_run_iteration(self, CAY_FOREVER);
        if (self->ending || isolate_is_finished(self)) return;
        bool poll_io = isolate_polls_io(self);
        work.deadline = isolate_get_next_deadline(self);
        if (!isolate_has_work(self) && (work.deadline == CAY_FOREVER || cay_now() < work.deadline))
            isolate_park(self, &work, poll_io);
        else if (poll_io)
            event_loop_poll_if_due(self, CAY_FOREVER);
    }
}
