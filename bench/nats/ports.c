/* Cay's side of the comparison. As in the local workloads, both ends receive by handler. */
#include "trial.h"

CAY_RECORD(ping, CAY_REF(void, text), CAY_FIELD(int, sequence));
CAY_RECORD(sample, CAY_REF(void, text), CAY_FIELD(int, sequence), CAY_FIELD(double, value));

/* Starts a round. */
CAY_RECORD(round_start, CAY_FIELD(cay_port, from));

/* Each process has one isolate, and so one of these. */
static struct {
    cay_nats *nats;
    benchmark_run *run;
    cay_port peer_port;
    int sent, received;
    int64_t sum, started;
} endpoint;

static void allow_types(void) {
    MUST(cay_nats_allow(endpoint.nats, CAY_TYPE(ping)));
    MUST(cay_nats_allow(endpoint.nats, CAY_TYPE(sample)));
    MUST(cay_nats_allow(endpoint.nats, CAY_TYPE(round_start)));
}

cay_nats *ports_connect(const benchmark_run *run) {
    MUST(cay_nats_connect(run->url, NULL, &endpoint.nats));
    return endpoint.nats;
}

static void send_next(int sequence, void *content) {
    if (endpoint.run->is_stream) {
        sample *message = cay_new(sample);
        message->value = (message->sequence = sequence) * 0.5;
        cay_set(message, text, content);
        MUST(cay_send_wait(endpoint.peer_port, message, CAY_FOREVER));
    } else {
        ping *message = cay_new(ping);
        message->sequence = sequence;
        cay_set(message, text, content);
        MUST(cay_send_wait(endpoint.peer_port, message, CAY_FOREVER));
    }
}

static void respond(void *message, void *unused) {
    const sample *sample_message = cay_as(sample, message);
    const ping *ping_message = cay_as(ping, message);
    if (sample_message) {
        endpoint.sum += sample_message->sequence + (int64_t)cay_length(sample_message->text);
        if (++endpoint.received % endpoint.run->ack_every == 0)
            MUST(cay_send(endpoint.peer_port, cay_from_int(endpoint.sum)));
    } else if (ping_message) {
        send_next(ping_message->sequence + 1, ping_message->text);
    } else {
        endpoint.peer_port = ((round_start *)message)->from;
        MUST(cay_send(endpoint.peer_port, NULL));
    }
}

void ports_serve(cay_nats *nats, const benchmark_run *run) {
    endpoint.run = (benchmark_run *)run;
    allow_types();
    MUST(cay_listen(cay_self(), respond, NULL));
    MUST(cay_nats_export(nats, run->name, cay_self(), NULL));
}

static void fill_window(void *content) {
    int window = endpoint.run->is_stream ? endpoint.run->max_unacked : 1;
    while (endpoint.sent < endpoint.run->end && endpoint.sent - endpoint.received < window)
        send_next(endpoint.sent++, content);
}

static void on_response(void *message, void *content) {
    benchmark_run *run = endpoint.run;
    const ping *reply = message;
    endpoint.received += run->is_stream ? endpoint.run->ack_every : 1;
    run->check = run->is_stream ? cay_to_int(message)
                                : run->check + reply->sequence + (int64_t)cay_length(reply->text);
    fill_window(content);
    if (endpoint.received < run->end) return;
    run->nanoseconds += now_ns() - endpoint.started;
    cay_exit(NULL);
}

static void on_peer_lost(cay_status status, void *result, void *unused) {
    die("lost the responder: %s", cay_error_detail());
}

static void start_round(void *unused) {
    allow_types();
    MUST(cay_nats_lookup(endpoint.nats, endpoint.run->name, CAY_SECONDS(10), &endpoint.peer_port));
    MUST(cay_watch(endpoint.peer_port, on_peer_lost, NULL, NULL));
    round_start *request = cay_new(round_start);
    request->from = cay_self();
    MUST(cay_send(endpoint.peer_port, request));
    void *ready;
    MUST(cay_receive(cay_self(), CAY_SECONDS(10), &ready));

    void *content = endpoint.run->bytes ? (void *)cay_bytes_new(endpoint.run->bytes) : make_text(7);
    MUST(cay_listen(cay_self(), on_response, content));
    endpoint.started = now_ns();
    fill_window(content);
}

void ports_run_round(cay_nats *nats, benchmark_run *run) {
    endpoint.run = run;
    MUST(cay_run(start_round, NULL, NULL));
}
