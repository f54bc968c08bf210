/* Calls from clients that have no session: a NATS request that holds a value, and a NATS reply that
 * holds a result. Gateway only. */
#ifndef NATS_PLAIN_CALL_H
#define NATS_PLAIN_CALL_H

#include "extensions/nats/client/parser.h"
#include <cay/nats.h>

typedef struct plain_call_state {
    size_t pending_count;
} plain_call_state;

/* Without the lock. */
void plain_call_start(cay_nats *nats, cay_port port, const operation *request);

#endif
