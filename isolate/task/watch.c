/* Watching, joining and pinging other isolates. */
#include "isolate/task/blocking.h"

#include <inttypes.h>

static const task_kind watch_kind = {
    .category = TASK_WATCH, .unref_on_stop = true, .after_messages = true};
static const task_kind ping_kind = {};

/* Returns nullptr, with *status set, on failure. */
static task *start_waiting(isolate *self, cay_port other, port_event event, cay_done *done,
                           void *context, cay_status *status) {
    bool is_ping = event == PORT_PING;
    if (is_ping && other.id && port_kind_of(other) != PORT_INBOX) {
        *status = error_set(CAY_INVALID, "cay_ping: `isolate` (port %#" PRIx64 ") is not an inbox",
                            other.id);
        return nullptr;
    }
    task *pending;
    *status =
        task_new(self, is_ping ? &ping_kind : &watch_kind, sizeof(task), done, context, &pending);
    if (*status) return nullptr;
    *status = task_await(self, pending, other, event);
    if (*status) {
        task_free(self, pending);
        return nullptr;
    }
    if (is_ping) port_ping(other);
    return pending;
}

static cay_status wait_for_event(isolate *self, cay_port other, port_event event, uint64_t timeout,
                                 void **result) {
    cay_status status;
    task *pending = start_waiting(self, other, event, nullptr, nullptr, &status);
    uint64_t deadline = deadline_after(timeout);
    /* A blocked isolate answers pings, so waiting for one cannot deadlock. */
    if (pending)
        status = event == PORT_PING
                     ? task_wait(self, pending, deadline, result)
                     : task_wait_for_port(self, pending, other, WAIT_FOR_END, deadline, result);
    if (status) isolate_unwind_if_terminating(self);
    return status;
}

static cay_status start_task(isolate *self, cay_port other, port_event event, uint64_t timeout,
                             cay_done *done, void *context, cay_task *handle) {
    cay_status status;
    task *pending = start_waiting(self, other, event, done, context, &status);
    if (!pending) return status;
    task_set_deadline(self, pending, deadline_after(timeout));
    return task_return_handle(pending, handle);
}

cay_status cay_watch(cay_port other, cay_done *done, void *context, cay_task *handle) {
    return start_task(ISOLATE_OR_ABORT(), other, PORT_WATCH, CAY_FOREVER, done, context, handle);
}

cay_status cay_proxy_observe(cay_port other, cay_done *done, void *context, cay_task *handle) {
    return start_task(ISOLATE_OR_ABORT(), other, PORT_OBSERVE, CAY_FOREVER, done, context, handle);
}

cay_status cay_join(cay_port other, uint64_t timeout, void **result) {
    isolate *self = ISOLATE_OR_ABORT();
    if (result) *result = nullptr;
    if (ports_find(self, other))
        return error_set(CAY_INVALID, "cay_join: `isolate` is the caller's own port");
    return wait_for_event(self, other, PORT_WATCH, timeout, result);
}

cay_status cay_ping(cay_port other, uint64_t timeout, cay_done *done, void *context,
                    cay_task *handle) {
    return start_task(ISOLATE_OR_ABORT(), other, PORT_PING, timeout, done, context, handle);
}

cay_status cay_ping_wait(cay_port other, uint64_t timeout) {
    return wait_for_event(ISOLATE_OR_ABORT(), other, PORT_PING, timeout, nullptr);
}
