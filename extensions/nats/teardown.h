/* Ends channels and sessions, with all that depends on them. Gateway only. */
#ifndef NATS_TEARDOWN_H
#define NATS_TEARDOWN_H

#include "extensions/nats/outbound.h"

void teardown_channel(cay_nats *nats, outbound_channel *channel, const wire_result *result);

/* Local users get CAY_DISCONNECTED with `reason`. The peer gets a RESET with `peer_reason`, unless
 * that is nullptr. */
void teardown_session(cay_nats *nats, session *ending, const char *reason, const char *peer_reason);
void teardown_all_sessions(cay_nats *nats, const char *reason, const char *peer_reason);
void teardown_failed_sessions(cay_nats *nats);

void teardown_send_reset(cay_nats *nats, const token *node, uint64_t session_id,
                         uint64_t peer_session_id, const char *reason);

#endif
