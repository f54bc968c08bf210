/* Requests to an isolate that bypass its queues. Any thread. */
#ifndef PORTS_CONTROL_H
#define PORTS_CONTROL_H

#include <cay/port.h>

/* cay_stop with a deadline in place of a grace period. */
cay_status port_stop_by(cay_port inbox, uint64_t deadline);

/* Has the inbox's owner, if it is alive, notify the waiters for PORT_PING. */
void port_ping(cay_port inbox);

#endif
