/* A mock peer on nats.c, which can lose packets and violate the protocol. */
#include "extensions/nats/wire.h"
#include "tests/nats/harness.h"

#include <nats/nats.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

typedef struct mock {
    test_server server;
    cay_nats *nats;
    cay_port local_port; /* exported as "own" */
    natsConnection *connection;
    natsSubscription *inbox;
    natsMsg *latest;
    port_address exported;
    packet next; /* the header of the next packet it sends */
} mock;

static void publish(mock *self, const char *subject, packet header, const void *rest, size_t size) {
    vector out = {0};
    uint8_t encoded[MAX_PACKET_HEADER_BYTES];
    vector_append(&out, encoded, wire_store_packet_header(encoded, &header));
    vector_append(&out, rest, size);
    CHECK(!natsConnection_Publish(self->connection, subject, out.data, (int)out.size));
    vector_free(&out);
}

static bool parse_packet(natsMsg *message, packet *parsed) {
    cay_span payload = {natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message)};
    return wire_read_packet(payload, parsed);
}

static bool read_packet(mock *self, packet *actual) {
    natsMsg_Destroy(self->latest);
    self->latest = NULL;
    return CHECK(!natsSubscription_NextMsg(&self->latest, self->inbox, TIMEOUT / CAY_MS(1))) &&
           CHECK(parse_packet(self->latest, actual));
}

static packet wait_for_packet(mock *self, packet_kind kind) {
    packet actual = {0};
    while (read_packet(self, &actual) && actual.kind != kind) continue;
    return actual;
}

static void wait_for_text(mock *self, packet_kind kind, const char *text) {
    packet actual;
    do actual = wait_for_packet(self, kind);
    while (self->latest && !memmem(actual.payload.cursor, reader_get_remaining(&actual.payload),
                                   text, strlen(text)));
}

static void send_bytes(mock *self, const void *bytes, size_t size) {
    char subject[NODE_SUBJECT_BYTES];
    wire_format_node_subject(subject, &self->exported.node);
    publish(self, subject, self->next, bytes, size);
    self->next.offset += size;
}

static void send_frame(mock *self, frame header, const void *body, size_t size) {
    vector out = {0};
    if (!header.size) header.size = size;
    uint8_t encoded[MAX_FRAME_HEADER_BYTES];
    vector_append(&out, encoded, (size_t)(wire_store_frame_header(encoded, &header) - encoded));
    vector_append(&out, body, size);
    send_bytes(self, out.data, out.size);
    vector_free(&out);
}

static void send_number(mock *self, uint8_t small) {
    send_frame(self, (frame){.kind = FRAME_SEND, .channel_id = 1}, &small, 1);
}

/* Starts a new session, with channel 1 to the port that has this token. */
static void begin_session(mock *self, token port) {
    self->next = (packet){.source = self->next.source, .session_id = self->next.session_id + 1};
    vector body = {0};
    item_put_string(&body, ITEM_BYTES, &port, sizeof port);
    send_frame(self, (frame){.kind = FRAME_OPEN, .channel_id = 1}, body.data, body.size);
    vector_free(&body);
}

static mock mock_open(size_t bound) {
    mock self = {.server = server_create(" "), .next.source = {{1, 2, 3}}};
    self.nats = connect_to(&self.server);
    self.local_port = open_port(NULL, NULL, bound);
    OK(cay_nats_export(self.nats, "own", self.local_port, NULL));

    char subject[NODE_SUBJECT_BYTES];
    wire_format_node_subject(subject, &self.next.source);
    CHECK(!natsConnection_ConnectTo(&self.connection, self.server.url));
    CHECK(!natsConnection_SubscribeSync(&self.inbox, self.connection, subject));
    publish(&self, "cay.1.name.own.find", (packet){.kind = PACKET_FIND, .source = self.next.source},
            NULL, 0);
    packet reply = wait_for_packet(&self, PACKET_FOUND);
    if (CHECK(reader_get_remaining(&reply.payload) == sizeof self.exported) && reply.payload.cursor)
        memcpy(&self.exported, reply.payload.cursor, sizeof self.exported);
    begin_session(&self, self.exported.port);
    return self;
}

static void mock_close(mock *self) {
    natsMsg_Destroy(self->latest);
    natsSubscription_Destroy(self->inbox);
    natsConnection_Destroy(self->connection);
    cay_nats_close(self->nats, 0);
    server_destroy(&self->server);
}

/* Gives the connection one of the mock's ports. */
static cay_port send_mock_port(mock *self) {
    vector body = {0};
    item_put_head(&body, ITEM_TAG, TAG_TYPED);
    item_put_head(&body, ITEM_ARRAY, 2);
    item_put_text(&body, "command");
    item_put_head(&body, ITEM_MAP, 1);
    item_put_text(&body, "port");
    item_put_string(&body, ITEM_BYTES, &(port_address){.node = self->next.source},
                    sizeof(port_address));
    send_frame(self, (frame){.kind = FRAME_SEND, .channel_id = 1}, body.data, body.size);
    vector_free(&body);
    return ((command *)receive_message(self->local_port))->port;
}

static void check_no_other_message(mock *self) {
    begin_session(self, self->exported.port);
    send_number(self, 23);
    CHECK(receive_int(self->local_port) == 23);
}

SCENARIO(a_gap_ends_the_session_and_is_reported, "cw") {
    mock peer = mock_open(0);
    cay_port remote_port = send_mock_port(&peer);
    start_pending_call(remote_port, CAY_DISCONNECTED, 'c');
    start_watch(remote_port, CAY_DISCONNECTED, 'w');
    send_number(&peer, 1);
    peer.next.offset += 6;
    send_number(&peer, 3);
    send_number(&peer, 4);
    wait_for_text(&peer, PACKET_RESET, "messages were lost");
    CHECK(receive_int(peer.local_port) == 1);
    check_no_other_message(&peer);
    mock_close(&peer);
}

SCENARIO(a_probe_exposes_a_lost_tail, "w") {
    mock peer = mock_open(0);
    start_watch(send_mock_port(&peer), CAY_DISCONNECTED, 'w');
    peer.next.offset += 6;
    peer.next.kind = PACKET_PROBE;
    send_bytes(&peer, NULL, 0);
    wait_for_text(&peer, PACKET_RESET, "messages were lost");
    mock_close(&peer);
}

SCENARIO(a_repeat_or_an_earlier_session_is_not_delivered, "w") {
    mock peer = mock_open(0);
    start_watch(send_mock_port(&peer), CAY_DISCONNECTED, 'w');
    packet earlier = peer.next;
    begin_session(&peer, peer.exported.port);
    packet current = peer.next;
    peer.next = earlier;
    send_number(&peer, 1);
    for (int i = 0; i < 2; i++) {
        peer.next = current;
        send_number(&peer, 2);
    }
    CHECK(receive_int(peer.local_port) == 2);
    check_no_other_message(&peer);
    mock_close(&peer);
}

SCENARIO(only_the_exact_token_reaches_a_port, "") {
    mock peer = mock_open(0);
    token flipped = peer.exported.port, by_id = {{0}};
    flipped.bytes[15] ^= 1;
    memcpy(&by_id, &peer.local_port, sizeof peer.local_port);
    for (int i = 0; i < 2; i++) {
        begin_session(&peer, i ? flipped : by_id);
        send_number(&peer, 1);
        wait_for_text(&peer, PACKET_DATA, "CAY_CLOSED");
    }
    check_no_other_message(&peer);
    mock_close(&peer);
}

/* The example that ends docs/wire.md. The mock has already sent its OPEN. */
SCENARIO(a_call_is_the_documented_bytes, "") {
    mock peer = mock_open(0);
    static const uint8_t call[] = {0x86, 0, 0x50, 1, 2, 3, [19] = 1, 0, 22, 0, 0x84, 2, 1, 1, 1, 7};
    uint8_t reply[] = {0x86, 0, 0x50, [19] = 1, 1, 0, 0x18, 28, 0x84, 5, 0, 1, 2, 0x18, 49};
    memcpy(reply + 3, &peer.exported.node, sizeof(token));
    char subject[NODE_SUBJECT_BYTES];
    wire_format_node_subject(subject, &peer.exported.node);
    CHECK(!natsConnection_Publish(peer.connection, subject, call, sizeof call));
    const cay_request *request = receive_message(peer.local_port);
    CHECK(request->body == cay_from_int(7));
    send_int(request->reply, 49);
    wait_for_packet(&peer, PACKET_DATA);
    CHECK(natsMsg_GetDataLength(peer.latest) == sizeof reply &&
          !memcmp(natsMsg_GetData(peer.latest), reply, sizeof reply));
    CHECK(!strcmp(natsMsg_GetSubject(peer.latest), "cay.1.node.01020300000000000000000000000000"));
    mock_close(&peer);
}

SCENARIO(frames_may_be_split_anywhere, "") {
    mock peer = mock_open(0);
    static const uint8_t two_frames[] = {0x84, 1, 1, 0x19, 0, 0, 2, 0x18, 99, 0x84, 1, 1, 0, 1, 7};
    for (size_t chunk_size = 1; chunk_size <= sizeof two_frames; chunk_size++) {
        for (size_t offset = 0, remaining; (remaining = sizeof two_frames - offset);
             offset += remaining < chunk_size ? remaining : chunk_size)
            send_bytes(&peer, two_frames + offset, remaining < chunk_size ? remaining : chunk_size);
        CHECK(receive_int(peer.local_port) == 99);
        CHECK(receive_int(peer.local_port) == 7);
    }
    mock_close(&peer);
}

SCENARIO(a_protocol_error_ends_the_session, "") {
    mock peer = mock_open(1);
    send_bytes(&peer, "\xff", 1);
    wait_for_text(&peer, PACKET_RESET, "malformed frame");
    begin_session(&peer, peer.exported.port);
    send_frame(&peer, (frame){.kind = 99}, NULL, 0);
    wait_for_text(&peer, PACKET_RESET, "unknown kind");
    begin_session(&peer, peer.exported.port);
    send_frame(&peer, (frame){.kind = FRAME_OPEN, .channel_id = 1}, NULL, 0);
    wait_for_text(&peer, PACKET_RESET, "duplicate channel id");
    begin_session(&peer, peer.exported.port);
    send_frame(&peer, (frame){.kind = FRAME_SEND, .channel_id = 1, .size = UINT64_MAX}, NULL, 0);
    wait_for_text(&peer, PACKET_RESET, "credit");

    begin_session(&peer, peer.exported.port);
    vector large = {0};
    item_put_string(&large, ITEM_BYTES, cay_data(cay_bytes_new(500000)), 500000);
    for (int i = 0; i < 12; i++)
        send_frame(&peer, (frame){.kind = FRAME_SEND, .channel_id = 1}, large.data, large.size);
    vector_free(&large);
    wait_for_text(&peer, PACKET_RESET, "exceeds the channel's credit");
    mock_close(&peer);
}

static void *close_connection(void *nats) {
    OK(cay_nats_close(nats, TIMEOUT));
    return NULL;
}

/* Each acknowledgement comes with a new message, whose credit calls for another. */
SCENARIO(close_does_not_wait_for_a_busy_peer_to_pause, "") {
    mock peer = mock_open(CAY_UNBOUNDED);
    send_mock_port(&peer);
    pthread_t closer;
    CHECK(!pthread_create(&closer, NULL, close_connection, peer.nats));
    packet actual;
    for (int round = 0; read_packet(&peer, &actual) && actual.kind != PACKET_RESET; round++) {
        if (!CHECK(round < 5000)) break;
        static const uint8_t drain[] = {0x84, FRAME_DRAIN, 0, 0, 0};
        if (!peer.next.acknowledged &&
            !memmem(actual.payload.cursor, reader_get_remaining(&actual.payload), drain,
                    sizeof drain))
            continue;
        peer.next.acknowledged = actual.offset + reader_get_remaining(&actual.payload);
        send_number(&peer, 1);
    }
    CHECK(!pthread_join(closer, NULL));
    peer.nats = NULL;
    mock_close(&peer);
}

static void check_found_is_open(cay_status status, void *result, void *context) {
    mock *peer = context;
    if (OK(status)) CHECK(cay_port_equal(((cay_nats_found *)result)->port, peer->local_port));
    log_event('f');
    mock_close(peer);
}

/* The mock offers a shared name and is gone before the lookup has filled its slots. */
SCENARIO(a_lookup_outlasts_a_member_that_leaves_at_once, "f") {
    static mock peer;
    peer = mock_open(0);
    natsSubscription *requests;
    natsMsg *request = NULL;
    packet find = {0};
    CHECK(!natsConnection_SubscribeSync(&requests, peer.connection, "cay.1.name.pool.find"));
    OK(cay_nats_find(peer.nats, "pool", TIMEOUT, check_found_is_open, &peer, NULL));
    CHECK(!natsSubscription_NextMsg(&request, requests, TIMEOUT / CAY_MS(1)) &&
          parse_packet(request, &find));
    natsMsg_Destroy(request);
    natsSubscription_Destroy(requests);

    char subject[NODE_SUBJECT_BYTES];
    wire_format_node_subject(subject, &peer.exported.node);
    packet actual = {.kind = PACKET_FOUND, .request_id = find.request_id, .is_shared = true};
    publish(&peer, subject, actual, &(port_address){.node = peer.next.source},
            sizeof(port_address));
    peer.next.kind = PACKET_RESET;
    send_bytes(&peer, NULL, 0);
    CHECK(!natsConnection_Flush(peer.connection));
    WAIT_UNTIL(!cay_nats_stats_of(peer.nats).peers);
    OK(cay_nats_export(peer.nats, "pool", peer.local_port, NULL));
}

static void check_plain_call(mock *self, const char *subject, const char *body,
                             const char *expected) {
    natsMsg *reply = NULL;
    CHECK(!natsConnection_RequestString(&reply, self->connection, subject, body,
                                        TIMEOUT / CAY_MS(1)));
    CHECK(memmem(natsMsg_GetData(reply), (size_t)natsMsg_GetDataLength(reply), expected,
                 strlen(expected)));
    natsMsg_Destroy(reply);
}

static void reply_with_bytes(void *unused) {
    void *message;
    while (!cay_receive(cay_self(), CAY_FOREVER, &message)) {
        const cay_request *request = message;
        if (!cay_is_int(request->body)) return;
        OK(cay_send(request->reply, cay_bytes_new((size_t)1 << cay_to_int(request->body))));
    }
}

SCENARIO(a_plain_call_always_gets_a_result, "") {
    static const char subject[] = "cay.1.name.two%20words.call";
    mock peer = mock_open(0);
    OK(cay_nats_export(peer.nats, "two words", spawn_isolate(reply_with_bytes, NULL), NULL));
    lookup_port(peer.nats, "two words");
    check_plain_call(&peer, subject, "\2",
                     "\x82"
                     "fCAY_OK"
                     "D");
    check_plain_call(&peer, subject, "\x15", "above the server's max_payload");
    check_plain_call(&peer, subject, "{}", "CAY_UNSENDABLE");
    check_plain_call(&peer, subject, "", "CAY_UNSENDABLE");
    check_plain_call(&peer, subject, "\xf6", "CAY_CLOSED");
    mock_close(&peer);
}

static void resume_server_later(void *id) {
    usleep(200000);
    kill((pid_t)cay_to_int(id), SIGCONT);
}

SCENARIO(close_delivers_plain_replies_behind_a_full_socket, "") {
    enum { REQUEST_COUNT = 40, BYTES = 500000 };
    mock peer = mock_open(0);
    natsSubscription *replies;
    CHECK(!natsConnection_SubscribeSync(&replies, peer.connection, "answers"));
    cay_port reply_ports[REQUEST_COUNT];
    for (int i = 0; i < REQUEST_COUNT; i++)
        CHECK(!natsConnection_PublishRequest(peer.connection, "cay.1.name.own.call", "answers",
                                             "\1", 1));
    for (int i = 0; i < REQUEST_COUNT; i++)
        reply_ports[i] = ((cay_request *)receive_message(peer.local_port))->reply;
    process_suspend(&peer.server.process);
    for (int i = 0; i < REQUEST_COUNT; i++) OK(cay_send(reply_ports[i], cay_bytes_new(BYTES)));
    spawn_isolate(resume_server_later, cay_from_int(peer.server.process.id));
    OK(cay_nats_close(peer.nats, TIMEOUT));
    peer.nats = NULL;

    natsMsg *reply;
    for (int i = 0; i < REQUEST_COUNT &&
                    CHECK(!natsSubscription_NextMsg(&reply, replies, TIMEOUT / CAY_MS(1)));
         i++) {
        CHECK(natsMsg_GetDataLength(reply) > BYTES);
        natsMsg_Destroy(reply);
    }
    natsSubscription_Destroy(replies);
    mock_close(&peer);
}

/* nats.c does not free a partly read message when its connection ends. */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void) { return "leak:natsBuf_Create"; }

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gap_ends_the_session_and_is_reported),
        cmocka_unit_test(a_probe_exposes_a_lost_tail),
        cmocka_unit_test(a_repeat_or_an_earlier_session_is_not_delivered),
        cmocka_unit_test(only_the_exact_token_reaches_a_port),
        cmocka_unit_test(a_call_is_the_documented_bytes),
        cmocka_unit_test(frames_may_be_split_anywhere),
        cmocka_unit_test(a_protocol_error_ends_the_session),
        cmocka_unit_test(close_does_not_wait_for_a_busy_peer_to_pause),
        cmocka_unit_test(a_lookup_outlasts_a_member_that_leaves_at_once),
        cmocka_unit_test(a_plain_call_always_gets_a_result),
        cmocka_unit_test(close_delivers_plain_replies_behind_a_full_socket),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
