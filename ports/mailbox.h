/* Mailboxes: the ports that have a queue and an owner, namely plain ports and inboxes.
 *
 * Close against send: a sender validates the id and the seal, and writes its message, under the
 * port's lock, and the owner seals under the same lock. So a send either fails, or is in the queue
 * when the owner drains it. The owner receives without the lock.
 *
 * Arming: an owner polls its busy ports. It arms the others under the lock, and then checks the
 * queue once more. Either that check finds a message, or the sender finds the port armed, disarms
 * it, pushes it on the waker's ready stack and wakes the owner. */
#ifndef PORTS_MAILBOX_H
#define PORTS_MAILBOX_H

#include "base/trace_buffer.h"
#include "ports/backpressure.h"
#include <cay/inspect.h>

/* Any thread. A bound of 0 is the default. The waker must outlive the port. */
[[nodiscard]] cay_status port_open(port_kind kind, waker *owner, size_t bound, port **opened);

/* Any thread. Queues the message's image; the caller then commits or abandons the message. If the
 * port admits only descendants and `is_descendant` is false, returns CAY_STOPPED and sets no error.
 */
[[nodiscard]] cay_status port_push(cay_port name, const pending_message *message,
                                   bool is_descendant);

/* Any thread. Describes an open mailbox and returns its owner's waker, which is not retained.
 * Returns nullptr for any other port. */
const waker *port_get_info(cay_port name, cay_port_info *info);

/* The rest are for the owner only. */

static inline bool port_has_message(port *self) {
    return queue_peek(&self->reader, &self->store) != 0;
}

/* Takes the message that port_has_message found. See message_unpack. */
static inline cay_status port_take(port *self, heap *receiver, void **message) {
    uint64_t header = load_relaxed(self->reader.head), traced_at = trace_is_on() ? cay_now() : 0;
    cay_status status =
        message_unpack(receiver, self->reader.head + 1, queue_entry_size(header), message);
    queue_advance(&self->reader, header);
    if (unlikely(traced_at))
        trace_received(trace_port_flow(self->service.id, self->taken_count),
                       queue_get_charged_bytes(header), traced_at);
    store_relaxed(&self->taken_count, self->taken_count + 1);
    if (unlikely(fetch_add(&self->taken, queue_get_charged_bytes(header)) & PORT_HAS_WRITE_WAITERS))
        backpressure_notify(self);
    return status;
}

/* Check the queue afterwards. */
void port_arm(port *);

/* For an isolate that gives up its thread. If the queue is empty, frees its memory, arms the port
 * and returns true. It costs one atomic read-modify-write. */
[[nodiscard]] bool port_arm_and_trim(port *);

/* For an idle isolate: frees the memory of an empty queue, and the thread's caches. */
void port_trim(port *);

/* Rejects further messages, and fails the senders that wait. A seal is never lowered. */
void port_seal(port *, port_seal_state);

/* Of a sealed port: discards the queued messages, and frees the queue. */
void port_drain(port *);

#endif
