/* Calls complete exactly once, on local ports and through proxies. */
#include "tests/isolate/scenario.h"

static void add_one(void *message, void *context) {
    cay_request *request = cay_as(cay_request, message);
    OK(cay_send(request->reply, cay_from_int(cay_to_int(request->body) + 1)));
    CHECK(cay_send(request->reply, NULL) == CAY_CLOSED);
}

static void run_server(void *unused) { OK(cay_listen(cay_self(), add_one, NULL)); }

static int reply_count;

static void check_reply(cay_status status, void *reply, void *request_body) {
    CHECK(status == CAY_OK && cay_to_int(reply) == cay_to_int(request_body) + 1);
    if (++reply_count == 500) log_event('a');
}

SCENARIO(each_call_gets_its_own_reply, "a") {
    cay_port server =
        spawn_isolate_with(run_server, NULL, (cay_isolate_options){.bond = CAY_DEPENDENT});
    for (int i = 0; i < 500; i++)
        OK(cay_call(server, cay_from_int(i), TIMEOUT, check_reply, cay_from_int(i), NULL));
    void *reply;
    OK(cay_call_wait(server, cay_from_int(-5), TIMEOUT, &reply));
    CHECK(cay_to_int(reply) == -4 && reply_count == 0);
}

static void reply_too_late(cay_status status, void *reply, void *context) {
    CHECK(status == CAY_TIMED_OUT);
    CHECK(cay_send(((cay_request *)receive_message(cay_self()))->reply, NULL) == CAY_CLOSED);
    log_event('t');
}

SCENARIO(a_call_times_out_or_is_cancelled, "ct") {
    cay_task call;
    OK(cay_call(cay_self(), NULL, CAY_MS(1), reply_too_late, NULL, NULL));
    OK(cay_call(cay_self(), NULL, TIMEOUT, check_completion, EXPECT(CAY_CANCELLED, 'c'), &call));
    OK(cay_cancel(call));
    CHECK(cay_call_wait(cay_self(), NULL, TIMEOUT, NULL) == CAY_INVALID);
    cay_port silent_server =
        spawn_isolate_with(block_forever, NULL, (cay_isolate_options){.bond = CAY_DEPENDENT});
    CHECK(cay_call_wait(silent_server, NULL, CAY_MS(1), NULL) == CAY_TIMED_OUT);
}

static void take_one_and_fail(void *unused) {
    receive_message(cay_self());
    cay_fail("planned failure");
}

SCENARIO(calls_fail_as_soon_as_the_server_fails, "qw") {
    cay_port server = spawn_isolate(take_one_and_fail, NULL);
    OK(cay_pause(server));
    OK(cay_watch(server, check_completion, EXPECT(CAY_FAILED, 'w'), NULL));
    OK(cay_call(server, NULL, CAY_FOREVER, check_completion, EXPECT(CAY_CLOSED, 'q'), NULL));
    OK(cay_resume(server));
    CHECK(cay_call_wait(server, NULL, CAY_FOREVER, NULL) == CAY_CLOSED);
    CHECK(cay_join(server, TIMEOUT, NULL) == CAY_FAILED);
    CHECK(cay_call(server, NULL, TIMEOUT, check_completion, EXPECT(CAY_OK, '!'), NULL) ==
          CAY_CLOSED);
}

static void close_then_reply(void *message, void *context) {
    OK(cay_port_close(((port_message *)context)->port));
    add_one(message, NULL);
}

static void serve_once(void *unused) {
    port_message *own = port_message_new(open_port(NULL, NULL, 0), 0);
    OK(cay_listen(own->port, close_then_reply, own));
    OK(cay_send(cay_parent(), own));
}

SCENARIO(a_reply_precedes_the_close_that_follows_it, "") {
    for (int i = 0; i < 200; i++) {
        spawn_isolate(serve_once, NULL);
        void *reply;
        OK(cay_call_wait(((port_message *)receive_message(cay_self()))->port, cay_from_int(i),
                         TIMEOUT, &reply));
        CHECK(cay_to_int(reply) == i + 1);
    }
}

/* A transport that passes messages to a local port, as far as it has credit. */
static struct {
    cay_port proxy, remote_port;
    atomic_int credit;
} transport;

static cay_status send_through_transport(const void *message, void *context) {
    if (!transport.credit) return CAY_FULL;
    transport.credit--;
    return cay_send(transport.remote_port, message);
}

static const cay_proxy_hooks transport_hooks = {.send = send_through_transport,
                                                .release = log_event_callback};

static void open_transport(int credit) {
    transport.remote_port = cay_self();
    transport.credit = credit;
    OK(cay_proxy_open(&transport_hooks, EVENT('r'), &transport.proxy));
}

static void send_three(void *unused) {
    for (int i = 0; i < 3; i++) send_int(transport.proxy, i);
}

SCENARIO(a_proxy_passes_on_backpressure, "r") {
    open_transport(0);
    CHECK(cay_send(transport.proxy, NULL) == CAY_FULL);
    CHECK(cay_send_wait(transport.proxy, NULL, CAY_MS(1)) == CAY_TIMED_OUT);
    spawn_isolate(send_three, NULL);
    for (int i = 0; i < 3; i++) {
        transport.credit++;
        OK(cay_proxy_room(transport.proxy));
        CHECK(receive_int(cay_self()) == i);
    }
    OK(cay_proxy_close(transport.proxy, CAY_OK, NULL));
    CHECK(cay_send(transport.proxy, NULL) == CAY_CLOSED);
}

static void expect_disconnected(cay_status status, void *result, void *event) {
    CHECK(status == CAY_DISCONNECTED);
    DETAIL_HAS("link down");
    log_event_callback(event);
}

SCENARIO(a_proxy_completes_fails_and_ends_calls, "rafcw") {
    open_transport(3);
    OK(cay_watch(transport.proxy, expect_disconnected, EVENT('w'), NULL));
    OK(cay_call(transport.proxy, cay_from_int(1), TIMEOUT, check_completion, EXPECT(CAY_OK, 'a'),
                NULL));
    OK(cay_call(transport.proxy, NULL, TIMEOUT, check_completion, EXPECT(CAY_UNSENDABLE, 'f'),
                NULL));
    OK(cay_call(transport.proxy, NULL, TIMEOUT, expect_disconnected, EVENT('c'), NULL));
    add_one(receive_message(cay_self()), NULL);
    OK(cay_proxy_fail_call(((cay_request *)receive_message(cay_self()))->reply, CAY_UNSENDABLE,
                           "no"));
    OK(cay_proxy_close(transport.proxy, CAY_DISCONNECTED, "link down"));
}

static void exit_with_message(void *unused) { cay_exit(receive_message(cay_self())); }

static void on_observed_exit(cay_status status, void *result, void *context) {
    CHECK(status == CAY_OK && !result);
    log_event('o');
    port_message *child = context;
    if (child->number--)
        OK(cay_proxy_observe(child->port, on_observed_exit, child, NULL));
    else
        CHECK(!cay_join(child->port, 0, &result) && result == cay_from_int(5));
}

SCENARIO(observing_leaves_the_result_to_watchers, "oo") {
    cay_port child = spawn_isolate(exit_with_message, NULL);
    OK(cay_proxy_observe(child, on_observed_exit, port_message_new(child, 1), NULL));
    send_int(child, 5);
}

enum { RACING_CALL_COUNT = 20000, TIMEOUT_STEP = 20 };

static void count_accepted_replies(void *unused) {
    int64_t accepted = 0;
    for (const cay_request *request; (request = receive_message(cay_self()));) {
        accepted += !cay_send(request->reply, NULL);
        send_int(cay_parent(), accepted);
    }
}

static struct {
    cay_port server;
    int64_t call_count, replied_count;
    uint64_t timeout;
} race;

/* The timeout follows the time that a reply takes, so the two keep arriving together. */
static void call_again(cay_status status, void *reply, void *context) {
    if (race.call_count) {
        race.replied_count += !status;
        if (!CHECK(receive_int(cay_self()) == race.replied_count)) return;
    }
    if (status)
        race.timeout += TIMEOUT_STEP;
    else if (race.timeout)
        race.timeout -= TIMEOUT_STEP;
    if (race.call_count++ < RACING_CALL_COUNT)
        OK(cay_call(race.server, NULL, race.timeout, call_again, NULL, NULL));
    else
        log_event('d');
}

SCENARIO(an_accepted_reply_is_not_lost_to_the_timeout, "d") {
    race.server = spawn_isolate_with(count_accepted_replies, NULL,
                                     (cay_isolate_options){.bond = CAY_DEPENDENT});
    call_again(CAY_OK, NULL, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_call_gets_its_own_reply),
        cmocka_unit_test(a_call_times_out_or_is_cancelled),
        cmocka_unit_test(calls_fail_as_soon_as_the_server_fails),
        cmocka_unit_test(a_reply_precedes_the_close_that_follows_it),
        cmocka_unit_test(a_proxy_passes_on_backpressure),
        cmocka_unit_test(a_proxy_completes_fails_and_ends_calls),
        cmocka_unit_test(observing_leaves_the_result_to_watchers),
        cmocka_unit_test(an_accepted_reply_is_not_lost_to_the_timeout),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
