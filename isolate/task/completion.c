/* From a completion to a callback, or to the return of a blocking call. */
#include "isolate/dispatch.h"
#include "isolate/task/call.h"
#include "ports/call_holders.h"

#include <stdio.h>

static void on_completion(isolate *self, completion *event) {
    task *pending = task_find(self, event->task);
    if (!pending || pending->settled) return;
    if (pending->waiter == event) pending->waiter = nullptr;
    if (pending->kind->on_completion) pending->kind->on_completion(self, pending, event);
    if (!event->interim) task_settle(self, pending, task_result_take(&event->result));
}

void tasks_collect_completions(isolate *self) {
    for (ck_stack_entry_t *entry = waker_drain(&self->waker->completions), *next; entry;
         entry = next) {
        next = entry->next;
        completion *event = (completion *)entry;
        if (!event->task) {
            (call_is_release_event(event) ? call_defer_release : reports_add)(self, event);
            continue;
        }
        self->had_traffic = true;
        on_completion(self, event);
        completion_free(event);
    }
}

void task_offer_progress(isolate *self, task *pending, owned_message *value) {
    owned_message_discard(pending->progress);
    pending->progress = value;
    pending->has_progress = true;
    if (!pending->list) task_move(pending, &self->tasks->due);
}

/* Frees a settled task. Returns whether the result fitted in the heap. */
static bool take_result(isolate *self, task *settled, cay_status *status, void **result) {
    void *built = NULL;
    cay_status unpacked = result && settled->kind->build_result && !settled->result.status
                              ? settled->kind->build_result(self, settled, &built)
                              : CAY_OK;
    task_result end = task_result_take(&settled->result);
    task_free(self, settled);
    if (built || unpacked) {
        *result = built;
    } else if (result) {
        unpacked = owned_message_unpack(end.value, self->heap, result);
        end.value = NULL;
    }
    *status = unpacked ? unpacked : task_result_report(&end);
    task_result_clear(&end);
    return !unpacked;
}

static void report_progress(void *context) {
    isolate *self = current_isolate;
    task *pending = context;
    ISOLATE_NAME_CALLBACK(self, pending->on_progress);
    owned_message *packed = pending->progress;
    pending->progress = NULL;
    pending->has_progress = false;
    if (!pending->settled) task_move(pending, NULL);
    void *value;
    cay_status status = owned_message_unpack(packed, self->heap, &value);
    if (status)
        isolate_fail(self, status);
    else
        pending->on_progress(value, pending->context);
}

static void complete(void *context) {
    isolate *self = current_isolate;
    task *settled = context;
    cay_done *done = settled->done;
    ISOLATE_NAME_CALLBACK(self, done);
    /* The task's hold on it ends below, so this frame must be its root. */
    void *volatile done_context = settled->context;
    bool print = !done && settled->kind->reports_failure;
    cay_status status;
    void *result;
    if (!take_result(self, settled, &status, done ? &result : NULL))
        isolate_fail(self, status);
    else if (done)
        done(status, result, done_context);
    else if (print && status && status != CAY_CANCELLED)
        fprintf(stderr, "cay: a job of isolate \"%s\" failed: %s\n", self->name,
                cay_error_detail());
}

static void move_all(task_list *from, task_list *to) {
    for (task *moved; (moved = TAILQ_FIRST(from));) task_move(moved, to);
}

/* Exit completions go in rounds, each behind the messages that were queued when it began. So a
 * flood delays them by at most one queue's length. */
static void release_exits(isolate *self) {
    isolate_tasks *tasks = self->tasks;
    if (TAILQ_EMPTY(&tasks->held)) {
        if (TAILQ_EMPTY(&tasks->arriving)) return;
        move_all(&tasks->arriving, &tasks->held);
        ports_set_watermark(self);
    }
    if (ports_reached_watermark(self)) move_all(&tasks->held, &tasks->due);
}

void task_call_back(isolate *self, task *due) {
    task_call_with_origin(self, due->origin, due->has_progress ? report_progress : complete, due);
}

void tasks_call_back(isolate *self, uint64_t deadline) {
    release_exits(self);
    /* Completions that start others do not make the turn endless. */
    for (uint32_t left = self->tasks->count; left && isolate_may_call(self); left--) {
        task *next = TAILQ_FIRST(&self->tasks->due);
        if (!next) return;
        (next->kind->call_back ? next->kind->call_back : task_call_back)(self, next);
        uint64_t stop_at = min_u64(deadline, timers_next(self));
        if (stop_at != CAY_FOREVER && cay_now() >= stop_at) return;
    }
}

static bool is_settled(isolate *self, void *context) { return ((task *)context)->settled; }

cay_status task_wait(isolate *self, task *pending, uint64_t deadline, void **result) {
    pending->blocking = true;
    self->expects_reply = true;
    wait_condition settling = {.ready = is_settled,
                               .context = pending,
                               .deadline = deadline,
                               .for_exit = pending->kind->after_messages};
    cay_status status = isolate_block(self, &settling);
    if (status == CAY_TIMED_OUT && !task_remove_waiters(pending)) {
        /* An outcome that has been handed over must not be lost to the timeout. */
        settling.deadline = CAY_FOREVER;
        status = isolate_block(self, &settling);
    }
    if (status)
        task_free(self, pending);
    else if (!take_result(self, pending, &status, result))
        isolate_fail(self, status);
    return status;
}
