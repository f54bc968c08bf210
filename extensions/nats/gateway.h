/* The isolate that serves a connection, on the connection's own thread. */
#ifndef NATS_GATEWAY_H
#define NATS_GATEWAY_H

#include <cay/nats.h>

/* Neither needs the lock. */

/* Starts the thread, and waits until it has connected. After an error the thread has ended. */
[[nodiscard]] cay_status gateway_start(cay_nats *nats);

/* Closes the connection within `timeout`, and joins the thread. Returns the final status. */
cay_status gateway_stop(cay_nats *nats, uint64_t timeout);

#endif
