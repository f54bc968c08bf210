/* The message workloads of docs/workloads.md in C: threads joined by ZeroMQ inproc sockets. Records
 * are packed by hand and unpacked into malloc'd memory. Build with -fno-builtin-malloc, or the
 * compiler may remove the allocation of short-lived records. */

#include "workload.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zmq.h>

#define ENDPOINT "inproc://bench"

typedef struct {
    uint32_t length;
    char chars[];
} String;

typedef struct {
    int32_t seq;
    String *text;
} Ping;

typedef struct {
    int32_t seq;
    double value;
    String *text;
} Sample;

typedef struct {
    int32_t id;
    uint32_t tag_count;
    double score;
    String *name;
    String **tags;
} Record;

typedef struct {
    uint32_t count;
    Record **records;
} Graph;

static _Noreturn void fail(const char *call) { die("%s: %s", call, zmq_strerror(errno)); }

static void *alloc(size_t size) { return check_allocation(malloc(size)); }

static String *make_text(int i) {
    String *string = alloc(sizeof *string + TEXT_LENGTH + 1);
    string->length = snprintf(string->chars, TEXT_LENGTH + 1, "%0*d", TEXT_LENGTH, i);
    return string;
}

/* Packing. A message is written or read once, front to back. */

typedef struct {
    zmq_msg_t frame;
    char *cursor;
} Message;

static void message_create(Message *message, size_t size) {
    if (zmq_msg_init_size(&message->frame, size)) fail("zmq_msg_init_size");
    message->cursor = zmq_msg_data(&message->frame);
}

static void message_send(Message *message, void *socket) {
    if (zmq_msg_send(&message->frame, socket, 0) < 0) fail("zmq_msg_send");
}

static void message_receive(Message *message, void *socket) {
    zmq_msg_init(&message->frame);
    if (zmq_msg_recv(&message->frame, socket, 0) < 0) fail("zmq_msg_recv");
    message->cursor = zmq_msg_data(&message->frame);
}

static void put(Message *message, const void *from, size_t size) {
    memcpy(message->cursor, from, size);
    message->cursor += size;
}

static void get(Message *message, void *to, size_t size) {
    memcpy(to, message->cursor, size);
    message->cursor += size;
}

#define PUT(message, field) put(message, &(field), sizeof(field))
#define GET(message, field) get(message, &(field), sizeof(field))

static size_t string_size(const String *string) { return sizeof *string + string->length; }

static void put_string(Message *message, const String *string) {
    put(message, string, string_size(string));
}

static String *get_string(Message *message) {
    uint32_t length;
    GET(message, length);
    String *string = alloc(sizeof *string + length);
    string->length = length;
    get(message, string->chars, length);
    return string;
}

static void send_int(void *socket, int64_t value) {
    if (zmq_send(socket, &value, sizeof value, 0) < 0) fail("zmq_send");
}

static int64_t receive_int(void *socket) {
    int64_t value;
    if (zmq_recv(socket, &value, sizeof value, 0) < 0) fail("zmq_recv");
    return value;
}

/* pingpong */

static void send_new_ping(void *socket, int32_t seq, String *string) {
    Ping *ping = alloc(sizeof *ping);
    *ping = (Ping){seq, string};
    Message message;
    message_create(&message, sizeof ping->seq + string_size(ping->text));
    PUT(&message, ping->seq);
    put_string(&message, ping->text);
    message_send(&message, socket);
    free(ping);
}

static Ping *receive_ping(void *socket) {
    Message message;
    message_receive(&message, socket);
    Ping *ping = alloc(sizeof *ping);
    GET(&message, ping->seq);
    ping->text = get_string(&message);
    zmq_msg_close(&message.frame);
    return ping;
}

static void pingpong_peer(void *socket, int n) {
    for (int i = 0; i < n; i++) {
        Ping *ping = receive_ping(socket);
        send_new_ping(socket, ping->seq + 1, ping->text);
        free(ping->text);
        free(ping);
    }
}

static void pingpong_main(void *socket, int n) {
    String *payload = make_text(7);
    int64_t check = 0;
    workload_start();
    for (int i = 0; i < n; i++) {
        send_new_ping(socket, i, payload);
        Ping *answer = receive_ping(socket);
        check += answer->seq + answer->text->length;
        free(answer->text);
        free(answer);
    }
    workload_finish(check);
    free(payload);
}

/* stream. Each acknowledgement holds the sum so far. */

static void send_new_sample(void *socket, int32_t seq, double value, String *string) {
    Sample *sample = alloc(sizeof *sample);
    *sample = (Sample){seq, value, string};
    Message message;
    message_create(&message, sizeof sample->seq + sizeof sample->value + string_size(sample->text));
    PUT(&message, sample->seq);
    PUT(&message, sample->value);
    put_string(&message, sample->text);
    message_send(&message, socket);
    free(sample);
}

static Sample *receive_sample(void *socket) {
    Message message;
    message_receive(&message, socket);
    Sample *sample = alloc(sizeof *sample);
    GET(&message, sample->seq);
    GET(&message, sample->value);
    sample->text = get_string(&message);
    zmq_msg_close(&message.frame);
    return sample;
}

static void stream_peer(void *socket, int n) {
    int64_t sum = 0;
    for (int received = 1; received <= n; received++) {
        Sample *sample = receive_sample(socket);
        sum += sample->seq + sample->text->length;
        free(sample->text);
        free(sample);
        if (received % STREAM_ACK_EVERY == 0) send_int(socket, sum);
    }
}

static void stream_main(void *socket, int n) {
    String *payload = make_text(7);
    int64_t check = 0;
    int acked = 0;
    workload_start();
    for (int i = 0; i < n; i++) {
        if (i - acked == STREAM_MAX_UNACKED) {
            check = receive_int(socket);
            acked += STREAM_ACK_EVERY;
        }
        send_new_sample(socket, i, i * 0.5, payload);
    }
    for (; acked < n; acked += STREAM_ACK_EVERY) check = receive_int(socket);
    workload_finish(check);
    free(payload);
}

/* graph */

static Graph build_graph(int n) {
    Graph all = {n, alloc(n * sizeof(Record *))};
    for (uint32_t i = 0; i < all.count; i++) {
        Record *record = all.records[i] = alloc(sizeof *record);
        *record =
            (Record){i, GRAPH_TAGS, i * 0.5, make_text(i), alloc(GRAPH_TAGS * sizeof(String *))};
        for (int t = 0; t < GRAPH_TAGS; t++) record->tags[t] = make_text(GRAPH_TAGS * i + t);
    }
    return all;
}

static void free_graph(Graph all) {
    for (uint32_t i = 0; i < all.count; i++) {
        Record *record = all.records[i];
        for (uint32_t t = 0; t < record->tag_count; t++) free(record->tags[t]);
        free(record->tags);
        free(record->name);
        free(record);
    }
    free(all.records);
}

static void send_graph(void *socket, Graph all) {
    size_t size = sizeof all.count;
    for (uint32_t i = 0; i < all.count; i++) {
        const Record *record = all.records[i];
        size += sizeof record->id + sizeof record->score + string_size(record->name) +
                sizeof record->tag_count;
        for (uint32_t t = 0; t < record->tag_count; t++) size += string_size(record->tags[t]);
    }
    Message message;
    message_create(&message, size);
    PUT(&message, all.count);
    for (uint32_t i = 0; i < all.count; i++) {
        const Record *record = all.records[i];
        PUT(&message, record->id);
        PUT(&message, record->score);
        put_string(&message, record->name);
        PUT(&message, record->tag_count);
        for (uint32_t t = 0; t < record->tag_count; t++) put_string(&message, record->tags[t]);
    }
    message_send(&message, socket);
}

static Graph receive_graph(void *socket) {
    Message message;
    message_receive(&message, socket);
    Graph all;
    GET(&message, all.count);
    all.records = alloc(all.count * sizeof(Record *));
    for (uint32_t i = 0; i < all.count; i++) {
        Record *record = all.records[i] = alloc(sizeof *record);
        GET(&message, record->id);
        GET(&message, record->score);
        record->name = get_string(&message);
        GET(&message, record->tag_count);
        record->tags = alloc(record->tag_count * sizeof(String *));
        for (uint32_t t = 0; t < record->tag_count; t++) record->tags[t] = get_string(&message);
    }
    zmq_msg_close(&message.frame);
    return all;
}

static void graph_peer(void *socket, int n) {
    for (int round = 0; round < GRAPH_ROUNDS; round++) {
        Graph received = receive_graph(socket);
        int64_t sum = 0;
        for (uint32_t i = 0; i < received.count; i++) {
            const Record *record = received.records[i];
            sum += record->id + record->name->length;
            for (uint32_t t = 0; t < record->tag_count; t++) sum += record->tags[t]->length;
        }
        send_int(socket, sum);
        free_graph(received);
    }
}

static void graph_main(void *socket, int n) {
    Graph original = build_graph(n);
    int64_t check = 0, send_max_ns = 0;
    workload_start();
    for (int round = 0; round < GRAPH_ROUNDS; round++) {
        int64_t before = now_ns();
        send_graph(socket, original);
        int64_t send_ns = now_ns() - before;
        if (send_ns > send_max_ns) send_max_ns = send_ns;
        check += receive_int(socket);
    }
    workload_figure("send_max_ms", send_max_ns / 1e6);
    workload_finish(check);
    free_graph(original);
}

/* fanin. The high-water mark holds the senders back. */

static pthread_barrier_t fanin_ready;

static void fanin_peer(void *socket, int n) {
    String *payload = make_text(7);
    pthread_barrier_wait(&fanin_ready);
    for (int i = 0; i < n / FANIN_SENDERS; i++) send_new_sample(socket, i, i * 0.5, payload);
    free(payload);
}

static void fanin_main(void *socket, int n) {
    int64_t check = 0;
    workload_start();
    pthread_barrier_wait(&fanin_ready);
    for (int i = 0; i < n; i++) {
        Sample *sample = receive_sample(socket);
        check += sample->seq + sample->text->length;
        free(sample->text);
        free(sample);
    }
    workload_finish(check);
}

/* Driver. */

typedef void Side(void *socket, int n);

typedef struct {
    void *context;
    int socket_type;
    Side *side;
    int n;
} Peer;

static void *run_peer(void *argument) {
    const Peer *peer = argument;
    void *socket = zmq_socket(peer->context, peer->socket_type);
    if (!socket || zmq_connect(socket, ENDPOINT)) fail("zmq_connect");
    send_int(socket, 0); /* Ready. */
    peer->side(socket, peer->n);
    zmq_close(socket);
    return NULL;
}

/* One peer talks both ways over a pair of sockets; several only push. */
static void run(Side *main_side, Side *peer_side, int peers, int n) {
    Peer peer = {zmq_ctx_new(), peers == 1 ? ZMQ_PAIR : ZMQ_PUSH, peer_side, n};
    void *socket = zmq_socket(peer.context, peers == 1 ? ZMQ_PAIR : ZMQ_PULL);
    if (!socket || zmq_bind(socket, ENDPOINT)) fail("zmq_bind");
    pthread_t threads[FANIN_SENDERS];
    for (int i = 0; i < peers; i++) {
        errno = pthread_create(&threads[i], NULL, run_peer, &peer);
        if (errno) fail("pthread_create");
        receive_int(socket);
    }
    main_side(socket, n);
    for (int i = 0; i < peers; i++) pthread_join(threads[i], NULL);
    zmq_close(socket);
    zmq_ctx_term(peer.context);
}

static void pingpong(int n) { run(pingpong_main, pingpong_peer, 1, n); }

static void stream(int n) { run(stream_main, stream_peer, 1, n); }

static void graph(int n) { run(graph_main, graph_peer, 1, n); }

static void fanin(int n) {
    pthread_barrier_init(&fanin_ready, NULL, FANIN_SENDERS + 1);
    run(fanin_main, fanin_peer, FANIN_SENDERS, n);
}

int main(int argc, char **argv) {
    static const workload workloads[] = {
        {"pingpong", pingpong}, {"stream", stream}, {"graph", graph}, {"fanin", fanin}, {0},
    };
    return workload_main(workloads, argc, argv);
}
