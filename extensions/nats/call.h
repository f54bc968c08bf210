/* This side's calls, from the send until the reply, the channel's end or a cancellation. */
#ifndef NATS_CALL_H
#define NATS_CALL_H

#include "extensions/nats/session.h"

typedef struct call_table {
    hash_table by_id;
    /* Nearly all calls end within a tick, so only the rest are observed for cancellation. */
    list_node unobserved;
} call_table;

void calls_init(cay_nats *nats);

/* Adds a call to `channel_calls`, and returns its id; or zero if memory is exhausted. */
uint64_t call_start(cay_nats *nats, session *callee, list_node *channel_calls, cay_port reply_port);

/* For the gateway, without the lock: handles a REPLY or FAILED frame. */
void call_complete(cay_nats *nats, const session *source, const frame *response);

/* Fails and cancels all of a channel's calls. */
void calls_fail(cay_nats *nats, list_node *channel_calls, const wire_result *result);

/* For the gateway. */
void calls_tick(cay_nats *nats);

#endif
