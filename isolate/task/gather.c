/* cay_call_all: one task that gathers the results of several calls. */
#include "base/pointer_index.h"
#include "isolate/task/blocking.h"
#include "isolate/task/call.h"
#include "isolate/task/send.h"

/* How long a blocking gather waits for one full port before it tries the others. The first exceeds
 * the delay of deadlock detection, and doubles with each round. */
#define FIRST_SEND_SLICE CAY_MS(50)
#define MIN_SEND_SLICE CAY_MS(1)

typedef struct gathered_call {
    completion *completion; /* while its result has not arrived */
    cay_port reply;
    task_result result;
    bool is_postponed; /* its request has not been sent, because the port was full */
} gathered_call;

typedef struct gather_task {
    task task;
    size_t count;
    size_t pending_count; /* plus one while the requests are being sent */
    gathered_call calls[];
} gather_task;

static void finish_one(isolate *self, gather_task *gather) {
    if (!--gather->pending_count) task_settle(self, &gather->task, (task_result){});
}

static void store_result(isolate *self, task *pending, completion *event) {
    gather_task *gather = (gather_task *)pending;
    gathered_call *call = &gather->calls[event->index];
    call->completion = nullptr;
    call->result = task_result_take(&event->result);
    finish_one(self, gather);
}

/* Fails the call with the current error detail, unless its result is already being posted. */
static void fail_call(isolate *self, gather_task *gather, gathered_call *call, cay_status status) {
    task_result failure = task_result_new(status, cay_error_detail());
    if (call->completion && !port_remove_waiter(call->completion)) {
        task_result_clear(&failure);
        return;
    }
    call->completion = nullptr;
    call->result = failure;
    finish_one(self, gather);
}

static void time_out_calls(isolate *self, task *pending) {
    gather_task *gather = (gather_task *)pending;
    task_set_deadline(self, pending, CAY_FOREVER);
    for (gathered_call *call = gather->calls; call < gather->calls + gather->count; call++) {
        if (!call->completion) continue;
        char target[PORT_DESCRIPTION_BYTES];
        wait_describe_target(call->reply, target);
        fail_call(self, gather, call,
                  error_set(CAY_TIMED_OUT, "timed out waiting for a reply from %s", target));
    }
}

static void fail_calls_after_fork(isolate *self, task *pending) {
    gather_task *gather = (gather_task *)pending;
    for (gathered_call *call = gather->calls; call < gather->calls + gather->count; call++) {
        if (!call->completion) continue;
        call->completion = nullptr;
        fail_call(self, gather, call, error_set(CAY_CLOSED, TASK_FORK_DETAIL));
    }
}

static void cancel_calls(isolate *, task *pending) {
    gather_task *gather = (gather_task *)pending;
    for (size_t i = 0; i < gather->count; i++)
        if (gather->calls[i].completion) port_remove_waiter(gather->calls[i].completion);
}

static void free_results(isolate *, task *pending) {
    gather_task *gather = (gather_task *)pending;
    for (size_t i = 0; i < gather->count; i++) task_result_clear(&gather->calls[i].result);
}

typedef struct result_builder {
    gather_task *gather;
    cay_array *results;
    cay_status status;
} result_builder;

static void fill_results(void *context) {
    result_builder *builder = context;
    builder->results = cay_array_new(builder->gather->count);
    for (size_t i = 0; i < builder->gather->count && !builder->status; i++) {
        task_result *result = &builder->gather->calls[i].result;
        cay_call_result *record = cay_new(cay_call_result);
        cay_array_set(builder->results, i, record);
        record->status = result->status;
        if (result->status) {
            cay_set(record, error, cay_string_format("%s", task_result_get_text(result)));
            continue;
        }
        void *value = nullptr;
        builder->status =
            owned_message_unpack(task_result_take(result).value, current_isolate->heap, &value);
        cay_set(record, value, value);
    }
}

static cay_status build_results(isolate *, task *settled, void **results) {
    result_builder builder = {.gather = (gather_task *)settled};
    cay_status status = cay_try(fill_results, &builder);
    if (!status) status = builder.status;
    if (!status) *results = builder.results;
    return status;
}

static const task_kind gather_kind = {.category = TASK_CALL,
                                      .on_completion = store_result,
                                      .on_deadline = time_out_calls,
                                      .cancel = cancel_calls,
                                      .on_fork = fail_calls_after_fork,
                                      .build_result = build_results,
                                      .finalize = free_results};

static cay_status open_call(isolate *self, gather_task *gather, size_t index, cay_port to,
                            uint64_t deadline) {
    bool is_blocking = gather->task.blocking;
    cay_status status =
        call_check_port(self, is_blocking ? "cay_call_all_wait" : "cay_call_all", to, is_blocking);
    if (status) return status;
    gathered_call *call = &gather->calls[index];
    call->completion = reply_open(self->waker, self->inbox, gather->task.id, deadline);
    if (!call->completion) return CAY_NO_MEMORY;
    call->completion->interim = true;
    call->completion->index = index;
    call->reply = call->completion->port;
    return CAY_OK;
}

/* One round of sends. With a `slice` of 0 it opens and sends every call without waiting; otherwise
 * it retries the postponed ones. Returns the number of ports that a blocking gather found full. */
static size_t send_requests(isolate *self, gather_task *gather, const cay_port *ports,
                            const cay_array *bodies, cay_request *request, uint64_t slice,
                            uint64_t deadline) {
    const void *storage[POINTER_INDEX_LINEAR_MAX];
    pointer_index full_ports = POINTER_INDEX_IN(storage);
    for (size_t i = 0; i < gather->count; i++) {
        gathered_call *call = &gather->calls[i];
        if (slice && !call->is_postponed) continue;
        cay_status status = slice ? CAY_OK : open_call(self, gather, i, ports[i], deadline);
        /* Requests to one port stay in order. */
        const void *key = (const void *)(uintptr_t)ports[i].id;
        call->is_postponed =
            !status && pointer_index_find(&full_ports, key) != POINTER_INDEX_ABSENT;
        if (call->is_postponed) continue;
        if (!status) {
            if (bodies) cay_set(request, body, cay_array_get(bodies, i));
            request->reply = call->reply;
            uint64_t slice_end = slice ? min_u64(deadline, deadline_after(slice)) : 0;
            status = slice ? isolate_send_request(self, ports[i], request, slice_end)
                           : cay_send(ports[i], request);
            call->is_postponed =
                slice ? status == CAY_TIMED_OUT && slice_end < deadline && cay_now() >= slice_end
                      : status == CAY_FULL && gather->task.blocking;
        }
        if (call->is_postponed) {
            pointer_index_add(&full_ports, key);
            if (!full_ports.failed) continue;
            call->is_postponed = false;
            status = error_set(CAY_NO_MEMORY, "cannot allocate a set of %zu full ports",
                               full_ports.count + 1);
        }
        /* A blocking send may have seen the call complete. */
        if (status && !call->result.status) fail_call(self, gather, call, status);
    }
    size_t full_count = full_ports.count;
    pointer_index_free(&full_ports);
    return full_count;
}

/* Full ports take turns, so that one that stays full does not use up the others' time. */
static void send_all_requests(isolate *self, gather_task *gather, const cay_port *ports,
                              const cay_array *bodies, cay_request *request, uint64_t deadline) {
    size_t full_count = send_requests(self, gather, ports, bodies, request, 0, deadline);
    for (uint64_t slice = FIRST_SEND_SLICE; full_count; slice *= 2) {
        uint64_t share = saturating_sub(deadline, cay_now()) / full_count / 2;
        slice = min_u64(slice, max_u64(share, MIN_SEND_SLICE));
        full_count = send_requests(self, gather, ports, bodies, request,
                                   full_count == 1 ? CAY_FOREVER : slice, deadline);
    }
}

/* Returns nullptr, with *status set, on failure. */
static gather_task *start_calls(isolate *self, const char *function, const cay_port *ports,
                                size_t count, const cay_array *bodies, uint64_t deadline,
                                bool is_blocking, cay_done *done, void *context,
                                cay_status *status) {
    *status = CAY_INVALID;
    if (count && !ports) {
        error_set(CAY_INVALID, "%s: `ports` is NULL, but `count` is %zu", function, count);
        return nullptr;
    }
    if (count > INT32_MAX) {
        error_set(CAY_INVALID, "%s: `count` (%zu) exceeds %d", function, count, INT32_MAX);
        return nullptr;
    }
    if (bodies && (!cay_as(cay_array, bodies) || cay_length(bodies) != count)) {
        error_set(CAY_INVALID, "%s: `bodies` is not an array of `count` (%zu) elements", function,
                  count);
        return nullptr;
    }
    cay_request *request = call_create_request(nullptr); /* first, as it may unwind */
    task *pending;
    *status = task_new(self, &gather_kind, sizeof(gather_task) + count * sizeof(gathered_call),
                       done, context, &pending);
    if (*status) return nullptr;
    gather_task *gather = (gather_task *)pending;
    pending->blocking = is_blocking;
    gather->count = count;
    gather->pending_count = count + 1;
    send_all_requests(self, gather, ports, bodies, request, deadline);
    finish_one(self, gather);
    return gather;
}

cay_status cay_call_all(const cay_port *ports, size_t count, const cay_array *bodies,
                        uint64_t timeout, cay_done *done, void *context, cay_task *handle) {
    isolate *self = ISOLATE_OR_ABORT();
    uint64_t deadline = deadline_after(timeout);
    cay_status status;
    gather_task *gather =
        start_calls(self, __func__, ports, count, bodies, deadline, false, done, context, &status);
    if (!gather) return status;
    if (!gather->task.settled) task_set_deadline(self, &gather->task, deadline);
    return task_return_handle(&gather->task, handle);
}

static bool has_result(isolate *, void *context) { return !((gathered_call *)context)->completion; }

static cay_status wait_for_calls(isolate *self, gather_task *gather, uint64_t deadline) {
    self->expects_reply = true;
    for (gathered_call *call = gather->calls; call < gather->calls + gather->count; call++) {
        while (call->completion) {
            wait_condition arrival = {.ready = has_result, .context = call, .deadline = deadline};
            cay_status status = isolate_block_on_port(self, &arrival, call->reply, WAIT_FOR_REPLY);
            if (status == CAY_DEADLOCK) {
                fail_call(self, gather, call, status);
            } else if (status == CAY_TIMED_OUT) {
                time_out_calls(self, &gather->task);
                deadline = CAY_FOREVER; /* for the results that are being posted */
            } else if (status) {
                return status;
            }
        }
    }
    return CAY_OK;
}

cay_status cay_call_all_wait(const cay_port *ports, size_t count, const cay_array *bodies,
                             uint64_t timeout, cay_array **results) {
    isolate *self = ISOLATE_OR_ABORT();
    if (!results) return NULL_ARGUMENT(results);
    *results = nullptr;
    uint64_t deadline = deadline_after(timeout);
    cay_status status;
    gather_task *gather = start_calls(self, __func__, ports, count, bodies, deadline, true, nullptr,
                                      nullptr, &status);
    if (!gather) return status;
    status = wait_for_calls(self, gather, deadline);
    void *built = nullptr;
    if (status)
        task_free(self, &gather->task);
    else
        status = task_wait(self, &gather->task, CAY_FOREVER, &built);
    if (status) isolate_unwind_if_terminating(self);
    *results = built;
    return status;
}
