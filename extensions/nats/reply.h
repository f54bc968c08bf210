/* The reply ports of peers' calls. Like a local one, each takes one message and is never full. */
#ifndef NATS_REPLY_H
#define NATS_REPLY_H

#include "extensions/nats/proxy.h"
#include "extensions/nats/session.h"

typedef struct reply_table {
    hash_table by_call, by_port;
} reply_table;

void replies_init(cay_nats *nats);

/* Returns the zero port if the session has failed. */
cay_port reply_open(cay_nats *nats, session *caller, uint64_t call_id);
void reply_cancel(cay_nats *nats, session *caller, uint64_t call_id);
void replies_close(cay_nats *nats, session *caller);

/* Fails the call, local or remote, that `reply_port` belongs to. */
void reply_fail(cay_nats *nats, cay_port reply_port, const wire_result *result);

/* Without the lock. As proxy_send, but a cay_request that has a reply port is sent as a call. That
 * includes one which a service forwards, so that its caller learns of a loss. */
cay_status proxy_send_or_call(proxy *self, const void *message, proxy_enqueue *enqueue);

#endif
