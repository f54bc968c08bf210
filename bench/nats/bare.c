/* The same exchanges on nats.c alone, one NATS message for each, written for speed: payloads are
 * plain structs, replies are sent from the callbacks with no wait for the flusher, and only the
 * stream's sender buffers. */
#include "trial.h"

#include <nats/nats.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NATS(call) require_nats_ok((call), #call)

/* How a payload starts. The rest is padding. */
typedef struct payload_header {
    int64_t number; /* seq, or an acknowledgement's sum */
    double value;
    int64_t text_length;
} payload_header;

struct baseline {
    benchmark_run *run;
    natsConnection *connection;
    natsSubscription *subscription;
    char subject[64]; /* the peer's */
    pthread_mutex_t lock;
    pthread_cond_t progress;
    int received;
    int64_t sum;
    bool has_ended; /* the subscription's last callback has returned */
};

static void require_nats_ok(natsStatus status, const char *call) {
    if (status) die("%s: %s", call, natsStatus_GetText(status));
}

static void publish(baseline *self, const void *payload, size_t size) {
    NATS(natsConnection_Publish(self->connection, self->subject, payload, (int)size));
}

static size_t get_payload_size(natsMsg *message) { return (size_t)natsMsg_GetDataLength(message); }

static payload_header read_header(natsMsg *message) {
    payload_header header = {0};
    memcpy(&header, natsMsg_GetData(message),
           get_payload_size(message) < sizeof header ? get_payload_size(message) : sizeof header);
    return header;
}

static void respond(natsConnection *connection, natsSubscription *from, natsMsg *message,
                    void *context) {
    baseline *self = context;
    payload_header header = read_header(message);
    if (self->run->is_stream) {
        self->sum += header.number + header.text_length;
        if (++self->received % self->run->ack_every == 0)
            publish(self, &self->sum, sizeof self->sum);
    } else {
        header.number++;
        publish(self, memcpy((char *)natsMsg_GetData(message), &header, sizeof header),
                get_payload_size(message));
    }
    natsMsg_Destroy(message);
}

static void on_response(natsConnection *connection, natsSubscription *from, natsMsg *message,
                        void *context) {
    baseline *self = context;
    benchmark_run *run = self->run;
    payload_header header = read_header(message);
    pthread_mutex_lock(&self->lock);
    self->received += run->is_stream ? run->ack_every : 1;
    run->check = run->is_stream ? header.number : run->check + header.number + header.text_length;
    bool pings_again = !run->is_stream && self->received < run->end;
    pthread_mutex_unlock(&self->lock);
    if (pings_again)
        publish(self, natsMsg_GetData(message), get_payload_size(message));
    else
        pthread_cond_signal(&self->progress);
    natsMsg_Destroy(message);
}

static void on_end(void *context) {
    baseline *self = context;
    pthread_mutex_lock(&self->lock);
    self->has_ended = true;
    pthread_cond_signal(&self->progress);
    pthread_mutex_unlock(&self->lock);
}

static baseline *open_endpoint(benchmark_run *run, bool is_responder) {
    baseline *self = check_allocation(malloc(sizeof *self));
    *self =
        (baseline){run, .lock = PTHREAD_MUTEX_INITIALIZER, .progress = PTHREAD_COND_INITIALIZER};
    natsOptions *options;
    NATS(natsOptions_Create(&options));
    NATS(natsOptions_SetURL(options, run->url));
    NATS(natsOptions_SetIgnoreDiscoveredServers(options, true));
    NATS(natsOptions_SetSendAsap(options, is_responder || !run->is_stream));
    NATS(natsConnection_Connect(&self->connection, options));
    natsOptions_Destroy(options);
    char own_subject[sizeof self->subject];
    snprintf(own_subject, sizeof own_subject, "%s.%d", run->name, is_responder);
    snprintf(self->subject, sizeof self->subject, "%s.%d", run->name, !is_responder);
    NATS(natsConnection_Subscribe(&self->subscription, self->connection, own_subject,
                                  is_responder ? respond : on_response, self));
    NATS(natsSubscription_SetOnCompleteCB(self->subscription, on_end, self));
    NATS(natsConnection_Flush(self->connection));
    return self;
}

baseline *baseline_serve(const benchmark_run *run) {
    return open_endpoint((benchmark_run *)run, true);
}
baseline *baseline_connect(benchmark_run *run) { return open_endpoint(run, false); }

/* Returns how many have been answered or acknowledged. */
static int wait_for_received(baseline *self, int count) {
    pthread_mutex_lock(&self->lock);
    for (int before = -1; self->received < count; before = self->received) {
        struct timespec deadline = {.tv_sec = time(NULL) + 30};
        if (pthread_cond_timedwait(&self->progress, &self->lock, &deadline) &&
            before == self->received)
            die("bare nats.c lost a message or its peer");
    }
    int received = self->received;
    pthread_mutex_unlock(&self->lock);
    return received;
}

void baseline_run_round(baseline *self, size_t payload_bytes) {
    benchmark_run *run = self->run;
    payload_header *next = check_allocation(calloc(1, payload_bytes));
    *next = (payload_header){run->first, 0, run->bytes ? (int64_t)run->bytes : TEXT_LENGTH};
    int64_t started = now_ns();
    for (int sequence = run->first, received = sequence; run->is_stream && sequence < run->end;
         sequence++) {
        if (sequence - received == run->max_unacked)
            received = wait_for_received(self, received + 1);
        next->number = sequence;
        next->value = sequence * 0.5;
        publish(self, next, payload_bytes);
    }
    if (run->is_stream)
        NATS(natsConnection_Flush(self->connection));
    else
        publish(self, next, payload_bytes);
    wait_for_received(self, run->end);
    run->nanoseconds += now_ns() - started;
    free(next);
}

void baseline_close(baseline *self) {
    natsSubscription_Destroy(self->subscription);
    pthread_mutex_lock(&self->lock);
    while (!self->has_ended) pthread_cond_wait(&self->progress, &self->lock);
    pthread_mutex_unlock(&self->lock);
    natsConnection_Destroy(self->connection);
    free(self);
}
