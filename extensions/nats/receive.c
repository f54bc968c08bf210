/* Sessions start without a handshake and are never repaired: any inconsistency ends one.
 *
 * Each side gives its sessions increasing ids. A packet carries its sender's id, the receiver's id
 * if the sender knows it, and the offset of its bytes in the stream. So a receiver can detect a
 * gap, a packet for a session that it has ended, and a peer that has started a new one. The probe
 * at each tick also exposes a gap at the end of a stream. */
#include "extensions/nats/receive.h"

#include "base/arithmetic.h"
#include "extensions/nats/state.h"
#include "extensions/nats/teardown.h"

enum { ACKNOWLEDGE_BYTES = 256 << 10 };

static const char GAP_ERROR[] = "messages were lost between the two processes";
static const char RESTART_ERROR[] = "the peer has ended its session with this process";

static void dispatch_control_frame(cay_nats *nats, session *source, const frame *next) {
    outbound_channel *channel;
    switch (next->kind) {
    case FRAME_OPEN: inbound_open(nats, source, next); break;
    case FRAME_CREDIT:
        channel = outbound_find(nats, source, next->channel_id);
        if (channel && outbound_add_credit(nats, channel, next->credit) && channel->is_balanced)
            balancers_notify_writable(nats);
        break;
    case FRAME_CLOSED:
        if ((channel = outbound_find(nats, source, next->channel_id))) {
            wire_result result = wire_read_result(next);
            teardown_channel(nats, channel, &result);
        }
        break;
    case FRAME_CANCEL: reply_cancel(nats, source, next->call_id); break;
    case FRAME_DRAIN:
        source->is_peer_draining = true;
        inbound_send_all_credit(nats);
        break;
    default: session_fail(nats, source, "protocol error: a frame of an unknown kind");
    }
}

/* The stream. These run without the lock, and return nullptr or an error. */

static void dispatch_frame(cay_nats *nats, session *source, const frame *next) {
    if (next->kind == FRAME_SEND || next->kind == FRAME_CALL) {
        inbound_receive(nats, source, next);
    } else if (next->kind == FRAME_REPLY || next->kind == FRAME_FAILED) {
        call_complete(nats, source, next);
    } else {
        connection_lock(nats);
        dispatch_control_frame(nats, source, next);
        connection_unlock(nats);
    }
}

/* Leaves `input` at the start of the first incomplete frame. */
static const char *read_frames(cay_nats *nats, session *source, reader *input) {
    size_t max_size = nats->codec.max_bytes + MAX_RESULT_BYTES;
    while (reader_get_remaining(input)) {
        if (source->error) return source->error;
        if (source->discard_bytes) {
            size_t size = min_u64(source->discard_bytes, reader_get_remaining(input));
            source->discard_bytes -= size;
            input->cursor += size;
            continue;
        }
        reader rest = *input;
        frame next = {};
        frame_status status = wire_read_frame_header(&rest, &next);
        if (status == FRAME_MALFORMED) return "protocol error: a malformed frame";
        source->missing_bytes = 1;
        if (status == FRAME_INCOMPLETE) break;
        if (next.size > max_size) {
            source->discard_bytes = next.size;
        } else if (next.size > reader_get_remaining(&rest)) {
            source->missing_bytes = next.size - reader_get_remaining(&rest);
            break;
        } else {
            next.body = rest.cursor;
            rest.cursor += next.size;
        }
        *input = rest;
        dispatch_frame(nats, source, &next);
    }
    return nullptr;
}

/* The buffer grows only by the bytes that arrive, whatever size a frame declares. */
static const char *extend_partial_frame(session *source, reader *input, size_t size) {
    input->cursor += size;
    return vector_append(&source->partial_frame, input->cursor - size, size)
               ? nullptr
               : "cannot allocate memory for a frame";
}

/* Only a frame that spans packets is copied. */
static const char *read_stream(cay_nats *nats, session *source, reader input) {
    vector *partial = &source->partial_frame;
    while (partial->size && reader_get_remaining(&input)) {
        const char *error = extend_partial_frame(
            source, &input, min_u64(source->missing_bytes, reader_get_remaining(&input)));
        reader joined = {partial->data, partial->data + partial->size};
        if (error || (error = read_frames(nats, source, &joined))) return error;
        if (!reader_get_remaining(&joined)) partial->size = 0;
    }
    const char *error = read_frames(nats, source, &input);
    return error ? error : extend_partial_frame(source, &input, reader_get_remaining(&input));
}

/* Packets. */

static void handle_data(cay_nats *nats, session *source, const packet *incoming) {
    if (incoming->offset != source->received || incoming->acknowledged < source->acknowledged ||
        incoming->acknowledged > source->sent) {
        session_fail(nats, source, GAP_ERROR);
        return;
    }
    size_t size = reader_get_remaining(&incoming->payload);
    source->silent_ticks = 0;
    source->acknowledged = incoming->acknowledged;
    source->received += size;
    if (size) {
        nats->transmitter.has_received = true;
        connection_unlock(nats);
        const char *error = read_stream(nats, source, incoming->payload);
        connection_lock(nats);
        if (error) session_fail(nats, source, error);
    }
    source->is_packet_due |= incoming->kind == PACKET_PROBE || (size && source->is_peer_draining) ||
                             source->received - source->reported_received >= ACKNOWLEDGE_BYTES;
    session_update_ready(nats, source);
}

static void handle_reset(cay_nats *nats, session *source, const packet *incoming) {
    bool matches_peer_id = incoming->session_id && incoming->session_id == source->peer_id;
    if (incoming->peer_session_id != source->id && !matches_peer_id) return;
    char reason[DETAIL_BYTES];
    text_sanitize(reason, sizeof reason, incoming->payload.cursor,
                  reader_get_remaining(&incoming->payload));
    teardown_session(nats, source, reason, nullptr);
}

void receive_packet(cay_nats *nats, const packet *incoming) {
    session *source = hash_table_find(&nats->sessions.by_node, &incoming->source);
    if (incoming->kind == PACKET_RESET) {
        if (source) handle_reset(nats, source, incoming);
        return;
    }
    if (!incoming->session_id || (source && incoming->session_id < source->peer_id)) return;
    if (source && source->peer_id && incoming->session_id > source->peer_id) {
        teardown_session(nats, source, RESTART_ERROR, nullptr);
        source = nullptr;
    }
    bool is_for_ended_session =
        incoming->peer_session_id && (!source || incoming->peer_session_id != source->id);
    if (is_for_ended_session || (!source && incoming->offset)) {
        teardown_send_reset(nats, &incoming->source, 0, incoming->session_id,
                            is_for_ended_session ? RESTART_ERROR : GAP_ERROR);
        return;
    }
    if (!source && !(source = session_get(nats, &incoming->source))) return;
    source->peer_id = incoming->session_id;
    if (!source->error) handle_data(nats, source, incoming);
    teardown_failed_sessions(nats);
}

void receive_tick(cay_nats *nats) {
    FOR_EACH_ENTRY (session, peer, &nats->sessions.all, in_all) {
        if (++peer->silent_ticks >= TICKS_PER_TIMEOUT) {
            teardown_session(nats, peer, "the peer sent nothing within `timeout`",
                             "this process sent nothing within the peer's `timeout`");
            continue;
        }
        if (!peer->partial_frame.size) vector_free(&peer->partial_frame);
        peer->is_probe_due = true;
        session_update_ready(nats, peer);
    }
}
