/* Proxy ports, whose sends run a hook. Hooks run outside the port's lock, so they may use any port.
 */
#include "ports/proxy.h"

#include "ports/lock.h"
#include "ports/waiters.h"
#include <cay/proxy.h>
#include <inttypes.h>
#include <stdlib.h>

typedef struct proxy {
    cay_proxy_hooks hooks;
    void *context;
    uint32_t reference_count; /* the open port, and each send that is running */
    /* Under the port's lock. CAY_FULL counts only if cay_proxy_room was not called while the hook
     * ran. */
    uint64_t writable_count;
    bool is_full;
} proxy;

thread_local unsigned proxy_hook_depth;

static void release_proxy(proxy *self) {
    if (fetch_add(&self->reference_count, -1) != 1) return;
    if (self->hooks.release) self->hooks.release(self->context);
    free(self);
}

static cay_status lock_proxy(const char *function, cay_port name, port **locked) {
    *locked = port_kind_of(name) == PORT_PROXY ? port_find(name) : nullptr;
    if (*locked) return CAY_OK;
    if (port_kind_of(name) == PORT_PROXY || !name.id) return port_report_closed();
    return error_set(CAY_INVALID, "%s: `proxy` (port %#" PRIx64 ") is not a proxy", function,
                     name.id);
}

cay_status cay_proxy_open(const cay_proxy_hooks *hooks, void *context, cay_port *opened) {
    if (!hooks || !hooks->send || !opened)
        return error_set(CAY_INVALID, "cay_proxy_open: `%s` is NULL",
                         !opened ? "proxy"
                         : hooks ? "hooks->send"
                                 : "hooks");
    proxy *self = malloc(sizeof *self);
    if (!self)
        return error_set(CAY_NO_MEMORY, "cay_proxy_open: cannot allocate a proxy (%zu bytes)",
                         sizeof *self);
    port *slot = port_allocate(PORT_PROXY);
    if (!slot) {
        free(self);
        return CAY_NO_MEMORY;
    }
    *self = (proxy){.hooks = *hooks, .context = context, .reference_count = 1};
    slot->proxy = self;
    slot->write_waiters = slot->call_holders = (compact_list){};
    *opened = port_get_id(slot);
    port_unlock(slot);
    return CAY_OK;
}

/* Returns the proxy with a reference, or nullptr if it is closed. */
static proxy *retain_proxy(cay_port name, uint64_t *writable_count) {
    port *slot = port_find(name);
    if (!slot) return nullptr;
    proxy *self = slot->proxy;
    fetch_add(&self->reference_count, 1);
    if (writable_count) *writable_count = self->writable_count;
    port_unlock(slot);
    return self;
}

cay_status proxy_send(cay_port name, const void *message) {
    uint64_t writable_count;
    proxy *self = retain_proxy(name, &writable_count);
    if (!self) return port_report_closed();
    proxy_hook_depth++;
    cay_status status = self->hooks.send(message, self->context);
    proxy_hook_depth--;
    port *slot = status == CAY_FULL ? port_find(name) : nullptr;
    if (slot) {
        if (self->writable_count == writable_count) self->is_full = true;
        port_unlock(slot);
    }
    release_proxy(self);
    return status;
}

cay_status proxy_fail(cay_port name, cay_status status, const char *detail) {
    proxy *self = retain_proxy(name, nullptr);
    if (!self) return port_report_closed();
    status = self->hooks.fail
                 ? self->hooks.fail(status, detail, self->context)
                 : error_set(CAY_INVALID, "cay_reply_error: `request->reply` is a proxy that has "
                                          "no `fail` hook");
    release_proxy(self);
    return status;
}

uint64_t proxy_get_deadline(cay_port name) {
    proxy *self = retain_proxy(name, nullptr);
    if (!self) return 0;
    uint64_t deadline =
        self->hooks.get_deadline ? self->hooks.get_deadline(self->context) : CAY_FOREVER;
    release_proxy(self);
    return deadline;
}

cay_status cay_proxy_error(cay_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(status, format, arguments);
    va_end(arguments);
    return status;
}

bool proxy_is_full(const port *locked) { return locked->proxy->is_full; }

cay_status cay_proxy_room(cay_port name) {
    port *slot;
    cay_status status = lock_proxy(__func__, name, &slot);
    if (!slot) return status;
    slot->proxy->writable_count++;
    slot->proxy->is_full = false;
    port_notify_waiters(slot, PORT_WRITABLE, CAY_OK);
    return CAY_OK;
}

cay_status cay_proxy_close(cay_port name, cay_status reason, const char *detail) {
    port *slot;
    cay_status status = lock_proxy(__func__, name, &slot);
    if (!slot) return status;
    proxy *self = slot->proxy;
    task_result result = task_result_new(reason, detail);
    port_finish(slot, &result, reason == CAY_DISCONNECTED ? reason : CAY_CLOSED);
    release_proxy(self);
    return CAY_OK;
}

cay_status cay_proxy_close_if_unused(cay_port name) {
    port *slot;
    cay_status status = lock_proxy(__func__, name, &slot);
    if (!slot) return status;
    proxy *self = slot->proxy;
    if (slot->watchers.first || slot->call_holders.first || slot->write_waiters.first ||
        load_relaxed(&self->reference_count) > 1) {
        port_unlock(slot);
        return error_set(CAY_EXISTS, "%s: port %#" PRIx64 " is in use", __func__, name.id);
    }
    port_finish(slot, &(task_result){.status = CAY_CLOSED}, CAY_CLOSED);
    release_proxy(self);
    return CAY_OK;
}
