/* Backpressure: which messages a mailbox admits near its bound, and when waiting senders resume.
 *
 * Waiters form a FIFO queue. The first is *due* once the owner has taken enough for the port to be
 * half empty, had nothing been sent since it began to wait. It is then *granted* space as soon as
 * its message fits, and the grant reserves that space until it has sent. So each waiter is woken,
 * and copies its message, once. Senders that do not wait cannot starve it:
 *
 *   small (up to a quarter of the bound)   they are rejected while it is due and does not fit
 *   large                                  it overdraws the bound once all that was queued before
 *                                          it has been taken
 *
 * A grant expires, so that a paused or busy sender does not stall those behind it. */
#ifndef PORTS_BACKPRESSURE_H
#define PORTS_BACKPRESSURE_H

#include "ports/port.h"

/* In `taken`, as charges are even. A waiter sets it, and the owner adds to `taken`, with
 * read-modify-writes. So either the waiter sees the new count, or the owner sees the waiter. */
constexpr uint64_t PORT_HAS_WRITE_WAITERS = 1;

#define WRITE_GRANT_LIFETIME CAY_MS(100)

/* Space that is reserved in a port. The zero value is none. */
typedef struct write_grant {
    cay_port port;
    size_t bytes;
    uint64_t epoch; /* the port's, which changes when its grants expire */
    bool was_used;
} write_grant;

/* The completion for PORT_WRITABLE. Freeing it releases `grant`, unless that has been zeroed. */
typedef struct write_waiter {
    completion completion;
    write_grant grant;
    uint64_t due_at, overdraft_at; /* values of `taken` */
    size_t bytes;
    bool is_descendant;       /* of the port's owner; known only if that is stopping */
    bool is_retry;            /* its last grant was too small or had expired, so it goes first */
    bool covers_all_rejected; /* it also waits until the largest message that was rejected fits */
} write_waiter;

/* Any thread. */

/* A waiter for the message that the calling thread last had rejected by `name`, if any. Returns
 * nullptr, with the error set, if memory is short. */
write_waiter *write_waiter_new(cay_port name, waker *to, uint64_t task);

/* Lets the calling thread's sends use `grant`, or none for nullptr. Returns the previous one. */
write_grant *write_grant_activate(write_grant *grant);

/* Gives up what is left of the grant, and zeroes it. */
void write_grant_release(write_grant *grant);

/* For a waiter, after `interval` without a grant: expires old grants, and returns the next
 * interval.
 */
uint64_t backpressure_poll(cay_port name, uint64_t interval);

/* The most bytes that the port could admit now without an overdraft. */
size_t backpressure_get_available_bytes(cay_port name);

/* Records that a message of at least `bytes` does not fit, for write_waiter_new. */
void backpressure_note_rejected(cay_port name, size_t bytes);

/* For the owner, without the lock, when it has taken a message from a port that has waiters. */
void backpressure_notify(port *);

/* The rest require the port's lock. */

/* The fast path of admission. If it returns false, backpressure_admit decides. */
static inline bool backpressure_has_space(const port *self, const pending_message *message,
                                          size_t charged_bytes) {
    return !self->backpressure && !message->has_attachments &&
           self->sent - self->taken_seen + charged_bytes <= self->bound;
}

/* Subtracts the message's shared memory from *charged_bytes, and charges the port for that once. */
bool backpressure_admit(port *, const pending_message *message, size_t *charged_bytes);

/* Takes over the waiter, and unlocks the port. */
void backpressure_enqueue(port *, write_waiter *);

/* Whether a waiter that `waiter` is to be woken by has no grant yet. */
bool backpressure_has_waiter(const port *, const waker *waiter);

/* What is queued, as the bound counts it. */
size_t backpressure_get_queued_bytes(port *);

/* For the owner. The first frees the state only if it is unused. */
void backpressure_trim(port *);
void backpressure_destroy(port *);

#endif
