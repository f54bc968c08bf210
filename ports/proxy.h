/* The sending side of proxy ports. Any thread. */
#ifndef PORTS_PROXY_H
#define PORTS_PROXY_H

#include "ports/port.h"

/* Of the send hooks that are running on this thread. What they send is part of their transport. */
extern thread_local unsigned proxy_hook_depth;

/* These run the proxy's hooks. */
[[nodiscard]] cay_status proxy_send(cay_port name, const void *message);
cay_status proxy_fail(cay_port name, cay_status status, const char *detail);
uint64_t proxy_get_deadline(cay_port name);

/* Requires the port's lock. */
bool proxy_is_full(const port *);

#endif
