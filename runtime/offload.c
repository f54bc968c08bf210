/* The task that submits one job, and that job's progress reports. */
#include "base/exception.h"
#include "isolate/contexts.h"
#include "isolate/task/task.h"
#include "runtime/isolate_group.h"

typedef struct offload_job {
    job job;
    owned_message *progress; /* the latest value; the worker and the submitter exchange it */
} offload_job;

typedef struct offload_task {
    task task;
    bool has_account, is_cooperative;
    cay_callback *on_cancel;
    offload_job *job;    /* null once its completion has been collected */
    size_t result_bytes; /* charged until the task is freed */
} offload_task;

/* A null owned message is the value NULL, so "no new value" needs a sentinel. */
static uint64_t no_progress_sentinel;
#define NO_PROGRESS ((owned_message *)&no_progress_sentinel)

static void finalize_job(completion *event) {
    offload_job *finished = (offload_job *)event;
    if (finished->progress != NO_PROGRESS) owned_message_discard(finished->progress);
    job_finalize(event);
}

/* The submitter is notified only once it has taken the previous value, so at most one interim
 * completion is in flight. */
static cay_status report_progress(job *running, const void *value) {
    owned_message **progress = &((offload_job *)running)->progress, *latest;
    cay_status status = owned_message_pack(current_isolate->heap, value, &latest);
    if (status) return status;
    owned_message *superseded = exchange(progress, latest);
    if (superseded == NO_PROGRESS && job_notify_submitter(running)) return CAY_OK;
    if (superseded == NO_PROGRESS) {
        superseded = exchange(progress, NO_PROGRESS);
        status = CAY_NO_MEMORY;
    }
    owned_message_discard(superseded);
    return status;
}

static void on_completion(isolate *self, task *pending, completion *event) {
    offload_task *offload = (offload_task *)pending;
    if (event->interim) {
        owned_message *latest = exchange(&offload->job->progress, NO_PROGRESS);
        if (latest != NO_PROGRESS) task_offer_progress(self, pending, latest);
        return;
    }
    if (offload->job->job.is_result_charged) offload->result_bytes = offload->job->job.result_bytes;
    offload->job = nullptr;
}

static void cancel_job(isolate *self, task *pending) {
    offload_task *offload = (offload_task *)pending;
    if (!offload->job) return;
    worker_pool_cancel(member_of(self), &offload->job->job, true);
    if (offload->on_cancel && pending->context != &lost_context)
        exception_call("on_cancel", offload->on_cancel, pending->context);
}

static void finalize_task(isolate *self, task *pending) {
    const offload_task *offload = (offload_task *)pending;
    if (offload->result_bytes) worker_pool_release_result(member_of(self), offload->result_bytes);
    if (offload->has_account) pool_client_close(&member_of(self)->client);
}

static const task_kind offload_kind = {.category = TASK_JOB,
                                       .cancel = cancel_job,
                                       .on_completion = on_completion,
                                       .on_fork = job_task_fail_after_fork,
                                       .finalize = finalize_task,
                                       .reports_failure = true};

static cay_status submit_job(isolate *self, offload_task *offload, cay_work *work,
                             const void *value) {
    isolate_member *member = member_of(self);
    cay_status status = pool_client_open(&member->client, member->worker);
    if (status) return status;
    offload->has_account = true;
    pending_message message;
    job *created;
    status = job_prepare(sizeof(offload_job), offload->task.id, work, value, &message, &created);
    if (status) return status;
    ((offload_job *)created)->progress = NO_PROGRESS;
    created->completion.finalize = finalize_job;
    created->is_cooperative = offload->is_cooperative;
    created->is_blocking = offload->task.blocking;
    created->is_awaited = created->is_blocking || self->tasks->count == 1;
    created->report_progress = offload->task.on_progress ? report_progress : nullptr;
    if ((status = worker_pool_submit(member, &created, 1))) {
        job_abandon(created, &message);
        return status;
    }
    message_commit(&message);
    offload->job = (offload_job *)created;
    self->expects_reply = true;
    return CAY_OK;
}

cay_status cay_offload_with(cay_work *work, const void *message, cay_done *done, void *context,
                            const cay_offload_options *options, cay_task *handle) {
    isolate *self = ISOLATE_OR_ABORT();
    if (!work) return NULL_ARGUMENT(work);
    task *pending;
    cay_status status =
        task_new(self, &offload_kind, sizeof(offload_task), done, context, &pending);
    if (status) return status;
    if (options) {
        pending->on_progress = options->progress;
        ((offload_task *)pending)->is_cooperative = options->cooperative;
        ((offload_task *)pending)->on_cancel = options->on_cancel;
    }
    status = submit_job(self, (offload_task *)pending, work, message);
    if (!status) return task_return_handle(pending, handle);
    task_free(self, pending);
    return status;
}

cay_status cay_offload(cay_work *work, const void *message, cay_done *done, void *context) {
    ISOLATE_OR_ABORT();
    if (!work) return NULL_ARGUMENT(work);
    return cay_offload_with(work, message, done, context, nullptr, nullptr);
}

cay_status cay_offload_wait(cay_work *work, const void *message, uint64_t timeout, void **result) {
    isolate *self = ISOLATE_OR_ABORT();
    if (!work) return NULL_ARGUMENT(work);
    uint64_t deadline = deadline_after(timeout);
    task *pending;
    cay_status status =
        task_new(self, &offload_kind, sizeof(offload_task), nullptr, nullptr, &pending);
    if (!status) {
        pending->blocking = true;
        status = submit_job(self, (offload_task *)pending, work, message);
        if (status)
            task_free(self, pending);
        else
            status = task_wait(self, pending, deadline, result);
    }
    if (status && result) *result = nullptr;
    if (status == CAY_TIMED_OUT && cay_now() >= deadline)
        error_set(status, "cay_offload_wait: the job did not finish within %.3f ms",
                  (double)timeout / 1e6);
    isolate_unwind_if_terminating(self);
    return status;
}
