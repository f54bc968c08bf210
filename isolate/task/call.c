/* Making one call, and replying to one. */
#include "isolate/task/call.h"

#include "isolate/task/blocking.h"
#include "isolate/task/send.h"
#include "ports/proxy.h"
#include <stdio.h>

static const task_kind call_kind = {.category = TASK_CALL};

cay_request *call_create_request(const void *body) {
    cay_request *request = cay_new(cay_request);
    cay_set(request, body, (void *)body);
    if (unlikely(!load_relaxed(&message_request_type)))
        store_relaxed(&message_request_type, cay_request_cay_header_() >> CAY_TYPE_SHIFT_);
    return request;
}

cay_status call_check_port(const isolate *self, const char *function, cay_port to,
                           bool is_blocking) {
    if (port_kind_of(to) == PORT_REPLY)
        return error_set(CAY_INVALID, "%s: `port` is a reply port, which cannot be called",
                         function);
    if (is_blocking && ports_find(self, to))
        return error_set(CAY_INVALID,
                         "%s: `port` is the caller's own, which cannot reply while it blocks",
                         function);
    return CAY_OK;
}

/* Sets up all but the send. Returns nullptr, with *status set, on failure. */
static task *prepare_call(isolate *self, const void *body, uint64_t deadline, cay_done *done,
                          void *context, cay_request **request, cay_status *status) {
    *status = heap_accepts(self->heap, body) ? CAY_OK : message_reject(self->heap, body);
    if (*status) return nullptr;
    *request = call_create_request(body); /* first, as it may unwind */
    task *pending;
    *status = task_new(self, &call_kind, sizeof *pending, done, context, &pending);
    if (*status) return nullptr;
    pending->waiter = reply_open(self->waker, self->inbox, pending->id, deadline);
    if (!pending->waiter) {
        task_free(self, pending);
        *status = CAY_NO_MEMORY;
        return nullptr;
    }
    (*request)->reply = pending->waiter->port;
    return pending;
}

cay_status cay_call(cay_port to, const void *body, uint64_t timeout, cay_done *done, void *context,
                    cay_task *handle) {
    isolate *self = ISOLATE_OR_ABORT();
    cay_status status = call_check_port(self, __func__, to, false);
    if (status) return status;
    uint64_t deadline = deadline_after(timeout);
    cay_request *request;
    task *pending = prepare_call(self, body, deadline, done, context, &request, &status);
    if (!pending) return status;
    status = cay_send(to, request);
    if (status) {
        task_free(self, pending);
        return status;
    }
    if (!pending->settled) task_set_deadline(self, pending, deadline);
    return task_return_handle(pending, handle);
}

cay_status call_blocking(isolate *self, const char *function, cay_port to, const void *body,
                         uint64_t deadline, void **reply, bool *was_sent) {
    *was_sent = false;
    cay_status status = call_check_port(self, function, to, true);
    if (status) return status;
    cay_request *request;
    task *pending = prepare_call(self, body, deadline, nullptr, nullptr, &request, &status);
    if (!pending) return status;
    pending->blocking = true;
    status = isolate_send_request(self, to, request, deadline);
    *was_sent = !status;
    if (status)
        task_free(self, pending);
    else
        status = task_wait_for_port(self, pending, request->reply, WAIT_FOR_REPLY, deadline, reply);
    if (status) isolate_unwind_if_terminating(self);
    return status;
}

cay_status cay_call_wait(cay_port to, const void *body, uint64_t timeout, void **reply) {
    isolate *self = ISOLATE_OR_ABORT();
    if (reply) *reply = nullptr;
    return call_blocking(self, __func__, to, body, deadline_after(timeout), reply, &(bool){});
}

/* Forwarding. */

typedef struct release_task {
    task task;
    completion *release;
    bool was_postponed;
} release_task;

static void free_release(isolate *, task *settled) {
    completion_free(((release_task *)settled)->release);
}

/* A watch that started after the holder ended is behind the release, so that waits one more round.
 */
static void postpone_or_release(isolate *self, task *settled) {
    release_task *release = (release_task *)settled;
    if (release->was_postponed) {
        task_free(self, settled);
        return;
    }
    release->was_postponed = true;
    task_move(settled, &self->tasks->arriving);
}

static const task_kind release_kind = {
    .call_back = postpone_or_release, .finalize = free_release, .after_messages = true};

void call_defer_release(isolate *self, completion *release) {
    task *pending;
    if (self->blocked) {
        reports_add(self, release); /* freed when it next blocks or returns to its run loop */
    } else if (self->closed ||
               task_new(self, &release_kind, sizeof(release_task), nullptr, nullptr, &pending)) {
        completion_free(release);
    } else {
        ((release_task *)pending)->release = release;
        task_settle(self, pending, (task_result){});
    }
}

/* Replying. */

static cay_status check_request(const char *function, const cay_request *request) {
    if (cay_as(cay_request, request)) return CAY_OK;
    error_set(CAY_INVALID, "%s: `request` (%p) is not a cay_request", function,
              (const void *)request);
    return CAY_INVALID;
}

static cay_status fail_call(cay_port reply, cay_status status, const char *detail) {
    if (port_kind_of(reply) == PORT_REPLY || !reply.id) return reply_fail(reply, status, detail);
    if (port_kind_of(reply) != PORT_PROXY)
        return error_set(CAY_INVALID, "cay_reply_error: `request->reply` is not a reply port");
    isolate *self = ISOLATE_OR_ABORT();
    self->failure.mask_depth++;
    status = proxy_fail(reply, status, detail);
    self->failure.mask_depth--;
    return status;
}

cay_status cay_reply(const cay_request *request, const void *value) {
    cay_status status = check_request(__func__, request);
    if (status) return status;
    status = cay_send(request->reply, value);
    /* After CAY_FULL from a transport, the server can try again. */
    if (likely(!status) || status == CAY_CLOSED || status == CAY_FULL) return status;
    char detail[ERROR_DETAIL_BYTES];
    (void)snprintf(detail, sizeof detail, "cay_reply: %s", cay_error_detail());
    fail_call(request->reply, status, detail);
    return error_set(status, "%s", detail);
}

cay_status cay_reply_error(const cay_request *request, cay_status status, const char *format, ...) {
    if (check_request(__func__, request)) return CAY_INVALID;
    if (!status) return error_set(CAY_INVALID, "cay_reply_error: `status` is CAY_OK");
    if (!format) return NULL_ARGUMENT(format);
    char detail[ERROR_DETAIL_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    return fail_call(request->reply, status, detail);
}

uint64_t cay_request_get_deadline(const cay_request *request) {
    if (!cay_as(cay_request, request)) return 0;
    switch (port_kind_of(request->reply)) {
    case PORT_REPLY: return reply_get_deadline(request->reply);
    case PORT_PROXY: return proxy_get_deadline(request->reply);
    default: return port_is_open(request->reply) ? CAY_FOREVER : 0;
    }
}

uint64_t cay_request_get_timeout(const cay_request *request) {
    uint64_t deadline = cay_request_get_deadline(request);
    return deadline == CAY_FOREVER ? CAY_FOREVER : saturating_sub(deadline, cay_now());
}
