/* Checks ports that only one isolate uses, where the model can predict every result. */
#include "round_state.h"

enum { MAX_QUEUED = 12 };

void check_bounded_port(mutator *m, size_t bytes) {
    cay_port port;
    cay_port_options options = {.bound = 1 + random_size(&m->rng, bytes)};
    EXPECT_OK(cay_port_open(NULL, NULL, &options, &port));
    const message_record *queued[MAX_QUEUED];
    size_t count = 0, received_count = 0;
    for (cay_status status = CAY_OK; !status && count < MAX_QUEUED; count += !status) {
        envelope *outgoing = create_message(m, bytes, true);
        queued[count] = outgoing->record;
        status = cay_send_wait(port, outgoing, CAY_FOREVER);
        if (status && !cay_stopping()) EXPECT_STATUS(status, count ? CAY_FULL : CAY_OK);
        record_send_status(m, outgoing->record, status);
    }
    void *message;
    for (; received_count < count && !one_in(&m->rng, 8); received_count++) {
        EXPECT_OK(cay_receive(port, 0, &message));
        EXPECT(check_message(m, message) == queued[received_count]);
    }
    cay_status at_end = received_count == count ? cay_receive(port, 0, &message) : CAY_TIMED_OUT;
    if (at_end != CAY_STOPPED || !cay_stopping()) EXPECT_STATUS(at_end, CAY_TIMED_OUT);
    EXPECT_OK(cay_port_close(port));
    EXPECT_STATUS(cay_send(port, NULL), CAY_CLOSED);
}

typedef struct proxy_log {
    const void *message;
    cay_status status;
    int releases;
} proxy_log;

static cay_status on_proxy_send(const void *message, void *context) {
    proxy_log *log = context;
    log->message = message;
    return log->status;
}

static void on_proxy_release(void *context) { ((proxy_log *)context)->releases++; }

/* A proxy belongs to no isolate, so a kill must not come between opening and closing it. */
void check_proxy(mutator *m) {
    static const cay_proxy_hooks hooks = {.send = on_proxy_send, .release = on_proxy_release};
    value v = pick_value(m);
    proxy_log log = {.status = one_in(&m->rng, 2) ? CAY_OK : CAY_DISCONNECTED};
    cay_port proxy;
    cay_hold_failure();
    EXPECT_OK(cay_proxy_open(&hooks, &log, &proxy));
    EXPECT_STATUS(cay_send(proxy, v.real), log.status);
    EXPECT(log.message == v.real && !log.releases);
    EXPECT_OK(cay_proxy_close(proxy, CAY_CLOSED, NULL));
    EXPECT_STATUS(cay_send(proxy, v.real), CAY_CLOSED);
    EXPECT(log.releases == 1);
    cay_allow_failure();
}
