/* Opening, sending to, arming and sealing mailboxes. mailbox.h states the protocols. */
#include "ports/mailbox.h"

#include "ports/lock.h"
#include "ports/waiters.h"

cay_status port_open(port_kind kind, waker *owner, size_t bound, port **opened) {
    port *self = port_allocate(kind);
    if (!self) return CAY_NO_MEMORY;
    queue_init(&self->writer, &self->reader, &self->store);
    self->waker = owner;
    self->bound = bound ? bound : CAY_DEFAULT_PORT_BOUND;
    self->sent = self->taken_seen = self->taken = self->sent_count = self->taken_count = 0;
    self->write_waiters = self->call_holders = (compact_list){};
    self->backpressure = nullptr;

    memset(&self->service, 0, offsetof(port_service, id));
    store_relaxed(&self->service.owner, owner);
    store_relaxed(&self->service.id, port_get_id(self).id);
    port_unlock(self);
    *opened = self;
    return CAY_OK;
}

/* The port is pushed under the lock, so that it is not pushed once it is sealed. */
static void unlock_and_wake(port *self) {
    waker *owner = self->waker;
    self->armed = false;
    event_stack_push(&owner->ready_ports, &self->ready_link);
    if (load_relaxed(&owner->state) == WAKER_PARKED) {
        /* This only enqueues a lightweight isolate, and the lock keeps its waker alive. */
        waker_wake(owner);
        port_unlock(self);
        return;
    }
    /* Other senders must not wait for a system call. */
    waker_retain(owner);
    port_unlock(self);
    waker_wake(owner);
    waker_release(owner);
}

cay_status port_push(cay_port name, const pending_message *message, bool is_descendant) {
    size_t charged_bytes = (message->charged_bytes + sizeof(uint64_t) + 1) & ~(size_t)1;
    port *self = port_find_any(name);
    if (unlikely(!self)) return port_report_closed();
    port_seal_state sealed = self->sealed;
    if (unlikely(sealed) && (sealed == PORT_SEALED || !is_descendant)) {
        port_unlock(self);
        return sealed == PORT_SEALED ? port_report_closed() : CAY_STOPPED;
    }
    if (unlikely(!backpressure_has_space(self, message, charged_bytes)) &&
        !backpressure_admit(self, message, &charged_bytes)) {
        size_t bound = self->bound;
        port_unlock(self);
        return error_set(CAY_FULL, "the port is at its bound of %zu bytes", bound);
    }
    /* Counted first, so that `sent` is never behind `taken`. */
    uint64_t sent = self->sent;
    store_relaxed(&self->sent, sent + charged_bytes);
    if (unlikely(!queue_write(&self->writer, &self->store, message->image, message->size,
                              charged_bytes))) {
        store_relaxed(&self->sent, sent);
        port_unlock(self);
        return error_set(CAY_NO_MEMORY, "cannot allocate a queue chunk for a message of %zu bytes",
                         message->size);
    }
    uint64_t sequence = self->sent_count++;
    if (self->armed)
        unlock_and_wake(self);
    else
        port_unlock(self);
    if (trace_is_on()) trace_sent(trace_port_flow(name.id, sequence), charged_bytes);
    return CAY_OK;
}

const waker *port_get_info(cay_port name, cay_port_info *info) {
    port *self = port_kind_of(name) <= PORT_INBOX ? port_find(name) : nullptr;
    if (!self) return nullptr;
    const waker *owner = load_relaxed(&self->service.id) ? self->waker : nullptr;
    /* Senders are locked out, so neither count of what was taken can pass what was sent. */
    *info = (cay_port_info){.port = name,
                            .waiting_messages = self->sent_count - load_relaxed(&self->taken_count),
                            .waiting_bytes = backpressure_get_queued_bytes(self),
                            .bound = self->bound,
                            .keeps_alive = load_relaxed(&self->service.keeps_alive)};
    port_unlock(self);
    return owner;
}

/* Requires the lock. */
static void arm(port *self) {
    if (!self->service.armed) self->armed = self->service.armed = true;
}

void port_arm(port *self) {
    if (self->service.armed) return;
    port_lock(self);
    arm(self);
    port_unlock(self);
}

static bool trim_if_empty(port *self, bool arms) {
    port_lock(self);
    bool is_empty = !port_has_message(self);
    if (is_empty) queue_reset(&self->writer, &self->reader, &self->store);
    if (is_empty && unlikely(self->backpressure)) backpressure_trim(self);
    if (is_empty && arms) arm(self);
    port_unlock(self);
    return is_empty;
}

bool port_arm_and_trim(port *self) {
    if (self->service.armed && !self->reader.chunk) return !port_has_message(self);
    return trim_if_empty(self, true);
}

void port_trim(port *self) {
    if (self->reader.chunk) trim_if_empty(self, false);
    queue_flush_cache();
    port_table_flush_cache();
}

void port_seal(port *self, port_seal_state sealed) {
    if (self->sealed >= sealed) return;
    port_lock(self);
    self->sealed = sealed;
    backpressure_destroy(self);
    port_notify_waiters(self, PORT_WRITABLE, CAY_CLOSED);
}

void port_drain(port *self) {
    for (uint64_t header; (header = queue_peek(&self->reader, &self->store));) {
        message_discard(self->reader.head + 1, queue_entry_size(header));
        queue_advance(&self->reader, header);
    }
    queue_reset(&self->writer, &self->reader, &self->store);
}
