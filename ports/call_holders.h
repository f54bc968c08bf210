/* Tracks which ports hold a call's request, so that the call fails when the last has ended. Any
 * thread.
 *
 * A send adds its destination as a holder before it queues the message, and removes the sender only
 * afterwards. So a call has a holder throughout, and a rejected send changes nothing. */
#ifndef PORTS_CALL_HOLDERS_H
#define PORTS_CALL_HOLDERS_H

#include "ports/reply.h"

/* The isolate that sends a request. */
typedef struct request_sender {
    const waker *waker;
    cay_port inbox;
} request_sender;

/* Before a request goes to `destination`. Fills in the `new_holder` and `old_holder` of `request`.
 * Fails only with CAY_NO_MEMORY, having changed nothing. */
[[nodiscard]] cay_status call_begin_transfer(message_attachment *request, cay_port destination,
                                             request_sender sender);
void call_end_transfer(const message_attachment *request, bool was_sent);

/* The same for each request in a message. */
[[nodiscard]] cay_status calls_begin_transfer(pending_message *, cay_port destination,
                                              request_sender sender);
void calls_end_transfer(const pending_message *, bool was_sent);

/* For a message that goes where holders are not tracked: call_get_holder no longer knows of any. */
void calls_mark_escaped(const pending_message *);

/* The port that holds the request, or zero if the call is over or that is not exactly one port. */
cay_port call_get_holder(cay_port reply);

/* For the owner of a mailbox: whether it holds the request of a call that is not over. */
bool port_holds_pending_call(port *);

/* For a locked port that is ending. Appends the calls that fail to `failed`. If `is_clean`, a call
 * that was forwarded does not fail yet: a release event, whose `port` is the forwarder's inbox, is
 * appended to `releases`, and the call loses this holder when that event is freed. */
void call_holders_end(port *, cay_status status, const char *detail, bool is_clean,
                      completion_list *failed, completion_list *releases);

bool call_is_release_event(const completion *);

/* For a call that has ended. */
void call_holders_free(reply_state *);

#endif
