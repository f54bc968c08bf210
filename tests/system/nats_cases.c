/* The fault-injection test case of libcay-nats: two connections to one real server. */
#ifdef HAS_NATS
#include "injection.h"
#include "test_cases.h"
#include "tests/nats/shared_server.h"

#include <cay/nats.h>

enum { LARGE_BYTES = 100 * KIB };

CAY_RECORD(port_holder, CAY_FIELD(cay_port, port), CAY_REF(cay_bytes, padding));

static const char *url;

void set_up_nats(void) { url = shared_server_start(); }

static void close_connection(void *nats) { cay_nats_close(nats, 0); }

static cay_nats *connect_to_server(void) {
    cay_nats *nats;
    REQUIRE_OK(cay_nats_connect(url, &(cay_nats_options){.timeout = CAY_SECONDS(20)}, &nats));
    cay_status status = cay_at_exit(close_connection, nats);
    if (status) close_connection(nats);
    REQUIRE_OK(status);
    return nats;
}

/* A failure at one end can take `timeout` to reach the other. A trial does not wait for that. */
static void fail_if_injected(void *) {
    if (injection_has_fired()) cay_fail("a message was lost after an injected failure");
}

static void reply_with_body(void *message, void *) {
    const cay_request *request = message;
    REQUIRE_OK(cay_reply(request, request->body));
}

static void on_reply(cay_status status, void *reply, void *) {
    REQUIRE_OK(status);
    const port_holder *echoed = reply;
    CHECK(cay_length(echoed->padding) == LARGE_BYTES);
    CHECK(cay_port_equal(echoed->port, cay_self()));
    record_checkpoint();
    cay_exit(NULL);
}

static void on_found(cay_status status, void *result, void *) {
    REQUIRE_OK(status);
    port_holder *body = cay_new(port_holder);
    body->port = cay_self();
    cay_set(body, padding, cay_bytes_new(LARGE_BYTES));
    REQUIRE_OK(cay_call(((cay_nats_found *)result)->port, body, CAY_FOREVER, on_reply, NULL, NULL));
}

void test_nats(void *) {
    cay_nats *exporter = connect_to_server(), *caller = connect_to_server();
    cay_port service;
    REQUIRE_OK(cay_nats_allow(exporter, CAY_TYPE(port_holder)));
    REQUIRE_OK(cay_nats_allow(caller, CAY_TYPE(port_holder)));
    REQUIRE_OK(cay_port_open(reply_with_body, NULL, NULL, &service));
    /* The server may still have the subscription of an earlier trial. */
    const cay_string *name = cay_string_format("%llu", (unsigned long long)cay_now());
    REQUIRE_OK(cay_nats_export(exporter, cay_chars(name), service,
                               &(cay_nats_export_options){.shared = true}));
    REQUIRE_OK(cay_every(CAY_MS(50), fail_if_injected, NULL, NULL));
    REQUIRE_OK(cay_nats_find(caller, cay_chars(name), CAY_FOREVER, on_found, NULL, NULL));
}
#endif
