/* Completions that wait for an event on a port, and the end of a port. Any thread. */
#ifndef PORTS_WAITERS_H
#define PORTS_WAITERS_H

#include "ports/port.h"

typedef enum port_event {
    PORT_WRITABLE, /* the completion is a write_waiter */
    PORT_PING,
    PORT_WATCH,
    PORT_OBSERVE /* as PORT_WATCH, but it takes no result and does not count as watching */
} port_event;

/* Takes over the completion, and posts it when `event` occurs or the port closes, possibly at once.
 */
void port_await(cay_port name, port_event event, completion *);

/* For the completion's recipient. Frees it and returns true, unless it is already being posted. */
bool port_remove_waiter(completion *);

/* Unlocks the port, and posts its waiters for `event`. */
void port_notify_waiters(port *, port_event event, cay_status status);

/* The locked port's first waiter for PORT_WATCH, or nullptr. */
completion *port_find_watcher(const port *);

/* The waiters of a port that is ending. */
typedef struct port_waiters {
    completion_list watchers, others;
    completion_list failed_calls, call_releases; /* see call_holders_end */
    cay_status other_status;
} port_waiters;

/* For a locked mailbox or proxy that ends with `result`. Its calls, and the waiters that are not
 * watchers, get `other_status`. The port's union is free for other use afterwards. */
port_waiters port_detach_waiters(port *, const task_result *result, cay_status other_status);

/* Without the lock. Consumes `result`, whose value goes to the first watcher. */
void port_post_waiters(port_waiters *, task_result *result);

/* Frees the locked port, and posts its waiters as port_post_waiters does. */
void port_finish(port *, task_result *result, cay_status other_status);

/* Ends a port with CAY_CLOSED for all waiters, if it still exists. A mailbox must be drained. */
void port_close(cay_port name, const char *detail);

/* Posts a completion that has no recipient yet to the owner of a mailbox, or frees it if that is
 * closed. */
void port_forward(cay_port name, completion *);

#endif
