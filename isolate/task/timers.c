/* The deadlines of tasks, and timers. They are not libuv's, so that they
 * take no descriptors and are finer than a millisecond. */
#include "base/list.h"
#include "isolate/task/task.h"

typedef struct timer {
    task task;
    cay_callback *callback;
    uint64_t period;
    bool repeats;
} timer;

void task_set_deadline(isolate *self, task *pending, uint64_t deadline) {
    deadline_heap_set(&self->tasks->timers, &pending->timer, deadline);
    if (deadline != CAY_FOREVER) isolate_schedule(self, deadline);
}

void timers_run(isolate *self, uint64_t deadline) {
    /* Timers set during this run wait for the next, so one that sets itself starves nothing. */
    uint64_t now = cay_now(), first_new = self->tasks->timers.next_sequence;
    while (timers_next(self) <= now && isolate_may_call(self)) {
        task *due = LIST_ITEM(self->tasks->timers.entries[0].node, task, timer);
        if (due->timer.sequence >= first_new) return;
        if (due->kind->tick) {
            due->kind->tick(self, due);
        } else if (due->kind->on_deadline) {
            due->kind->on_deadline(self, due);
        } else if (task_remove_waiters(due)) {
            task_settle(self, due, (task_result){.status = CAY_TIMED_OUT});
        } else {
            /* A result that has been posted beats the timeout: its sender was told CAY_OK.
             */
            task_set_deadline(self, due, CAY_FOREVER);
        }
        if (deadline != CAY_FOREVER && cay_now() >= deadline) return;
    }
}

static void run_timer(isolate *self, task *due) {
    const timer *own = (timer *)due;
    cay_callback *callback = own->callback;
    /* The callback may free the task, and with it the pin on the context. */
    void *volatile context = due->context;
    if (!own->repeats) {
        uint64_t origin = due->origin;
        task_free(self, due);
        task_call_with_origin(self, origin, callback, context);
        return;
    }
    uint64_t id = due->id, due_at = task_deadline(self, due), period = own->period;
    /* It has no deadline while it runs, so a nested pump does not enter it again. */
    task_set_deadline(self, due, CAY_FOREVER);
    isolate_call(self, callback, context);
    if (!task_find(self, id)) return;
    uint64_t delay = cay_now() - due_at;
    uint64_t last_tick = due_at + (period ? delay - delay % period : delay);
    task_set_deadline(self, due,
                      period < CAY_FOREVER - last_tick ? last_tick + period : CAY_FOREVER);
}

static const task_kind timer_kind = {
    .category = TASK_TIMER, .tick = run_timer, .unref_on_stop = true};

static cay_status start_timer(isolate *self, uint64_t delay, bool repeats, cay_callback *callback,
                              void *context, cay_task *handle) {
    if (!callback)
        return error_set(CAY_INVALID, "%s: `callback` is NULL",
                         repeats ? "cay_every" : "cay_after");
    task *created;
    cay_status status = task_new(self, &timer_kind, sizeof(timer), NULL, context, &created);
    if (status) return status;
    timer *started = (timer *)created;
    started->callback = callback;
    started->period = delay;
    started->repeats = repeats;
    if (repeats) task_clear_origin(self, created);
    task_set_deadline(self, created, deadline_after(delay));
    return task_return_handle(created, handle);
}

cay_status cay_after(uint64_t delay, cay_callback *callback, void *context, cay_task *handle) {
    return start_timer(ISOLATE_OR_ABORT(), delay, false, callback, context, handle);
}

cay_status cay_every(uint64_t period, cay_callback *callback, void *context, cay_task *handle) {
    return start_timer(ISOLATE_OR_ABORT(), period, true, callback, context, handle);
}
