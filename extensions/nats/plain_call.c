/* Turns a NATS request into a cay_call, and publishes its result. */
#include "extensions/nats/plain_call.h"

#include "extensions/cbor/encoder.h"
#include "extensions/nats/state.h"

static constexpr uint64_t PLAIN_CALL_TIMEOUT = CAY_SECONDS(60);

/* The server disconnects a client whose control line is longer than 4096 bytes. */
enum { MAX_REPLY_SUBJECT_BYTES = 4000 };

/* Publishes `value`, or else the current error. Returns with the lock held. */
static void publish_result_and_lock(cay_nats *nats, const char *subject, cay_status status,
                                    const void *value) {
    uint8_t storage[INLINE_MESSAGE_BYTES];
    vector payload = VECTOR_IN(storage);
    if (!status) {
        wire_put_status(&payload, CAY_OK);
        status = codec_encode(&nats->codec, value, &payload, nullptr);
    }
    connection_lock(nats);
    if (!status && payload.size > nats->client.max_payload)
        status = cay_proxy_error(CAY_UNSENDABLE,
                                 "the reply has %zu bytes, above the server's max_payload of %zu",
                                 payload.size, nats->client.max_payload);
    if (status) {
        wire_result result = wire_make_result(status, cay_error_detail());
        vector_free(&payload);
        payload = VECTOR_IN(storage);
        wire_put_result(&payload, &result);
    }
    uint8_t *destination = client_reserve_publish(&nats->client, subject, payload.size);
    if (destination) memcpy(destination, payload.data, payload.size);
    vector_free(&payload);
}

static void on_reply(cay_status status, void *value, void *subject) {
    cay_nats *nats = cay_state();
    publish_result_and_lock(nats, cay_chars(subject), status, value);
    nats->plain_calls.pending_count--;
    transmit_and_unlock(nats);
}

typedef struct call_arguments {
    cay_port port;
    void *body;
    const char *reply_subject;
    cay_status status;
} call_arguments;

static void start_call(void *context) {
    call_arguments *call = context;
    call->status = cay_call(call->port, call->body, PLAIN_CALL_TIMEOUT, on_reply,
                            cay_string_new(call->reply_subject), nullptr);
}

/* A subject with a control character could not be echoed safely in a PUB. */
static bool is_valid_subject(cay_span subject) {
    for (size_t i = 0; i < subject.length; i++)
        if ((uint8_t)subject.bytes[i] <= ' ') return false;
    return subject.length && subject.length <= MAX_REPLY_SUBJECT_BYTES;
}

void plain_call_start(cay_nats *nats, cay_port port, const operation *request) {
    if (!is_valid_subject(request->reply)) return;
    char subject[MAX_REPLY_SUBJECT_BYTES + 1];
    *(char *)mempcpy(subject, request->reply.bytes, request->reply.length) = '\0';
    call_arguments call = {.port = port, .reply_subject = subject};
    cay_status status = wire_decode_message(&nats->codec, request->payload.bytes,
                                            request->payload.length, &call.body);
    if (!status) status = cay_try(start_call, &call);
    if (!status) status = call.status;
    if (status)
        publish_result_and_lock(nats, subject, status, nullptr);
    else
        connection_lock(nats);
    nats->plain_calls.pending_count += !status;
    nats->transmitter.has_received = true;
    connection_unlock(nats);
}
