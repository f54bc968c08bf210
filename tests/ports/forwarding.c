/* A call follows its request: it fails when the last holder ends, and not before. */
#include "tests/isolate/scenario.h"

#include <unistd.h>

static const cay_isolate_options dependent = {.bond = CAY_DEPENDENT};

CAY_RECORD(envelope, CAY_REF(cay_request, request), CAY_REF(cay_bytes, padding));

static cay_port start_server(cay_entry *entry, const void *message) {
    return spawn_isolate_with(entry, message, dependent);
}

/* A handler is passed as an integer, so that one entry function serves for all. */
static void listen_with(void *handler) {
    OK(cay_listen(cay_self(), (cay_handler *)(intptr_t)cay_to_int(handler), NULL));
}

static cay_port start_handler(cay_handler *handler) {
    return start_server(listen_with, cay_from_int((intptr_t)handler));
}

static void ignore_exit(cay_status, void *, void *) {}

static void fail_now(void *) { cay_fail("planned failure"); }
static void fail_on_message(void *, void *) { fail_now(NULL); }
static void exit_on_message(void *, void *) { cay_exit(NULL); }
static void reply_with_seven(void *request, void *) { cay_reply(request, cay_from_int(7)); }

/* The watch keeps the failure from being printed. */
static cay_port watch_silently(cay_port isolate) {
    OK(cay_watch(isolate, ignore_exit, NULL, NULL));
    return isolate;
}

/* The body selects how the request reaches the worker. */
enum { BY_SEND, IN_SMALL_RECORD, IN_LARGE_RECORD, BY_SPAWN, TO_EXITING_WORKER, ROUTE_COUNT };

static void route_to_failing_worker(void *message, void *) {
    cay_request *request = message;
    int64_t route = cay_to_int(request->body);
    if (route == IN_SMALL_RECORD || route == IN_LARGE_RECORD) {
        envelope *wrapped = message = cay_new(envelope);
        cay_set(wrapped, request, request);
        if (route == IN_LARGE_RECORD) cay_set(wrapped, padding, cay_bytes_new(100000));
    }
    if (route == BY_SPAWN) {
        watch_silently(spawn_isolate(fail_now, request));
        return;
    }
    cay_handler *worker = route == TO_EXITING_WORKER ? exit_on_message : fail_on_message;
    OK(cay_send(watch_silently(start_handler(worker)), message));
}

static void route_while_blocking(void *) {
    for (;;) route_to_failing_worker(receive_message(cay_self()), NULL);
}

SCENARIO(a_forwarded_call_fails_when_its_holder_ends, "") {
    cay_port routers[] = {start_handler(route_to_failing_worker),
                          start_server(route_while_blocking, NULL)};
    for (int i = 0; i < 2 * ROUTE_COUNT; i++) {
        CHECK(cay_call_wait(routers[i % 2], cay_from_int(i / 2), TIMEOUT, NULL) == CAY_CLOSED);
        DETAIL_HAS(i / 2 == TO_EXITING_WORKER ? "without a reply" : "planned failure");
    }
}

static void reply_after_join(void *request) {
    OK(cay_join(cay_parent(), TIMEOUT, NULL));
    reply_with_seven(request, NULL);
}

static void forward_and_exit(void *request, void *) {
    spawn_isolate(reply_after_join, request);
    cay_exit(NULL);
}

SCENARIO(a_forwarded_call_outlives_its_router, "") {
    void *reply;
    OK(cay_call_wait(start_handler(forward_and_exit), NULL, TIMEOUT, &reply));
    CHECK(reply == cay_from_int(7));
}

static void forward_to_two(void *request, void *) {
    cay_port first = start_handler(reply_with_seven), second = start_handler(fail_on_message);
    OK(cay_pause(first));
    OK(cay_send(first, request));
    OK(cay_send(second, request));
    CHECK(cay_join(second, TIMEOUT, NULL) == CAY_FAILED);
    OK(((cay_request *)request)->body ? cay_kill(first) : cay_resume(first));
}

SCENARIO(a_request_with_two_holders_fails_with_the_last, "") {
    cay_port router = start_handler(forward_to_two);
    OK(cay_call_wait(router, NULL, TIMEOUT, NULL));
    CHECK(cay_call_wait(router, cay_from_int(1), TIMEOUT, NULL) == CAY_CLOSED);
}

static void reply_after_rejected_forward(void *request, void *) {
    cay_port full = open_port(NULL, NULL, 100);
    fill_port(full);
    CHECK(cay_send(full, request) == CAY_FULL);
    OK(cay_port_close(full));
    CHECK(cay_send(full, request) == CAY_CLOSED);
    OK(cay_ping_wait(cay_parent(), TIMEOUT));
    reply_with_seven(request, NULL);
}

SCENARIO(a_rejected_forward_leaves_the_call_with_the_sender, "") {
    OK(cay_call_wait(start_handler(reply_after_rejected_forward), NULL, TIMEOUT, NULL));
}

static void exit_with_seven(void *) { cay_exit(cay_from_int(7)); }

static void reply_with_result(cay_status status, void *result, void *request) {
    OK(status);
    OK(cay_reply(request, result));
}

static void reply_for_worker(void *request, void *) {
    cay_port worker = spawn_isolate(exit_with_seven, request);
    void *result;
    static unsigned count;
    if (count++ % 4 > 1) usleep(2000); /* the worker ends before it is watched */
    if (((cay_request *)request)->body)
        OK(cay_watch(worker, reply_with_result, request, NULL));
    else if (OK(cay_join(worker, TIMEOUT, &result)))
        OK(cay_reply(request, result));
}

SCENARIO(a_forwarder_can_reply_with_its_workers_result, "") {
    cay_port server = start_handler(reply_for_worker);
    for (int i = 0; i < 100; i++) {
        void *reply;
        OK(cay_call_wait(server, i % 2 ? cay_from_int(1) : NULL, TIMEOUT, &reply));
        CHECK(reply == cay_from_int(7));
    }
}

static void pull_request_and_fail(void *) {
    OK(cay_call_wait(cay_parent(), NULL, TIMEOUT, &(void *){NULL}));
    fail_now(NULL);
}

static void hand_out_request(void *) {
    void *request = receive_message(cay_self());
    watch_silently(spawn_isolate(pull_request_and_fail, NULL));
    OK(cay_reply(receive_message(cay_self()), request));
    block_forever(NULL);
}

SCENARIO(a_request_in_a_reply_is_held_by_that_caller, "") {
    CHECK(cay_call_wait(start_server(hand_out_request, NULL), NULL, TIMEOUT, NULL) == CAY_CLOSED);
    DETAIL_HAS("planned failure");
}

static void count_down(void *message, void *) {
    cay_request *request = message;
    int64_t hop_count = cay_to_int(request->body);
    cay_set(request, body, cay_from_int(hop_count - 1));
    OK(hop_count ? cay_send(cay_self(), request) : cay_reply(request, NULL));
}

SCENARIO(a_request_can_be_forwarded_many_times, "") {
    OK(cay_call_wait(start_handler(count_down), cay_from_int(20000), TIMEOUT, NULL));
}

enum { RACE_COUNT = 2000 };

static int completed_count;

static void count_completion(cay_status status, void *, void *) {
    CHECK(!status || status == CAY_CLOSED || status == CAY_TIMED_OUT);
    if (++completed_count == RACE_COUNT) log_event('d');
}

static void reply_or_exit(void *message, void *) {
    cay_request *request = message;
    if (cay_to_int(request->body) % 50 == 49) cay_exit(NULL);
    cay_reply(request, NULL);
}

static void route_to_current_worker(void *request, void *context) {
    port_message *worker = context;
    while (cay_send(worker->port, request)) worker->port = start_handler(reply_or_exit);
}

static void start_racing_router(void *) {
    OK(cay_listen(cay_self(), route_to_current_worker, port_message_new((cay_port){}, 0)));
}

/* A call with no timeout that loses track of its holder keeps the scenario from ending. */
SCENARIO(forwards_race_with_exits_and_timeouts, "d") {
    cay_port router = start_server(start_racing_router, NULL);
    for (int i = 0; i < RACE_COUNT; i++)
        OK(cay_call(router, cay_from_int(i), i % 3 ? CAY_FOREVER : CAY_US(i), count_completion,
                    NULL, NULL));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_forwarded_call_fails_when_its_holder_ends),
        cmocka_unit_test(a_forwarded_call_outlives_its_router),
        cmocka_unit_test(a_request_with_two_holders_fails_with_the_last),
        cmocka_unit_test(a_rejected_forward_leaves_the_call_with_the_sender),
        cmocka_unit_test(a_forwarder_can_reply_with_its_workers_result),
        cmocka_unit_test(a_request_in_a_reply_is_held_by_that_caller),
        cmocka_unit_test(a_request_can_be_forwarded_many_times),
        cmocka_unit_test(forwards_race_with_exits_and_timeouts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
