/* Admits messages and grants space to waiters at a mailbox's bound. See backpressure.h. */
#include "ports/backpressure.h"

#include "ports/lock.h"
#include "ports/shared_charges.h"

/* A queued message's reference to shared memory. */
typedef struct shared_reference {
    const void *shared;
    uint64_t expires_at; /* the `taken` at which that message has left the queue */
} shared_reference;

typedef struct backpressure {
    uint64_t notify_at; /* the `taken` from which the owner calls grant_and_unlock */
    bool is_exclusive;  /* only senders that have a grant are admitted */
    size_t waiter_count;
    size_t reserved_bytes;
    uint64_t epoch, granted_at;

    /* For senders that retry without waiting. */
    size_t max_rejected_bytes; /* since the last grant */
    uint64_t overdraft_at;     /* the `taken` from which a large message passes, or 0 */

    shared_charges shared;
    vector references;    /* of shared_reference, oldest first */
    size_t expired_count; /* at the start of `references` */
} backpressure;

static uint64_t epoch_count;

/* A hint for the waiter that the thread creates next. */
static thread_local struct {
    cay_port port;
    size_t bytes;
    bool had_grant;
} last_rejected;

/* Set only during one send or one callback. */
static thread_local write_grant *active_grant;

static uint64_t create_epoch(void) { return fetch_add(&epoch_count, 1) + 1; }

/* Returns nullptr if memory is short. */
static backpressure *get_state(port *self) {
    if (!self->backpressure && (self->backpressure = calloc(1, sizeof(backpressure))))
        self->backpressure->epoch = create_epoch();
    return self->backpressure;
}

static uint64_t load_taken(const port *self) {
    return load_relaxed(&self->taken) & ~PORT_HAS_WRITE_WAITERS;
}

static void expire_references(const port *self, backpressure *state) {
    shared_reference *references = VECTOR_ITEMS(&state->references, shared_reference);
    size_t count = VECTOR_COUNT(&state->references, shared_reference), index = state->expired_count;
    /* The second condition covers a message that was admitted, but could not be written. */
    for (; index < count &&
           (references[index].expires_at <= self->taken_seen || self->taken_seen == self->sent);
         index++)
        shared_charges_remove(&state->shared, references[index].shared);
    state->expired_count = index;
    if (index <= count / 2) return;
    state->references.size = (count - index) * sizeof *references;
    memmove(references, references + index, state->references.size);
    state->expired_count = 0;
}

static void refresh_taken(port *self) {
    self->taken_seen = load_taken(self);
    if (self->backpressure) expire_references(self, self->backpressure);
}

/* Queued and reserved bytes, as of `taken_seen`. */
static size_t get_used_bytes(const port *self) {
    const backpressure *state = self->backpressure;
    return self->sent - self->taken_seen +
           (state ? state->shared.total_bytes + state->reserved_bytes : 0);
}

static bool is_large(const port *self, size_t bytes) { return bytes > self->bound / 4; }

static bool fits_bound(const port *self, size_t used_bytes, size_t bytes) {
    return used_bytes <= self->bound && bytes <= self->bound - used_bytes;
}

/* Admission. */

/* Decides on a message that adds `bytes` to the `used_bytes` that count against it. */
static bool decide_admission(port *self, size_t used_bytes, size_t bytes) {
    backpressure *state = self->backpressure;
    bool is_empty = self->sent == self->taken_seen;
    if (!state && (is_empty || fits_bound(self, used_bytes, bytes))) return true;
    if (!state && !(state = get_state(self))) return false;

    write_grant *grant =
        active_grant && active_grant->bytes && active_grant->port.id == port_get_id(self).id
            ? active_grant
            : nullptr;
    size_t reserved_bytes = grant && grant->epoch == state->epoch ? grant->bytes : 0;
    used_bytes -= reserved_bytes;
    bool may_overdraw = is_large(self, bytes) && used_bytes <= self->bound &&
                        (grant || (state->overdraft_at && self->taken_seen >= state->overdraft_at));
    if (is_empty || bytes <= reserved_bytes || may_overdraw ||
        (fits_bound(self, used_bytes, bytes) && (grant || !state->is_exclusive))) {
        state->reserved_bytes -= min_u64(reserved_bytes, bytes);
        if (grant) {
            grant->bytes = saturating_sub(grant->bytes, bytes);
            grant->was_used = true;
        }
        if (is_large(self, bytes)) state->overdraft_at = 0;
        return true;
    }
    if (is_large(self, bytes) && !state->overdraft_at) state->overdraft_at = self->sent;
    state->max_rejected_bytes = max_u64(state->max_rejected_bytes, bytes);
    return false;
}

/* Appends the message's references, without their expiry. Returns the bytes that they stand for. A
 * reference that there is no memory to track stays part of the message's own charge. */
static size_t add_references(port *self, const pending_message *message, size_t *held_bytes) {
    size_t tracked_bytes = 0;
    for (size_t i = 0; i < message_count_attachments(message); i++) {
        const message_attachment *attachment = message_get_attachment(message, i);
        backpressure *state = attachment->shared ? get_state(self) : nullptr;
        if (!state || !vector_ensure(&state->references, sizeof(shared_reference))) continue;
        size_t total_bytes = state->shared.total_bytes;
        if (!shared_charges_add(&state->shared, attachment)) continue;
        vector_append(&state->references, &(shared_reference){.shared = attachment->shared},
                      sizeof(shared_reference));
        tracked_bytes += attachment->bytes;
        if (state->shared.total_bytes == total_bytes)
            *held_bytes = max_u64(*held_bytes, attachment->bytes);
    }
    return tracked_bytes;
}

static bool has_shared_memory(const pending_message *message) {
    for (size_t i = 0; i < message_count_attachments(message); i++)
        if (message_get_attachment(message, i)->shared) return true;
    return false;
}

bool backpressure_admit(port *self, const pending_message *message, size_t *charged_bytes) {
    backpressure *state = self->backpressure;
    if (!active_grant && !(state && state->is_exclusive) && !is_large(self, *charged_bytes) &&
        fits_bound(self, get_used_bytes(self), *charged_bytes) && !has_shared_memory(message))
        return true;

    refresh_taken(self);
    size_t used_bytes = get_used_bytes(self), held_bytes = 0;
    size_t old_size = state ? state->references.size : 0;
    *charged_bytes -= add_references(self, message, &held_bytes) & ~(size_t)1;
    size_t bytes = *charged_bytes + get_used_bytes(self) - used_bytes;
    /* A buffer that fills the port by itself must not shut out the messages that share it. */
    if (held_bytes > self->bound / 2) used_bytes -= min_u64(held_bytes, used_bytes);
    bool is_admitted = decide_admission(self, used_bytes, bytes);
    if (!is_admitted) backpressure_note_rejected(port_get_id(self), bytes);

    state = self->backpressure;
    if (!state) return is_admitted;
    for (size_t i = old_size / sizeof(shared_reference);
         i < VECTOR_COUNT(&state->references, shared_reference); i++) {
        shared_reference *reference = &VECTOR_ITEMS(&state->references, shared_reference)[i];
        reference->expires_at = self->sent + *charged_bytes;
        if (!is_admitted) shared_charges_remove(&state->shared, reference->shared);
    }
    if (!is_admitted) state->references.size = old_size;
    return is_admitted;
}

void backpressure_note_rejected(cay_port name, size_t bytes) {
    last_rejected.port = name;
    last_rejected.bytes = bytes;
    last_rejected.had_grant = active_grant && active_grant->bytes &&
                              active_grant->port.id == name.id && !active_grant->was_used;
}

static port *find_mailbox(cay_port name) {
    return port_kind_of(name) <= PORT_INBOX ? port_find(name) : nullptr;
}

size_t backpressure_get_available_bytes(cay_port name) {
    port *self = find_mailbox(name);
    if (!self) return SIZE_MAX;
    refresh_taken(self);
    bool has_waiters = self->write_waiters.first;
    size_t used_bytes = self->sent == self->taken_seen && !has_waiters ? 0 : get_used_bytes(self);
    size_t available_bytes = used_bytes ? saturating_sub(self->bound, used_bytes) : SIZE_MAX;
    port_unlock(self);
    return available_bytes;
}

size_t backpressure_get_queued_bytes(port *self) {
    refresh_taken(self);
    return get_used_bytes(self) - (self->backpressure ? self->backpressure->reserved_bytes : 0);
}

/* Waiters. */

static write_waiter *get_first_waiter(const port *self) {
    return (write_waiter *)completion_of(self->write_waiters.first);
}

static bool can_grant(const port *self, const write_waiter *waiter) {
    size_t used_bytes = get_used_bytes(self);
    return !used_bytes || fits_bound(self, used_bytes, waiter->bytes) ||
           (is_large(self, waiter->bytes) && self->taken_seen >= waiter->overdraft_at &&
            used_bytes <= self->bound);
}

/* Grants space to the waiters whose turn it is, and has the owner call again for the next. */
static void grant_and_unlock(port *self) {
    backpressure *state = self->backpressure;
    completion_list granted = {};
    refresh_taken(self);
    for (write_waiter *waiter; (waiter = get_first_waiter(self));) {
        bool is_due = self->taken_seen >= waiter->due_at;
        if (is_due && can_grant(self, waiter)) {
            waiter->grant = (write_grant){
                .port = port_get_id(self), .bytes = waiter->bytes, .epoch = state->epoch};
            state->reserved_bytes += waiter->bytes;
            waiter->completion.list = nullptr;
            compact_list_remove(&self->write_waiters, &waiter->completion.waiting);
            compact_list_append(&granted, &waiter->completion.waiting);
            continue;
        }
        state->is_exclusive = is_due && !is_large(self, waiter->bytes);
        store_relaxed(&state->notify_at, waiter->due_at);
        uint64_t taken = fetch_or(&self->taken, PORT_HAS_WRITE_WAITERS) & ~PORT_HAS_WRITE_WAITERS;
        if (taken == self->taken_seen || taken < waiter->due_at) break;
        refresh_taken(self);
    }
    if (!self->write_waiters.first) {
        state->is_exclusive = false;
        state->waiter_count = 0;
        if (load_relaxed(&self->taken) & PORT_HAS_WRITE_WAITERS)
            fetch_and(&self->taken, ~PORT_HAS_WRITE_WAITERS);
    }
    if (granted.first) {
        state->max_rejected_bytes = 0;
        state->granted_at = cay_now();
    }
    port_unlock(self);
    completions_post(&granted, CAY_OK, nullptr);
}

void backpressure_notify(port *self) {
    /* The waiter stored the threshold before it set PORT_HAS_WRITE_WAITERS. */
    if (load_taken(self) < load_relaxed(&self->backpressure->notify_at)) return;
    port_lock(self);
    grant_and_unlock(self);
}

void backpressure_enqueue(port *self, write_waiter *waiter) {
    backpressure *state = get_state(self);
    if (!state) {
        port_unlock(self);
        waiter->completion.result =
            task_result_new(CAY_NO_MEMORY, "cannot allocate a port's queue of waiting senders");
        completion_post(&waiter->completion);
        return;
    }
    if (waiter->covers_all_rejected)
        waiter->bytes = max_u64(waiter->bytes, state->max_rejected_bytes);
    size_t required_bytes = max_u64(self->bound - self->bound / 2, waiter->bytes);
    waiter->due_at = saturating_sub(self->sent, saturating_sub(self->bound, required_bytes));
    waiter->overdraft_at = self->sent;
    waiter->completion.list = &self->write_waiters;
    if (waiter->is_retry) {
        waiter->due_at = waiter->overdraft_at = 0;
        compact_list_prepend(&self->write_waiters, &waiter->completion.waiting);
    } else {
        compact_list_append(&self->write_waiters, &waiter->completion.waiting);
    }
    state->waiter_count++;
    grant_and_unlock(self);
}

/* Returns the port, locked, if it has backpressure state. */
static port *find_with_state(cay_port name) {
    port *self = find_mailbox(name);
    if (!self || self->backpressure) return self;
    port_unlock(self);
    return nullptr;
}

void write_grant_release(write_grant *grant) {
    port *self = find_with_state(grant->port);
    if (self) {
        if (grant->epoch == self->backpressure->epoch)
            self->backpressure->reserved_bytes -= grant->bytes;
        grant_and_unlock(self);
    }
    *grant = (write_grant){};
}

write_grant *write_grant_activate(write_grant *grant) {
    write_grant *previous = active_grant;
    active_grant = grant;
    return previous;
}

/* A waiter that was removed has an empty grant, whose release lets the next waiter proceed. */
static void finalize_waiter(completion *event) {
    write_grant_release(&((write_waiter *)event)->grant);
}

write_waiter *write_waiter_new(cay_port name, waker *to, uint64_t task) {
    write_waiter *waiter = (write_waiter *)completion_new(sizeof *waiter, to, task);
    if (!waiter) return nullptr;
    waiter->completion.finalize = finalize_waiter;
    waiter->grant.port = name;
    if (last_rejected.port.id == name.id) {
        waiter->bytes = last_rejected.bytes;
        waiter->is_retry = last_rejected.had_grant;
    }
    last_rejected.port = (cay_port){};
    return waiter;
}

uint64_t backpressure_poll(cay_port name, uint64_t interval) {
    port *self = find_with_state(name);
    if (!self) return CAY_FOREVER;
    backpressure *state = self->backpressure;
    if (state->reserved_bytes && cay_now() - state->granted_at >= WRITE_GRANT_LIFETIME) {
        state->reserved_bytes = 0;
        state->epoch = create_epoch();
    }
    /* However many wait, they poll about a thousand times a second at most. `waiter_count` also
     * counts those that have left since the queue was last empty. */
    uint64_t max_interval = CAY_SECONDS(1) + CAY_MS(state->waiter_count);
    grant_and_unlock(self);
    return min_u64(2 * interval, max_interval);
}

bool backpressure_has_waiter(const port *self, const waker *waiter) {
    const compact_list *waiters = &self->write_waiters;
    for (list_node *link = waiters->first; link; link = compact_list_get_next(waiters, link))
        if (completion_of(link)->to == waiter) return true;
    return false;
}

void backpressure_trim(port *self) {
    if (self->backpressure && !self->write_waiters.first && !self->backpressure->reserved_bytes)
        backpressure_destroy(self);
}

void backpressure_destroy(port *self) {
    backpressure *state = self->backpressure;
    if (!state) return;
    fetch_and(&self->taken, ~PORT_HAS_WRITE_WAITERS);
    shared_charges_free(&state->shared);
    vector_free(&state->references);
    free(state);
    self->backpressure = nullptr;
}
