/* Runs I/O jobs on the I/O pool, and delivers their results to their owners. */
#include "isolate/io/io_job.h"

#include "isolate/io/descriptor_pressure.h"
#include "isolate/io/fork.h"
#include <stdlib.h>

typedef struct job_completion {
    completion completion;
    io_job *job; /* owned; nullptr once the job's task has taken it */
} job_completion;

/* Receives the completion. Completions are also collected inside blocking calls, where nothing may
 * allocate or call back, so it makes itself due and calls `finish` from the run loop. */
typedef struct job_task {
    task task;
    uint64_t owner_id; /* 0 for io_job_wait */
    io_job *job;
    bool owns_job; /* it has returned from the pool */
} job_task;

void *io_job_new(const io_job_kind *kind, size_t size) {
    io_job *job = calloc(1, size);
    if (job)
        job->kind = kind;
    else
        error_set(CAY_NO_MEMORY, "cannot allocate an I/O request (%zu bytes)", size);
    return job;
}

void io_job_free(io_job *job) {
    if (!job) return;
    if (job->kind->destroy) job->kind->destroy(job);
    task_result_clear(&job->result);
    free(job);
}

static void run_job(io_work *work) {
    io_job *job = (io_job *)work;
    cay_status status = load_relaxed(&job->is_cancelled) ? CAY_CANCELLED : job->kind->run(job);
    if (status) job->result = task_result_new(status, cay_error_detail());
    completion_post(job->completion);
}

static void finalize_completion(completion *event) { io_job_free(((job_completion *)event)->job); }

/* Requires that the task owns its job, which it still does after an error. */
static cay_status submit_job(isolate *self, job_task *own) {
    io_job *job = own->job;
    completion *event = completion_new(sizeof(job_completion), self->waker, own->task.id);
    if (!event) return CAY_NO_MEMORY;
    event->interim = true;
    event->finalize = finalize_completion;
    ((job_completion *)event)->job = job;
    job->completion = event;
    job->work.run = run_job;
    task_result_clear(&job->result);
    cay_status status = io_pool_submit(job->kind->pool, &job->work);
    own->owns_job = status;
    if (status) {
        ((job_completion *)event)->job = nullptr;
        completion_free(event);
    }
    return status;
}

static void on_job_completion(isolate *self, task *pending, completion *event) {
    job_task *own = (job_task *)pending;
    ((job_completion *)event)->job = nullptr;
    own->owns_job = true;
    if (own->owner_id) task_set_deadline(self, pending, 0);
}

static void cancel_job_task(isolate *, task *pending) {
    job_task *own = (job_task *)pending;
    if (own->owns_job)
        io_job_free(own->job);
    else
        store_relaxed(&own->job->is_cancelled, true);
}

typedef struct finish_call {
    task *owner;
    io_job *job;
} finish_call;

static void run_finish_call(void *context) {
    const finish_call *call = context;
    io_job *job = call->job;
    job->kind->finish(current_isolate, call->owner, job, task_result_report(&job->result));
}

static void on_job_due(isolate *self, task *due) {
    job_task *own = (job_task *)due;
    finish_call call = {task_find(self, own->owner_id), own->job};
    bool is_awaited = call.owner && !call.owner->settled;
    task_set_deadline(self, due, CAY_FOREVER);
    if (is_awaited && call.job->result.status == CAY_NO_DESCRIPTORS && !call.job->is_retry &&
        descriptor_pressure_reclaim(EMFILE)) {
        call.job->is_retry = true;
        cay_status status = submit_job(self, own);
        if (!status) return;
        call.job->result = task_result_new(status, cay_error_detail());
    }
    own->job = nullptr;
    task_free(self, due);
    if (is_awaited) isolate_call(self, run_finish_call, &call);
    io_job_free(call.job);
}

static const task_kind job_task_kind = {.cancel = cancel_job_task,
                                        .on_completion = on_job_completion,
                                        .tick = on_job_due,
                                        .on_fork = task_free};

/* `owner` is nullptr for io_job_wait. Frees the job after an error. */
static cay_status start_job_task(isolate *self, io_job *job, const task *owner, task **created) {
    cay_status status = task_new(self, &job_task_kind, sizeof(job_task), nullptr, nullptr, created);
    if (status) {
        io_job_free(job);
        return status;
    }
    job_task *own = (job_task *)*created;
    own->owner_id = owner ? owner->id : 0;
    own->job = job;
    own->owns_job = true;
    task_keep_alive(self, *created, false);
    status = submit_job(self, own);
    if (status) task_free(self, *created);
    return status;
}

cay_status io_job_start(isolate *self, io_job *job, task *owner, uint64_t *job_id) {
    task *created;
    cay_status status = start_job_task(self, job, owner, &created);
    if (!status && job_id) *job_id = created->id;
    return status;
}

void io_job_cancel(isolate *self, uint64_t job_id) {
    task *found = job_id ? task_find(self, job_id) : nullptr;
    if (found) task_free(self, found);
}

static bool has_job_returned(isolate *, void *own) { return ((job_task *)own)->owns_job; }

cay_status io_job_wait(isolate *self, io_job *job) {
    task *created;
    cay_status status = start_job_task(self, job, nullptr, &created);
    if (status) return status;
    status = isolate_block(
        self,
        &(wait_condition){.ready = has_job_returned, .context = created, .deadline = CAY_FOREVER});
    if (!status) status = task_result_report(&job->result);
    if (!status) ((job_task *)created)->job = nullptr;
    task_free(self, created);
    return status;
}

/* Settling a user's task. */

void io_task_fail(isolate *self, task *pending, cay_status status) {
    task_settle(self, pending, task_result_new(status, cay_error_detail()));
}

typedef struct value_call {
    cay_status (*create_value)(void *context, void **value);
    void *context, *value;
    cay_status status;
} value_call;

static void run_value_call(void *context) {
    value_call *call = context;
    call->status = call->create_value(call->context, &call->value);
}

void io_task_complete(isolate *self, task *pending,
                      cay_status (*create_value)(void *context, void **value), void *context) {
    uint64_t id = pending->id;
    value_call call = {.create_value = create_value, .context = context};
    cay_status status = create_value ? cay_try(run_value_call, &call) : CAY_OK;
    if (!status) status = call.status;
    /* Allocation may have run the soft-limit callback, which may have cancelled the task. */
    pending = task_find(self, id);
    if (pending && !pending->settled) {
        owned_message *message = nullptr;
        if (!status) status = owned_message_pack(self->heap, call.value, &message);
        if (status)
            io_task_fail(self, pending, status);
        else
            task_settle(self, pending, (task_result){.value = message});
    }
    if (cay_as(cay_resource, call.value)) cay_dispose(call.value);
}

typedef struct io_request {
    task task;
    uint64_t job_id;
} io_request;

static void cancel_request(isolate *self, task *pending) {
    io_job_cancel(self, ((io_request *)pending)->job_id);
}

static const task_kind request_kind = {.cancel = cancel_request,
                                       .on_fork = io_task_fail_after_fork,
                                       .category = TASK_JOB,
                                       .reports_failure = true};

void io_request_finish(isolate *self, task *owner, io_job *job, cay_status status) {
    if (status)
        io_task_fail(self, owner, status);
    else
        io_task_complete(self, owner, job->kind->create_value, job);
}

cay_status io_request_start(isolate *self, io_job *job, uint64_t timeout, cay_done *done,
                            void *context, cay_task *handle) {
    task *request;
    cay_status status = task_new(self, &request_kind, sizeof(io_request), done, context, &request);
    if (status) {
        io_job_free(job);
        return status;
    }
    if (job->kind->try_inline && job->kind->try_inline(job)) {
        task_return_handle(request, handle);
        cay_hold_failure();
        io_task_complete(self, request, job->kind->create_value, job);
        io_job_free(job);
        cay_allow_failure();
        return CAY_OK;
    }
    status = io_job_start(self, job, request, &((io_request *)request)->job_id);
    if (status) {
        task_free(self, request);
        return status;
    }
    task_set_deadline(self, request, deadline_after(timeout));
    return task_return_handle(request, handle);
}
