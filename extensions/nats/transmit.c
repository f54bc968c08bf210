/* A session's stream is cut into packets wherever the size limit falls, so small messages share a
 * packet and large ones are split.
 *
 * An isolated message is written by its sender, which saves waking the gateway. One that closely
 * follows another is left to the gateway, and is batched with whatever is queued meanwhile. */
#include "extensions/nats/transmit.h"

#include "base/arithmetic.h"
#include "extensions/nats/state.h"

/* A connection that has not written for this long, or has received since, is not streaming. */
static constexpr uint64_t STREAMING_INTERVAL = CAY_US(100);

enum {
    /* With its NATS header, it fits the server's 64 KiB buffers. Larger packets are slower. */
    MAX_PACKET_BYTES = 60 << 10,
    BATCH_BYTES = 2 * MAX_PACKET_BYTES, /* per system call */
    MAX_BACKLOG_BYTES = 32 << 20
};

void transmit_packet(cay_nats *nats, const char *subject, packet header, const void *payload,
                     size_t size) {
    if (nats->client.output.size > MAX_BACKLOG_BYTES) return;
    uint8_t encoded[MAX_PACKET_HEADER_BYTES];
    header.source = nats->node;
    size_t header_size = wire_store_packet_header(encoded, &header);
    uint8_t *destination = client_reserve_publish(&nats->client, subject, header_size + size);
    if (!destination) return;
    memcpy(destination, encoded, header_size);
    if (size) memcpy(destination + header_size, payload, size);
}

void transmit_find(cay_nats *nats, const char *name, uint64_t request_id) {
    char subject[NAME_SUBJECT_BYTES];
    wire_format_name_subject(subject, name, "find");
    transmit_packet(nats, subject, (packet){.kind = PACKET_FIND, .request_id = request_id}, nullptr,
                    0);
}

/* If the output has no memory, the bytes are dropped and so is the connection. */
static void queue_data_packet(cay_nats *nats, session *source) {
    uint8_t header[MAX_PACKET_HEADER_BYTES];
    size_t header_size = wire_store_packet_header(
        header, &(packet){.kind = source->is_probe_due ? PACKET_PROBE : PACKET_DATA,
                          .source = nats->node,
                          .session_id = source->id,
                          .peer_session_id = source->peer_id,
                          .offset = source->sent,
                          .acknowledged = source->received});
    size_t capacity = min_u64(MAX_PACKET_BYTES, nats->client.max_payload) - header_size;
    size_t size = min_u64(capacity, session_get_sendable(source));
    uint8_t *destination =
        client_reserve_publish(&nats->client, source->subject, header_size + size);
    if (destination) destination = mempcpy(destination, header, header_size);
    session_take_bytes(nats, source, destination, size);
    source->reported_received = source->received;
    source->is_packet_due = source->is_probe_due = false;
    nats->transmitter.byte_count += header_size + size;
}

/* Takes one packet from each ready session in rotation, until the output has `max_size` bytes. */
static void fill_output(cay_nats *nats, size_t max_size) {
    while (!list_is_empty(&nats->sessions.ready) && nats->client.output.size < max_size) {
        session *source = LIST_ITEM(list_pop_first(&nats->sessions.ready), session, in_ready);
        queue_data_packet(nats, source);
        session_update_ready(nats, source);
    }
}

void transmit_queue_all(cay_nats *nats) {
    if (nats->client.is_connected) fill_output(nats, SIZE_MAX);
}

static bool has_output(const cay_nats *nats) {
    return nats->client.is_connected && !nats->client.is_finishing &&
           (!list_is_empty(&nats->sessions.ready) || client_has_output(&nats->client));
}

/* Returns whether a whole batch was ready and the socket took it, so that more is worth trying. */
static bool write_batch(cay_nats *nats, bool is_gateway) {
    if (!has_output(nats) || !client_can_write(&nats->client, is_gateway)) return false;
    fill_output(nats, BATCH_BYTES);
    bool has_more = !list_is_empty(&nats->sessions.ready);
    nats->transmitter.has_received = false;
    nats->transmitter.last_write_time = cay_now();
    return client_write(&nats->client, is_gateway) && has_more;
}

/* A thread that is writing checks for more afterwards, and so does a drained stream. */
static bool needs_gateway(const cay_nats *nats) {
    return has_output(nats) && client_can_write(&nats->client, true);
}

/* Fails only if the gateway has exited, or memory is exhausted and its next tick must do. */
static void wake_gateway(cay_nats *nats) {
    if (cay_post_int(nats->control, SIGNAL_WAKE, 0)) return;
}

void transmit_and_unlock(cay_nats *nats) {
    transmitter *self = &nats->transmitter;
    if (self->is_wake_pending) {
        connection_unlock(nats);
        return;
    }
    if (needs_gateway(nats) &&
        (self->has_received || cay_now() - self->last_write_time > STREAMING_INTERVAL))
        write_batch(nats, false);
    bool must_wake = !self->is_wake_pending && (needs_gateway(nats) || nats->is_closing ||
                                                !list_is_empty(&nats->sessions.failed));
    self->is_wake_pending |= must_wake;
    connection_unlock(nats);
    if (must_wake) wake_gateway(nats);
}

void transmit_as_gateway(cay_nats *nats) {
    /* The windows bound this loop, because acknowledgements are read only after it. */
    while (write_batch(nats, true)) continue;
    /* What arrived during the last write waits for one pass of the loop, so input is not starved.
     */
    nats->transmitter.is_wake_pending =
        needs_gateway(nats) || !list_is_empty(&nats->sessions.failed);
    if (nats->transmitter.is_wake_pending) wake_gateway(nats);
}
