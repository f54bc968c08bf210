/* The message workloads: pingpong, stream, their crowds, fanin and graph. */
#include "bench.h"

CAY_RECORD(ping, CAY_REF(cay_string, text), CAY_FIELD(int, seq));
CAY_RECORD(sample, CAY_REF(cay_string, text), CAY_FIELD(int, seq), CAY_FIELD(double, value));
CAY_RECORD(entry, CAY_REF(cay_string, name), CAY_REF(cay_array, tags), CAY_FIELD(int, id),
           CAY_FIELD(double, score));

/* One of two isolates that exchange messages. */
CAY_RECORD(endpoint, CAY_REF(cay_string, text), CAY_FIELD(cay_port, peer), CAY_FIELD(int, total),
           CAY_FIELD(int, sent), CAY_FIELD(int, received), CAY_FIELD(int64_t, sum));

static endpoint *endpoint_new(cay_port peer, int total) {
    endpoint *self = cay_new(endpoint);
    cay_set(self, text, make_text(7));
    self->peer = peer;
    self->total = total;
    return self;
}

static bool is_crowd;

/* Starts the peer, which exits with this isolate, and starts the clock once it is ready. */
static endpoint *start_peer(cay_entry *serve, int total) {
    cay_port peer;
    MUST(cay_spawn(serve, NULL, &(cay_isolate_options){.bond = CAY_DEPENDENT}, &peer));
    receive_message();
    if (!is_crowd) workload_start();
    return endpoint_new(peer, total);
}

static void serve_parent(cay_handler *handler) {
    MUST(cay_listen(cay_self(), handler, endpoint_new(cay_parent(), 0)));
    MUST(cay_send(cay_parent(), NULL));
}

static void finish_pair(int64_t check) {
    if (is_crowd) cay_exit(cay_from_int(check));
    workload_finish(check);
    MUST(cay_listen(cay_self(), NULL, NULL));
}

/* pingpong */

static void send_ping(cay_port to, int seq, cay_string *string) {
    ping *message = cay_new(ping);
    message->seq = seq;
    cay_set(message, text, string);
    MUST(cay_send(to, message));
}

static void on_ping(void *message, void *context) {
    const ping *received = message;
    send_ping(((endpoint *)context)->peer, received->seq + 1, received->text);
}

static void serve_pings(void *unused) { serve_parent(on_ping); }

static void on_pong(void *message, void *context) {
    const ping *reply = message;
    endpoint *self = context;
    self->sum += reply->seq + (int64_t)cay_length(reply->text);
    if (self->sent < self->total)
        send_ping(self->peer, self->sent++, self->text);
    else
        finish_pair(self->sum);
}

void run_pingpong_on_threads(int n) {
    endpoint *self = start_peer(serve_pings, n);
    MUST(cay_listen(cay_self(), on_pong, self));
    send_ping(self->peer, self->sent++, self->text);
}

static void on_server_ready(void *message, void *context) {
    endpoint *self = context;
    MUST(cay_listen(cay_self(), on_pong, self));
    workload_start();
    send_ping(self->peer, self->sent++, self->text);
}

static void drive_pingpong(void *n) {
    cay_port server;
    cay_isolate_options options = {.lightweight = true, .bond = CAY_DEPENDENT};
    MUST(cay_spawn(serve_pings, NULL, &options, &server));
    MUST(cay_listen(cay_self(), on_server_ready, endpoint_new(server, (int)cay_to_int(n))));
}

void run_pingpong(int n) { start_driver(drive_pingpong, n); }

/* stream. Each acknowledgement holds the sum so far. */

static sample *sample_new(int seq, cay_string *string) {
    sample *message = cay_new(sample);
    message->seq = seq;
    message->value = seq * 0.5;
    cay_set(message, text, string);
    return message;
}

/* Returns how many samples have been received. */
static int add_sample(endpoint *self, const sample *received) {
    self->sum += received->seq + (int64_t)cay_length(received->text);
    return ++self->received;
}

static void on_sample(void *message, void *context) {
    endpoint *self = context;
    if (add_sample(self, message) % STREAM_ACK_EVERY == 0)
        MUST(cay_send(self->peer, cay_from_int(self->sum)));
}

static void serve_samples(void *unused) { serve_parent(on_sample); }

static void fill_window(endpoint *self) {
    while (self->sent < self->total && self->sent - self->received < STREAM_MAX_UNACKED)
        MUST(cay_send(self->peer, sample_new(self->sent++, self->text)));
}

static void on_acknowledgement(void *sum, void *context) {
    endpoint *self = context;
    self->received += STREAM_ACK_EVERY;
    if (self->received < self->total)
        fill_window(self);
    else
        finish_pair(cay_to_int(sum));
}

void run_stream(int n) {
    endpoint *self = start_peer(serve_samples, n);
    MUST(cay_listen(cay_self(), on_acknowledgement, self));
    fill_window(self);
}

/* Crowds: many pairs share the work, all at once. */

static void run_crowd(cay_entry *pair, int n) {
    is_crowd = true;
    cay_port pairs[CROWD_PAIRS];
    for (int i = 0; i < CROWD_PAIRS; i++)
        MUST(cay_spawn(pair, cay_from_int(n / CROWD_PAIRS), NULL, &pairs[i]));
    int64_t check = 0;
    for (int i = 0; i < CROWD_PAIRS; i++) {
        void *result;
        MUST(cay_join(pairs[i], CAY_FOREVER, &result));
        check += cay_to_int(result);
    }
    workload_finish(check);
}

static void run_pingpong_pair(void *n) { run_pingpong_on_threads((int)cay_to_int(n)); }
static void run_stream_pair(void *n) { run_stream((int)cay_to_int(n)); }

void run_crowd_pingpong(int n) { run_crowd(run_pingpong_pair, n); }
void run_crowd_stream(int n) { run_crowd(run_stream_pair, n); }

/* fanin. The port's bound applies backpressure. */

static void send_samples(void *unused) {
    cay_port parent = cay_parent();
    cay_string *string = make_text(7);
    MUST(cay_send(parent, NULL));
    int count = (int)cay_to_int(receive_message());
    for (int i = 0; i < count; i++) MUST(cay_send_wait(parent, sample_new(i, string), CAY_FOREVER));
}

static void on_any_sample(void *message, void *context) {
    endpoint *self = context;
    if (add_sample(self, message) == self->total) finish_pair(self->sum);
}

void run_fanin(int n) {
    cay_port senders[FANIN_SENDERS];
    for (int i = 0; i < FANIN_SENDERS; i++) senders[i] = start_peer(send_samples, 0)->peer;
    for (int i = 0; i < FANIN_SENDERS; i++)
        MUST(cay_send(senders[i], cay_from_int(n / FANIN_SENDERS)));
    MUST(cay_listen(cay_self(), on_any_sample, endpoint_new(cay_self(), n)));
}

/* graph */

static cay_array *build_graph(int n) {
    cay_array *entries = cay_array_new(n);
    for (int i = 0; i < n; i++) {
        entry *record = cay_new(entry);
        record->id = i;
        record->score = i * 0.5;
        cay_set(record, name, make_text(i));
        cay_set(record, tags, cay_array_new(GRAPH_TAGS));
        for (int t = 0; t < GRAPH_TAGS; t++)
            cay_array_set(record->tags, t, make_text(GRAPH_TAGS * i + t));
        cay_array_set(entries, i, record);
    }
    return entries;
}

static void on_graph(void *entries, void *context) {
    int64_t sum = 0;
    for (size_t i = 0; i < cay_length(entries); i++) {
        const entry *record = cay_array_get(entries, i);
        sum += record->id + (int64_t)cay_length(record->name);
        for (size_t t = 0; t < cay_length(record->tags); t++)
            sum += (int64_t)cay_length(cay_array_get(record->tags, t));
    }
    MUST(cay_send(((endpoint *)context)->peer, cay_from_int(sum)));
}

static void serve_graphs(void *unused) { serve_parent(on_graph); }

void run_graph(int n) {
    cay_array *entries = build_graph(n);
    cay_port peer = start_peer(serve_graphs, n)->peer;
    int64_t check = 0;
    lap_timer sends = {0};
    for (int round = 0; round < GRAPH_ROUNDS; round++) {
        sends.last = now_ns();
        MUST(cay_send(peer, entries));
        lap_end(&sends);
        check += cay_to_int(receive_message());
    }
    workload_figure("send_max_ms", (double)sends.longest / 1e6);
    workload_finish_with(check, entries);
}
