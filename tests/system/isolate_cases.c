/* Fault-injection test cases with ports, tasks and other isolates. */
#include "test_cases.h"

#include <string.h>

/* Messages travel in one of two forms, by size. */
enum { SHORT = 5, LONG = 4000 };

CAY_RECORD(port_message, CAY_FIELD(cay_port, port));

static void on_timer(void *context) {
    chain_check(context, SHORT);
    record_checkpoint();
}

static void on_port_closed(cay_status status, void *result, void *context) {
    REQUIRE_STATUS(status, CAY_CLOSED);
    record_checkpoint();
}

static void close_on_message(void *message, void *context) {
    cay_port port;
    chain_check(message, LONG);
    REQUIRE_OK(cay_lookup("service", &port));
    REQUIRE_OK(cay_port_close(port));
    record_checkpoint();
}

static void *receive_queued(cay_port port) {
    void *message;
    REQUIRE_OK(cay_receive(port, 0, &message));
    return message;
}

void test_ports(void *unused) {
    cay_port port;
    REQUIRE_OK(cay_port_open(NULL, NULL, NULL, &port));
    REQUIRE_OK(cay_bind("service", port));
    REQUIRE_OK(cay_send(port, chain_new(SHORT)));
    REQUIRE_OK(cay_post_int(port, 7, 0));
    REQUIRE_OK(cay_post_bytes(port, "post", 4, 0));
    static char data[8];
    void *native = native_new();
    cay_status status = cay_post_buffer(port, data, sizeof data, native_destroy, native, 0);
    if (status) native_destroy(native);
    REQUIRE_OK(status);
    chain *unsendable = cay_new(chain);
    cay_set(unsendable, payload, cay_weak_new(NULL));
    REQUIRE_STATUS(cay_send(port, unsendable), CAY_UNSENDABLE);

    chain *retained = chain_new(LONG);
    status = cay_send_wait(port, retained, CAY_FOREVER);
    if (status) chain_check(retained, LONG); /* its buffer is still the sender's */
    REQUIRE_OK(status);
    REQUIRE_OK(cay_send(port, chain_new(SHORT))); /* dropped with the port */
    chain_check(receive_queued(port), SHORT);
    CHECK(receive_queued(port) == cay_from_int(7));
    CHECK(memcmp(cay_data(receive_queued(port)), "post", 4) == 0);
    CHECK(cay_data(receive_queued(port)) == (uint8_t *)data);

    REQUIRE_OK(cay_listen(port, close_on_message, NULL));
    REQUIRE_OK(cay_watch(port, on_port_closed, NULL, NULL));
    REQUIRE_OK(cay_when_room(cay_self(), record_checkpoint_if_ok, NULL, NULL));
    REQUIRE_OK(cay_after(0, on_timer, chain_new(SHORT), NULL));
}

static void echo_request(void *message, void *context) {
    const cay_request *request = message;
    REQUIRE_OK(cay_send(request->reply, request->body));
}

static void exit_with_chain(void *unused) { cay_exit(chain_new(SHORT)); }

static void run_server(void *message) {
    chain_check(message, SHORT);
    REQUIRE_OK(cay_listen(cay_self(), echo_request, NULL));
    REQUIRE_OK(cay_on_stop(exit_with_chain, NULL));
}

static void on_chain_result(cay_status status, void *result, void *length) {
    REQUIRE_OK(status);
    chain_check(result, (int)cay_to_int(length));
    record_checkpoint();
}

static void stop_server(cay_status status, void *result, void *server) {
    on_chain_result(status, result, cay_from_int(SHORT));
    REQUIRE_OK(cay_stop(((port_message *)server)->port, CAY_FOREVER));
}

static void wait_forever(void *unused) {
    for (;;) {
        void *message;
        REQUIRE_OK(cay_receive(cay_self(), CAY_FOREVER, &message));
    }
}

void test_children(void *unused) {
    cay_port server, child;
    void *reply;
    REQUIRE_OK(cay_spawn(run_server, chain_new(SHORT), NULL, &server));
    REQUIRE_OK(cay_watch(server, on_chain_result, cay_from_int(SHORT), NULL));
    REQUIRE_OK(cay_call_wait(server, chain_new(LONG), CAY_FOREVER, &reply));
    chain_check(reply, LONG);
    port_message *retained = cay_new(port_message);
    retained->port = server;
    REQUIRE_OK(cay_call(server, chain_new(SHORT), CAY_SECONDS(600), stop_server, retained, NULL));

    REQUIRE_OK(cay_spawn(wait_forever, NULL, &(cay_isolate_options){.name = "child"}, &child));
    REQUIRE_OK(cay_pause(child));
    REQUIRE_OK(cay_ping(child, CAY_FOREVER, record_checkpoint_if_ok, NULL, NULL));
    REQUIRE_OK(cay_ping_wait(child, CAY_FOREVER));
    REQUIRE_OK(cay_resume(child));
    REQUIRE_OK(cay_kill(child));
    REQUIRE_STATUS(cay_join(child, CAY_FOREVER, NULL), CAY_KILLED);
    record_checkpoint();
}

static void *report_and_return(void *message) {
    REQUIRE_OK(cay_progress(chain_new(SHORT)));
    return message;
}

static void on_progress(void *message, void *context) { chain_check(message, SHORT); }

static void *fail_job(void *unused) { cay_fail("injected failure"); }

static void *never_return(void *unused) {
    wait_forever(NULL);
    return NULL;
}

static void expect_completion_status(cay_status status, void *result, void *expected) {
    REQUIRE_STATUS(status, (cay_status)cay_to_int(expected));
    record_checkpoint();
}

void test_jobs(void *unused) {
    cay_offload_options options = {.progress = on_progress};
    cay_task endless;
    REQUIRE_OK(cay_offload_with(never_return, NULL, expect_completion_status,
                                cay_from_int(CAY_CANCELLED), NULL, &endless));
    REQUIRE_OK(cay_offload_with(report_and_return, chain_new(LONG), on_chain_result,
                                cay_from_int(LONG), &options, NULL));
    REQUIRE_OK(cay_offload(fail_job, chain_new(SHORT), expect_completion_status,
                           cay_from_int(CAY_FAILED)));
    REQUIRE_OK(
        cay_offload(report_and_return, chain_new(SHORT), on_chain_result, cay_from_int(SHORT)));
    REQUIRE_OK(cay_cancel(endless));
}

static int start_count;

static void fail_on_first_start(void *message) {
    if (!start_count++) cay_fail("injected failure");
    exit_with_chain(NULL);
}

void test_supervisor(void *unused) {
    cay_supervise_options options = {.isolate.name = "supervised", .max_restarts = 2, .backoff = 1};
    start_count = 0;
    REQUIRE_OK(cay_supervise(fail_on_first_start, cay_string_new("argument"), &options,
                             on_chain_result, cay_from_int(SHORT), NULL, NULL));
}

static cay_port proxy;

static cay_status reject_call(const void *message, void *context) {
    return cay_proxy_fail_call(((const cay_request *)message)->reply, CAY_NOT_FOUND, "no receiver");
}

static void close_proxy(void *unused) { cay_proxy_close(proxy, CAY_DISCONNECTED, "link down"); }

void test_proxy(void *unused) {
    proxy.id = 0;
    REQUIRE_OK(cay_at_exit(close_proxy, NULL));
    void *native = native_new();
    cay_status status = cay_proxy_open(
        &(cay_proxy_hooks){.send = reject_call, .release = native_destroy}, native, &proxy);
    if (status) native_destroy(native);
    REQUIRE_OK(status);
    REQUIRE_OK(
        cay_proxy_observe(proxy, expect_completion_status, cay_from_int(CAY_DISCONNECTED), NULL));
    REQUIRE_OK(cay_call(proxy, NULL, CAY_FOREVER, expect_completion_status,
                        cay_from_int(CAY_NOT_FOUND), NULL));
    REQUIRE_OK(cay_proxy_room(proxy));
    close_proxy(NULL);
    record_checkpoint();
}
