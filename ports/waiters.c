/* A port's lists of waiters, which leave a list under the port's lock and are posted outside it. */
#include "ports/waiters.h"

#include "ports/backpressure.h"
#include "ports/call_holders.h"
#include "ports/exit_status.h"
#include "ports/lock.h"
#include "ports/proxy.h"

static compact_list *get_waiters(port *self, port_event event) {
    switch (event) {
    case PORT_WRITABLE: return &self->write_waiters;
    case PORT_PING: return &self->ping_waiters;
    default: return &self->watchers;
    }
}

void port_await(cay_port name, port_event event, completion *waiter) {
    port *self = port_find_any(name);
    port_kind kind = port_kind_of(name);
    bool is_open = self && !self->ended;
    if (is_open && event == PORT_WRITABLE && self->sealed)
        is_open = self->sealed == PORT_SEALED_TO_OTHERS && ((write_waiter *)waiter)->is_descendant;
    waiter->port = name;
    if (is_open && event == PORT_WRITABLE && kind <= PORT_INBOX) {
        backpressure_enqueue(self, (write_waiter *)waiter);
        return;
    }
    if (is_open && (event != PORT_WRITABLE || (kind == PORT_PROXY && proxy_is_full(self)))) {
        waiter->is_observer = event == PORT_OBSERVE;
        waiter->list = get_waiters(self, event);
        compact_list_append(waiter->list, &waiter->waiting);
        port_unlock(self);
        return;
    }
    if (event >= PORT_WATCH && kind == PORT_INBOX) {
        waiter->result = exit_collect(self, name, event == PORT_OBSERVE);
    } else {
        if (self) port_unlock(self);
        waiter->result.status = is_open ? CAY_OK : CAY_CLOSED;
    }
    completion_post(waiter);
}

bool port_remove_waiter(completion *waiter) {
    if (waiter->is_embedded) return reply_cancel(waiter);
    port *self = port_find_any(waiter->port);
    if (!self) return false;
    compact_list *list = waiter->list;
    if (list) compact_list_remove(list, &waiter->waiting);
    port_unlock(self);
    if (list) completion_free(waiter);
    return list != nullptr;
}

static void detach_list(compact_list *list, compact_list *detached) {
    for (completion *waiter; (waiter = completion_of(compact_list_pop_first(list)));) {
        waiter->list = nullptr;
        compact_list_append(detached, &waiter->waiting);
    }
}

void port_notify_waiters(port *self, port_event event, cay_status status) {
    compact_list waiters = {};
    detach_list(get_waiters(self, event), &waiters);
    port_unlock(self);
    completions_post(&waiters, status, nullptr);
}

static completion *find_watcher(const compact_list *watchers) {
    for (list_node *link = watchers->first; link; link = compact_list_get_next(watchers, link))
        if (!completion_of(link)->is_observer) return completion_of(link);
    return nullptr;
}

completion *port_find_watcher(const port *self) { return find_watcher(&self->watchers); }

port_waiters port_detach_waiters(port *self, const task_result *result, cay_status other_status) {
    port_waiters waiters = {.other_status = other_status};
    detach_list(&self->write_waiters, &waiters.others);
    detach_list(&self->ping_waiters, &waiters.others);
    detach_list(&self->watchers, &waiters.watchers);
    if (!self->call_holders.first) return waiters;
    port_kind kind = port_kind_of(port_get_id(self));
    /* A plain port closes with a detail only when its isolate has failed. */
    bool is_clean = kind == PORT_INBOX ? !result->status : kind == PORT_PLAIN && !result->detail;
    const char *detail =
        is_clean ? "the port that held the request closed without a reply" : result->detail;
    call_holders_end(self, other_status, detail, is_clean, &waiters.failed_calls,
                     &waiters.call_releases);
    return waiters;
}

void port_post_waiters(port_waiters *waiters, task_result *result) {
    completions_post(&waiters->others, waiters->other_status, result->detail);
    completions_post_as_set(&waiters->failed_calls);
    completion *first = result->value ? find_watcher(&waiters->watchers) : nullptr;
    if (first) {
        first->result.value = result->value;
        result->value = nullptr;
    }
    completions_post(&waiters->watchers, result->status, result->detail);
    /* Last, so that a forwarder's watch runs first. */
    for (completion *release;
         (release = completion_of(compact_list_pop_first(&waiters->call_releases)));)
        port_forward(release->port, release);
    task_result_clear(result);
}

void port_finish(port *self, task_result *result, cay_status other_status) {
    port_waiters waiters = port_detach_waiters(self, result, other_status);
    port_free(self);
    port_post_waiters(&waiters, result);
}

void port_close(cay_port name, const char *detail) {
    port *self = port_find(name);
    if (!self) return;
    task_result result = task_result_new(CAY_CLOSED, detail);
    port_finish(self, &result, CAY_CLOSED);
}

void port_forward(cay_port name, completion *waiter) {
    port *self = port_find(name);
    if (!self) {
        completion_free(waiter);
        return;
    }
    waiter->to = waker_retain(self->waker);
    port_unlock(self);
    completion_post(waiter);
}
