/* A worker's tasks: timers, calls, jobs and children. Each must complete exactly once, with a
 * status that its history allows. Its context is a managed object with no other root. */
#include "round_state.h"

CAY_RECORD(task_context, CAY_REF(cay_string, pattern), CAY_RAW(pending_task *, task),
           CAY_FIELD(uint64_t, stamp));

static task_context *task_context_new(pending_task *task) {
    uint8_t text[24];
    pattern_fill(text, sizeof text, task->stamp);
    task_context *context = cay_new(task_context);
    cay_set(context, pattern, cay_string_from(text, sizeof text));
    context->task = task;
    context->stamp = task->stamp;
    return context;
}

static pending_task *check_context(void *context) {
    const task_context *checked = cay_as(task_context, context);
    EXPECT(checked && pattern_matches(cay_chars(checked->pattern), cay_length(checked->pattern),
                                      checked->stamp));
    if (!checked->task->kind || checked->task->stamp != checked->stamp)
        report_mismatch("a task's callback ran after the task had completed");
    return checked->task;
}

static void on_timer(void *context) {
    pending_task *timer = check_context(context);
    EXPECT(cay_now() >= timer->deadline);
    timer->kind = TASK_NONE;
    counter_add(COUNTER_COMPLETIONS, 1);
}

static void check_result(const pending_task *done, cay_status status, void *result) {
    if (done->cancelled) {
        EXPECT_STATUS(status, CAY_CANCELLED);
    } else if (done->kind != TASK_CALL) {
        EXPECT_STATUS(status, done->record->expected_status);
        EXPECT(status || done->kind != TASK_JOB || done->progress == JOB_PROGRESS_STEPS);
    } else if (status == CAY_TIMED_OUT) {
        EXPECT(cay_now() >= done->deadline);
    } else if (status == CAY_CLOSED) {
        done->record->has_no_reply = true;
    } else {
        EXPECT_OK(status);
    }
    EXPECT(status ? !result
                  : check_message(done->owner->mutator, result)->reply_to == done->record);
    counter_add(COUNTER_COMPLETIONS, 1);
    counter_add(COUNTER_CANCELLATIONS, done->cancelled);
}

static void on_done(cay_status status, void *result, void *context) {
    pending_task *done = check_context(context);
    check_result(done, status, result);
    done->kind = TASK_NONE;
}

static void on_progress(void *message, void *context) {
    pending_task *job = check_context(context);
    EXPECT(cay_is_int(message) && cay_to_int(message) > job->progress);
    job->progress = cay_to_int(message);
}

/* The callee may be blocked in a call to this isolate, so `timeout` must be finite. */
static void call_and_wait(pending_task *call, envelope *outgoing, uint64_t timeout) {
    mutator *m = call->owner->mutator;
    void *result = NULL;
    cay_status status = cay_call_wait(call->record->to, outgoing, timeout, &result);
    if (status == CAY_OK) check_result(call, status, result);
    if (status == CAY_TIMED_OUT) EXPECT(cay_now() >= call->deadline);
    if (status && status != CAY_TIMED_OUT) EXPECT_STATUS(status, CAY_CLOSED);
    mutator_limit_live_bytes(m);
}

static bool has_buffers(const message_record *record) {
    for (const shadow *s = record->shadows; s; s = s->next)
        if (s->kind == BUFFER) return true;
    return false;
}

static bool start_call(pending_task *call, task_context *context) {
    worker *self = call->owner;
    rng_state *rng = &self->slot->rng;
    envelope *outgoing = create_message_for_worker(self, true);
    if (!outgoing) return false;
    message_record *record = call->record = outgoing->record;
    /* A failed blocking call does not report whether it transferred the buffers. */
    bool is_blocking =
        one_in(rng, 4) && !cay_port_equal(record->to, cay_self()) && !has_buffers(record);
    uint64_t timeout = is_blocking || one_in(rng, 3) ? random_size(rng, CAY_MS(4)) : CAY_FOREVER;
    call->deadline = timeout == CAY_FOREVER ? timeout : cay_now() + timeout;
    if (is_blocking) {
        call_and_wait(call, outgoing, 1 + timeout);
        return false;
    }
    cay_status status = cay_call(record->to, outgoing, timeout, on_done, context, &call->task);
    record_send_status(self->mutator, record, status);
    return status == CAY_OK;
}

static bool start_job_or_child(pending_task *pending, task_kind kind, task_context *context) {
    mutator *m = pending->owner->mutator;
    rng_state *rng = &pending->owner->slot->rng;
    envelope *outgoing = create_message(m, pending->owner->slot->round->max_message_bytes, true);
    message_record *record = pending->record = outgoing->record;
    /* A watch ends when the worker stops, and Cay would then print the child's failure. */
    bool is_watched = kind == TASK_CHILD && !one_in(rng, 3);
    if (!is_watched && one_in(rng, 6)) record->expected_status = random_error(rng);
    if ((is_watched || kind == TASK_JOB) && one_in(rng, 8)) record->expected_status = CAY_KILLED;
    if (kind == TASK_JOB) {
        cay_offload_options options = {.progress = on_progress};
        EXPECT_OK(cay_offload_with(run_offloaded_job, outgoing, on_done, context, &options,
                                   &pending->task));
        record_send_status(m, record, CAY_OK);
        return true;
    }
    cay_isolate_options options = {
        .name = "child", .bond = CAY_DEPENDENT, .lightweight = one_in(rng, 2)};
    EXPECT_OK(cay_spawn(run_child_job, outgoing, &options, &pending->child));
    record_send_status(m, record, CAY_OK);
    if (is_watched) {
        EXPECT_OK(cay_watch(pending->child, on_done, context, &pending->task));
        return true;
    }
    void *result = NULL;
    cay_status reason = cay_join(pending->child, CAY_FOREVER, &result);
    check_result(pending, reason, result);
    return false;
}

void start_random_task(worker *self) {
    static const task_kind kinds[] = {TASK_TIMER, TASK_TIMER, TASK_CALL, TASK_CALL,
                                      TASK_CALL,  TASK_JOB,   TASK_JOB,  TASK_CHILD};
    rng_state *rng = &self->slot->rng;
    pending_task *pending = &self->tasks[random_below(rng, MAX_PENDING_TASKS)];
    if (pending->kind) return;
    task_kind kind = kinds[random_below(rng, COUNT_OF(kinds))];
    *pending = (pending_task){.kind = kind, .owner = self, .stamp = random_u64(rng)};
    task_context *context = task_context_new(pending);
    if (kind == TASK_TIMER) {
        uint64_t delay = random_size(rng, CAY_MS(30));
        pending->deadline = cay_now() + delay;
        EXPECT_OK(cay_after(delay, on_timer, context, &pending->task));
    } else if (!(kind == TASK_CALL ? start_call(pending, context)
                                   : start_job_or_child(pending, kind, context))) {
        pending->kind = TASK_NONE;
    }
}

static void cancel_task(pending_task *pending) {
    if (pending->kind == TASK_CHILD) {
        cay_status status = cay_kill(pending->child);
        EXPECT(status == CAY_OK || status == CAY_CLOSED);
        return;
    }
    EXPECT_OK(cay_cancel(pending->task));
    pending->cancelled = true;
    if (pending->kind != TASK_TIMER) return;
    EXPECT_STATUS(cay_cancel(pending->task), CAY_NOT_FOUND);
    pending->kind = TASK_NONE;
}

/* Cancels endless jobs soon, and all of them when the worker is stopping. */
void cancel_random_tasks(worker *self) {
    rng_state *rng = &self->slot->rng;
    for (pending_task *each = self->tasks; each < self->tasks + MAX_PENDING_TASKS; each++) {
        if (!each->kind || each->cancelled) continue;
        bool is_endless = each->record && each->record->expected_status == CAY_KILLED;
        if (is_endless ? cay_stopping() || one_in(rng, 2)
                       : each->kind != TASK_CHILD && one_in(rng, 64))
            cancel_task(each);
    }
}
