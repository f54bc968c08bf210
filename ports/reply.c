/* Opens, completes and frees reply ports. */
#include "ports/reply.h"

#include "ports/call_holders.h"
#include "ports/lock.h"
#include "ports/waiters.h"
#include <cay/proxy.h>

/* The port has ended. */
static void free_reply(completion *event) {
    port *self = LIST_ITEM(event, port, storage);
    call_holders_free(reply_get_state(self));
    port_lock(self);
    port_free(self);
}

completion *reply_open(waker *to, cay_port caller, uint64_t task, uint64_t deadline) {
    port *self = port_allocate(PORT_REPLY);
    if (!self) return nullptr;
    reply_state *state = reply_get_state(self);
    state->completion = (completion){.to = waker_retain(to),
                                     .task = task,
                                     .finalize = free_reply,
                                     .is_embedded = true,
                                     .port = port_get_id(self)};
    state->deadline = deadline;
    state->caller = caller;
    state->holders = (compact_list){};
    state->first_holder.port.id = 0;
    state->has_escaped = false;
    port_unlock(self);
    return &state->completion;
}

port *reply_find(cay_port reply) {
    return port_kind_of(reply) == PORT_REPLY ? port_find(reply) : nullptr;
}

static void end_and_unlock(port *self, completion_list *due) {
    self->ended = true;
    for (completion *watcher; (watcher = completion_of(compact_list_pop_first(&self->watchers)));) {
        watcher->list = nullptr;
        watcher->result.status = CAY_CLOSED;
        compact_list_append(due, &watcher->waiting);
    }
    port_unlock(self);
}

void reply_end(port *self, completion_list *due) {
    end_and_unlock(self, due);
    compact_list_append(due, &reply_get_state(self)->completion.waiting);
}

bool reply_cancel(completion *event) {
    port *self = port_find(event->port);
    if (!self) return false;
    completion_list watchers = {};
    end_and_unlock(self, &watchers);
    completions_post_as_set(&watchers);
    completion_free(event);
    return true;
}

/* Takes over `result` if it succeeds. */
static cay_status complete_call(cay_port reply, task_result result) {
    port *self = reply_find(reply);
    if (!self)
        return error_set(CAY_CLOSED,
                         "the call is over: it has a result, timed out or was cancelled");
    task_result *stored = &reply_get_state(self)->completion.result;
    if (unlikely(stored->status)) task_result_clear(stored);
    *stored = result;
    completion_list due = {};
    reply_end(self, &due);
    completions_post_as_set(&due);
    return CAY_OK;
}

cay_status reply_push(cay_port reply, const pending_message *message) {
    owned_message *value;
    cay_status status = owned_message_copy(message, &value);
    if (status) return status;
    status = complete_call(reply, (task_result){.value = value});
    if (status) owned_message_free_copy(value);
    return status;
}

cay_status reply_fail(cay_port reply, cay_status status, const char *detail) {
    task_result failure = task_result_new(status, detail);
    status = complete_call(reply, failure);
    if (status) task_result_clear(&failure);
    return status;
}

uint64_t reply_get_deadline(cay_port reply) {
    port *self = reply_find(reply);
    if (!self) return 0;
    uint64_t deadline = reply_get_state(self)->deadline;
    port_unlock(self);
    return deadline;
}

bool cay_proxy_is_reply(cay_port name) { return port_kind_of(name) == PORT_REPLY; }

cay_status cay_proxy_fail_call(cay_port reply, cay_status status, const char *detail) {
    if (!status || port_kind_of(reply) != PORT_REPLY)
        return error_set(CAY_INVALID, "cay_proxy_fail_call: %s",
                         status ? "`reply` is not a reply port" : "`status` is CAY_OK");
    return reply_fail(reply, status, detail);
}
