/* Reports the end of a channel or a session to each module that refers to it. */
#include "extensions/nats/teardown.h"

#include "extensions/nats/state.h"

void teardown_channel(cay_nats *nats, outbound_channel *channel, const wire_result *result) {
    if (outbound_has_undelivered(channel)) {
        /* Locally those sends would have failed, so this must not look like a normal end. */
        nats->final_result =
            result->status
                ? *result
                : wire_make_result(CAY_CLOSED, "the isolate ended before all messages arrived");
        result = &nats->final_result;
    }
    balancers_remove_member(nats, channel, result);
    outbound_close(nats, channel, result);
}

void teardown_send_reset(cay_nats *nats, const token *node, uint64_t session_id,
                         uint64_t peer_session_id, const char *reason) {
    char subject[NODE_SUBJECT_BYTES];
    wire_format_node_subject(subject, node);
    packet header = {
        .kind = PACKET_RESET, .session_id = session_id, .peer_session_id = peer_session_id};
    transmit_packet(nats, subject, header, reason, strlen(reason));
}

void teardown_session(cay_nats *nats, session *ending, const char *reason,
                      const char *peer_reason) {
    session_fail(nats, ending, "the session has ended"); /* so that nothing more is queued */
    wire_result result = wire_make_result(CAY_DISCONNECTED, reason);
    FOR_EACH_ENTRY (outbound_channel, channel, &ending->outbound_channels, in_session)
        teardown_channel(nats, channel, &result);
    inbound_free_channels(nats, ending);
    replies_close(nats, ending);
    if (peer_reason)
        teardown_send_reset(nats, &ending->node, ending->id, ending->peer_id, peer_reason);
    session_free(nats, ending);
}

void teardown_all_sessions(cay_nats *nats, const char *reason, const char *peer_reason) {
    FOR_EACH_ENTRY (session, ending, &nats->sessions.all, in_all)
        teardown_session(nats, ending, reason, peer_reason);
}

void teardown_failed_sessions(cay_nats *nats) {
    FOR_EACH_ENTRY (session, ending, &nats->sessions.failed, in_failed)
        teardown_session(nats, ending, ending->error, ending->error);
}
