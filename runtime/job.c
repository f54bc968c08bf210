/* Creates jobs, and runs one on a worker. */
#include "runtime/job.h"

#include "base/fork.h"
#include "isolate/run_loop.h"
#include "isolate/task/task.h"
#include "ports/call_holders.h"
#include "runtime/member.h"

constexpr size_t SMALL_MESSAGE_BYTES = 1024;

void job_finalize(completion *event) {
    job *finished = (job *)event;
    if (finished->is_message_read)
        owned_message_free_copy(finished->message);
    else
        owned_message_discard(finished->message);
}

cay_status job_prepare(size_t size, uint64_t task_id, cay_work *work, const void *value,
                       pending_message *message, job **prepared) {
    isolate *self = current_isolate;
    owned_message *packed;
    cay_status status = owned_message_prepare(self->heap, value, message, &packed);
    if (status) return status;
    calls_mark_escaped(message);
    size_t attachment_count = message_count_attachments(message);
    job *created = (job *)completion_new(size + attachment_count * sizeof(message_attachment),
                                         self->waker, task_id);
    if (!created) {
        owned_message_abandon(packed, message);
        return CAY_NO_MEMORY;
    }
    created->completion.finalize = job_finalize;
    created->fork_generation = fork_generation;
    created->work = work;
    created->message = packed;
    created->submitter = self->inbox;
    created->message_bytes = size + sizeof(struct task) + message->charged_bytes;
    created->shared = (message_attachment *)(void *)((char *)created + size);
    for (size_t i = 0; i < attachment_count; i++) {
        const message_attachment *attachment = message_get_attachment(message, i);
        if (!attachment->shared) continue;
        created->shared[created->shared_count++] = *attachment;
        created->message_bytes -= attachment->bytes;
    }
    *prepared = created;
    return CAY_OK;
}

void job_abandon(job *abandoned, pending_message *message) {
    owned_message_abandon(abandoned->message, message);
    abandoned->message = nullptr;
    completion_free(&abandoned->completion);
}

static bool has_due_callbacks(isolate *self, void *) { return !TAILQ_EMPTY(&self->tasks->due); }

static void finish_nested_jobs(isolate *self) {
    wait_condition callbacks = {.ready = has_due_callbacks, .deadline = CAY_FOREVER};
    while (member_of(self)->client.account && self->tasks->alive_by_category[TASK_JOB] &&
           !self->ending && !isolate_block(self, &callbacks))
        tasks_call_back(self, CAY_FOREVER);
}

void job_run(void *context) {
    isolate *self = current_isolate;
    job *running = context;
    ISOLATE_NAME_CALLBACK(self, running->work);
    self->parent = running->submitter;
    running->is_message_read = true;
    void *value;
    cay_status status = owned_message_read(running->message, self->heap, &value);
    if (running->message_bytes > SMALL_MESSAGE_BYTES) {
        owned_message_free_copy(running->message);
        running->message = nullptr;
    }
    pending_message result;
    if (!status)
        status = owned_message_prepare(self->heap, running->work(value), &result,
                                       &running->completion.result.value);
    if (status) {
        isolate_fail(self, status);
        return;
    }
    running->result_bytes = result.charged_bytes;
    message_commit(&result);
    if (self->tasks->alive_by_category[TASK_JOB]) finish_nested_jobs(self);
}

job *job_get_current(void) {
    const pool_worker *worker = member_of(current_isolate)->worker;
    return worker ? worker->job : nullptr;
}

bool job_notify_submitter(const job *running) {
    completion *event =
        completion_new(sizeof *event, running->completion.to, running->completion.task);
    if (!event) return false;
    event->interim = true;
    completion_post(event);
    return true;
}

cay_status cay_progress(const void *value) {
    ISOLATE_OR_ABORT();
    job *running = job_get_current();
    if (!running) return error_set(CAY_INVALID, "cay_progress was called outside a job");
    cay_poll();
    return running->report_progress ? running->report_progress(running, value) : CAY_OK;
}

void job_task_fail_after_fork(isolate *self, task *pending) {
    task_settle(self, pending,
                task_result_new(CAY_CLOSED, "the job stayed with the parent process at fork"));
}
