/* Reply ports: the one-shot ports on which calls complete. Any thread.
 *
 * A reply port's slot holds all that other threads need of a call: the caller's completion, its
 * deadline, and the list of the request's holders. The first reply or failure ends the port and
 * posts the completion. Freeing the completion frees the slot, so the slot returns to the cache of
 * the thread that allocated it.
 *
 * Lock order: a holder's port, then the reply port. */
#ifndef PORTS_REPLY_H
#define PORTS_REPLY_H

#include "ports/port.h"

/* Returns the completion of a new call, whose `port` is the reply port, or nullptr with the error
 * set. port_remove_waiter cancels the call. `caller` is the inbox of the isolate that `to` wakes.
 */
[[nodiscard]] completion *reply_open(waker *to, cay_port caller, uint64_t task, uint64_t deadline);

/* port_remove_waiter for the completion of a call. */
bool reply_cancel(completion *);

[[nodiscard]] cay_status reply_push(cay_port reply, const pending_message *message);

/* Completes the call with an error. `detail` is copied. */
cay_status reply_fail(cay_port reply, cay_status status, const char *detail);

/* 0 if the call is over. */
uint64_t reply_get_deadline(cay_port reply);

/* The rest are for ports/call_holders.c. */

/* A port that holds a call's request, in its queue or in its owner's heap. */
typedef struct call_holder {
    list_node port_link;  /* in port->call_holders, under that port's lock */
    list_node reply_link; /* in the call's `holders`, under the reply port's lock */
    cay_port port;
    cay_port reply; /* zero once `port` has ended, and a release event is to remove the holder */
    const waker *owner; /* of `port`; only compared */
    cay_port forwarder; /* the inbox of the isolate that forwarded the request, or zero */
} call_holder;

typedef struct reply_state {
    completion
        completion; /* its result is that of the last holder to end, until there is a reply */
    uint64_t deadline;
    cay_port caller;
    compact_list holders;     /* constant once the port has ended */
    call_holder first_holder; /* saves an allocation; unused while its `port` is zero */
    bool has_escaped;         /* an offloaded job has a copy of the request */
} reply_state;

static_assert(sizeof(reply_state) <= sizeof((port){}.storage));

static inline reply_state *reply_get_state(port *self) { return (void *)self->storage; }

/* The reply port, locked, if its call is pending. Otherwise nullptr. */
port *reply_find(cay_port reply);

/* Ends and unlocks the port, and appends the completions that this makes due to `due`. */
void reply_end(port *, completion_list *due);

#endif
