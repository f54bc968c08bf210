/* Delivers stop, kill, pause and ping requests as interrupt flags in an isolate's waker. */
#include "ports/control.h"

#include "base/futex.h"
#include "ports/lock.h"
#include <cay/isolate.h>
#include <inttypes.h>

static cay_status interrupt_isolate(const char *function, cay_port inbox, uint32_t set_flags,
                                    uint32_t cleared_flags, uint64_t stop_deadline) {
    if (inbox.id && port_kind_of(inbox) != PORT_INBOX)
        return error_set(CAY_INVALID, "%s: `isolate` (port %#" PRIx64 ") is not an inbox", function,
                         inbox.id);
    port *self = port_find(inbox);
    if (!self) return error_set(CAY_CLOSED, "%s: the isolate has ended", function);
    waker *owner = waker_retain(self->waker);
    /* The fetch_or publishes the deadline to the owner's acquire of `interrupt_flags`. */
    if (stop_deadline < owner->stop_deadline) store_relaxed(&owner->stop_deadline, stop_deadline);
    fetch_or(&owner->interrupt_flags, set_flags);
    fetch_and(&owner->interrupt_flags, ~cleared_flags);
    port_unlock(self);
    waker_wake(owner);
    waker_release(owner);
    return CAY_OK;
}

cay_status port_stop_by(cay_port inbox, uint64_t deadline) {
    return interrupt_isolate("cay_stop", inbox, INTERRUPT_STOP | INTERRUPT_STOPPING,
                             INTERRUPT_PAUSE, deadline);
}

void port_ping(cay_port inbox) {
    interrupt_isolate("cay_ping", inbox, INTERRUPT_PING, 0, CAY_FOREVER);
}

cay_status cay_stop(cay_port isolate, uint64_t grace) {
    return port_stop_by(isolate, deadline_after(grace));
}

cay_status cay_kill(cay_port isolate) {
    return interrupt_isolate(__func__, isolate, INTERRUPT_KILL, INTERRUPT_PAUSE, CAY_FOREVER);
}

cay_status cay_pause(cay_port isolate) {
    return interrupt_isolate(__func__, isolate, INTERRUPT_PAUSE, 0, CAY_FOREVER);
}

cay_status cay_resume(cay_port isolate) {
    return interrupt_isolate(__func__, isolate, 0, INTERRUPT_PAUSE, CAY_FOREVER);
}
