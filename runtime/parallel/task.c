/* The submitter's side of a parallel map: one task for all of its jobs. */
#include "isolate/task/task.h"
#include "base/exception.h"
#include "base/shared_thread.h"
#include "heap/frozen/range.h"
#include "heap/object.h"
#include "heap/type.h"
#include "isolate/contexts.h"
#include "runtime/isolate_group.h"
#include "runtime/parallel/run.h"

constexpr size_t CHUNKS_PER_JOB = 64;
constexpr size_t MAX_SHARED_THREAD_ITEMS = 4096; /* that can be copied within a time slice */

typedef struct parallel_task {
    task task;
    bool has_account, has_succeeded;
    int64_t offered_progress;
    cay_callback *on_cancel; /* set once the jobs are submitted */
    parallel_run *run;
    job *jobs[]; /* each is null once its completion has been collected */
} parallel_task;

static void release_run(parallel_run *run) {
    if (fetch_add(&run->reference_count, -1) != 1) return;
    for (size_t i = 0; i < run->chunk_count; i++) owned_message_discard(run->chunks[i]);
    for (size_t i = 0; i < VECTOR_COUNT(&run->results, partial_result); i++)
        owned_message_discard(VECTOR_ITEMS(&run->results, partial_result)[i].value);
    vector_free(&run->results);
    free((void *)run->chunks);
    free(run);
}

static void finalize_job(completion *event) {
    release_run(((parallel_job *)event)->run);
    job_finalize(event);
}

static void offer_progress(isolate *self, parallel_task *pending) {
    (void)exchange(&pending->run->is_progress_posted, false);
    int64_t progress = load_acquire(&pending->run->progress);
    if (progress == pending->offered_progress) return;
    pending->offered_progress = progress;
    task_offer_progress(self, &pending->task, cay_from_int(progress));
}

static void on_completion(isolate *self, task *base, completion *event) {
    parallel_task *pending = (parallel_task *)base;
    if (event->interim) {
        offer_progress(self, pending);
        return;
    }
    parallel_job *finished = (parallel_job *)event;
    pending->jobs[finished->index] = nullptr;
    if (finished->job.is_result_charged)
        worker_pool_release_result(member_of(self), finished->job.result_bytes);
    if (event->result.status) return;
    if (!finished->has_returned) {
        task_result_clear(&event->result);
        event->result =
            task_result_new(CAY_FAILED, "cay_parallel_map: a mapper or reducer called cay_exit");
        return;
    }
    pending->has_succeeded = finished->is_last;
    event->interim = !finished->is_last;
    if (finished->is_last) offer_progress(self, pending);
}

/* After a success the other jobs are about to return, and their workers can be reused. */
static void cancel_jobs(isolate *self, task *base) {
    parallel_task *pending = (parallel_task *)base;
    if (!pending->run) return;
    store_relaxed(&pending->run->failed, true);
    for (size_t i = 0; i < pending->run->job_count; i++)
        if (pending->jobs[i])
            worker_pool_cancel(member_of(self), pending->jobs[i], !pending->has_succeeded);
    if (pending->on_cancel && !pending->has_succeeded && base->context != &lost_context)
        exception_call("on_cancel", pending->on_cancel, base->context);
}

/* The array is assembled in the submitter's heap, so that each result is copied only once. */
static cay_status build_result(isolate *self, task *base, void **result) {
    parallel_run *run = ((parallel_task *)base)->run;
    if (run->reduce) return CAY_OK;
    if (run->item_count > MAX_SHARED_THREAD_ITEMS) (void)shared_thread_leave();
    cay_array *array = cay_try_array_new(run->item_count);
    if (!array) return CAY_NO_MEMORY;
    for (size_t i = 0; i < VECTOR_COUNT(&run->results, partial_result); i++) {
        partial_result *part = &VECTOR_ITEMS(&run->results, partial_result)[i];
        owned_message *packed = part->value;
        part->value = nullptr;
        void *values;
        cay_status status = owned_message_unpack(packed, self->heap, &values);
        if (status) return status;
        cay_array_copy(array, part->first_index, values, 0, part->count);
    }
    *result = array;
    return CAY_OK;
}

static void finalize_task(isolate *self, task *base) {
    const parallel_task *pending = (parallel_task *)base;
    if (pending->run) release_run(pending->run);
    if (pending->has_account) pool_client_close(&member_of(self)->client);
}

static const task_kind parallel_kind = {.category = TASK_JOB,
                                        .cancel = cancel_jobs,
                                        .on_completion = on_completion,
                                        .build_result = build_result,
                                        .on_fork = job_task_fail_after_fork,
                                        .finalize = finalize_task,
                                        .reports_failure = true};

/* What one call needs, on the submitter's stack. */
typedef struct parallel_request {
    const char *call;
    cay_mapper *map;
    const void *items;
    cay_parallel_options options;
    size_t item_count, job_count, chunk_size;
    /* Allocated before the task, since allocation can unwind. */
    cay_array *message, *chunk, *last_chunk;
} parallel_request;

static cay_status plan_request(isolate *self, parallel_request *request) {
    const void *items = request->items;
    request->chunk_size = 1;
    if (!request->map) return error_set(CAY_INVALID, "%s: `map` is NULL", request->call);
    bool is_range = cay_is_int(items) && cay_to_int(items) >= 0;
    if (!heap_accepts(self->heap, items)) return message_reject(self->heap, items);
    if (!heap_accepts(self->heap, request->options.argument))
        return message_reject(self->heap, request->options.argument);
    if (cay_is_int(items) && !is_range)
        return error_set(CAY_INVALID, "%s: `items` is the negative count %lld", request->call,
                         (long long)cay_to_int(items));
    if (!is_range && !cay_as(cay_array, items) && !cay_as(cay_list, items))
        return error_set(CAY_INVALID,
                         "%s: `items` is %s, not a cay_array, a cay_list or an integer",
                         request->call, type_name_of(items));
    size_t count = request->item_count = is_range ? (size_t)cay_to_int(items) : cay_length(items);
    if (!request->options.reduce && count > heap_get_limit(self->heap) / sizeof(void *))
        return error_set(CAY_NO_MEMORY,
                         "%s: an array of %zu results exceeds the heap's limit of %zu bytes",
                         request->call, count, heap_get_limit(self->heap));
    request->job_count = min_u64(count, member_of(self)->group->pool.queue.max_running);
    request->message = cay_array_new(PARALLEL_MESSAGE_LENGTH);
    cay_array_set(request->message, PARALLEL_ARGUMENT, (void *)request->options.argument);
    if (is_frozen_object(items)) {
        cay_array_set(request->message, PARALLEL_ITEMS, (void *)items);
    } else if (!is_range && count) {
        size_t size = request->chunk_size = (count - 1) / (CHUNKS_PER_JOB * request->job_count) + 1;
        request->chunk = cay_array_new(size);
        request->last_chunk = count % size ? cay_array_new(count % size) : request->chunk;
    }
    return CAY_OK;
}

static parallel_run *create_run(const parallel_request *request) {
    size_t unit_count = (request->item_count + request->chunk_size - 1) / request->chunk_size;
    size_t bytes = sizeof(parallel_run) + request->job_count * sizeof(unit_range);
    parallel_run *run = aligned_alloc(alignof(parallel_run), bytes);
    owned_message **chunks = request->chunk ? calloc(unit_count, sizeof(owned_message *)) : nullptr;
    if (!run || (request->chunk && !chunks)) {
        free(run);
        free((void *)chunks);
        return nullptr;
    }
    *run = (parallel_run){.map = request->map,
                          .reduce = request->options.reduce,
                          .item_count = request->item_count,
                          .job_count = request->job_count,
                          .chunk_size = request->chunk_size,
                          .chunk_count = chunks ? unit_count : 0,
                          .chunks = chunks,
                          .reports_progress = request->options.progress,
                          .reference_count = 1};
    for (size_t i = 0, begin = 0; i < run->job_count; begin = run->ranges[i++].end)
        run->ranges[i] = (unit_range){.begin = begin,
                                      .end = begin + (unit_count - begin) / (run->job_count - i)};
    return run;
}

static cay_status create_job(parallel_task *pending, const parallel_request *request,
                             size_t index) {
    pending_message message;
    job *created;
    cay_status status = job_prepare(sizeof(parallel_job), pending->task.id, parallel_job_run,
                                    request->message, &message, &created);
    if (status) return status;
    if (message.transfers) {
        job_abandon(created, &message);
        return error_set(CAY_UNSENDABLE, "%s: `options.argument` holds a buffer that is not frozen",
                         request->call);
    }
    message_commit(&message);
    ((parallel_job *)created)->run = pending->run;
    ((parallel_job *)created)->index = index;
    pending->run->reference_count++;
    created->completion.finalize = finalize_job;
    created->report_progress = parallel_job_report_progress;
    created->failed = &pending->run->failed;
    created->is_blocking = created->is_awaited = pending->task.blocking;
    created->is_urgent = true;
    created->is_cooperative = request->options.cooperative;
    pending->jobs[index] = created;
    return CAY_OK;
}

/* Each chunk is a message of its own, and is charged to the first job. */
static cay_status submit_jobs(isolate *self, parallel_task *pending,
                              const parallel_request *request) {
    parallel_run *run = pending->run;
    if (run->chunks && run->item_count > MAX_SHARED_THREAD_ITEMS) (void)shared_thread_leave();
    for (size_t i = 0; run->chunks && i < run->chunk_count; i++) {
        cay_array *chunk = i + 1 < run->chunk_count ? request->chunk : request->last_chunk;
        for (size_t j = 0; j < cay_length(chunk); j++)
            cay_array_set(chunk, j, parallel_get_item(request->items, i * run->chunk_size + j));
        pending_message message;
        owned_message *packed;
        cay_status status = owned_message_prepare(self->heap, chunk, &message, &packed);
        if (status)
            return error_set(status, "%s: in `items` from index %zu, %s", request->call,
                             i * run->chunk_size, cay_error_detail());
        run->chunks[i] = packed;
        pending->jobs[0]->message_bytes += message.charged_bytes;
        message_commit(&message);
    }
    return worker_pool_submit(member_of(self), pending->jobs, run->job_count);
}

static cay_status start_jobs(isolate *self, parallel_task *pending,
                             const parallel_request *request) {
    isolate_member *member = member_of(self);
    cay_status status = pool_client_open(&member->client, member->worker);
    if (status) return status;
    pending->has_account = true;
    if (!(pending->run = create_run(request)))
        return error_set(CAY_NO_MEMORY, "%s: cannot allocate the state of %zu jobs", request->call,
                         request->job_count);
    if (!request->job_count) {
        task_settle(self, &pending->task, (task_result){});
        return CAY_OK;
    }
    for (size_t i = 0; !status && i < request->job_count; i++)
        status = create_job(pending, request, i);
    if (!status) status = submit_jobs(self, pending, request);
    if (!status) pending->on_cancel = request->options.on_cancel;
    for (size_t i = 0; status && i < request->job_count && pending->jobs[i]; i++) {
        completion_free(&pending->jobs[i]->completion);
        pending->jobs[i] = nullptr;
    }
    return status;
}

static cay_status start_task(isolate *self, parallel_request *request, cay_done *done,
                             void *context, bool blocking, task **started) {
    cay_status status = plan_request(self, request);
    if (!status)
        status = task_new(self, &parallel_kind,
                          sizeof(parallel_task) + request->job_count * sizeof(job *), done, context,
                          started);
    if (status) return status;
    (*started)->blocking = blocking;
    (*started)->on_progress = request->options.progress;
    status = start_jobs(self, (parallel_task *)*started, request);
    if (status) task_free(self, *started);
    return status;
}

cay_status cay_parallel_map(cay_mapper *map, const void *items, cay_done *done, void *context,
                            const cay_parallel_options *options, cay_task *handle) {
    isolate *self = ISOLATE_OR_ABORT();
    parallel_request request = {.call = __func__, .map = map, .items = items};
    if (options) request.options = *options;
    task *started;
    cay_status status = start_task(self, &request, done, context, false, &started);
    return status ? status : task_return_handle(started, handle);
}

cay_status cay_parallel_map_wait(cay_mapper *map, const void *items,
                                 const cay_parallel_options *options, uint64_t timeout,
                                 void **result) {
    isolate *self = ISOLATE_OR_ABORT();
    uint64_t deadline = deadline_after(timeout);
    parallel_request request = {.call = __func__, .map = map, .items = items};
    if (options) request.options = *options;
    request.options.progress = nullptr;
    task *started;
    cay_status status = start_task(self, &request, nullptr, nullptr, true, &started);
    if (!status) status = task_wait(self, started, deadline, result);
    if (status && result) *result = nullptr;
    if (status == CAY_TIMED_OUT && cay_now() >= deadline)
        error_set(status, "%s: %zu items did not finish within %.3f ms", __func__,
                  request.item_count, (double)timeout / 1e6);
    isolate_unwind_if_terminating(self);
    return status;
}
