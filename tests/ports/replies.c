/* Replying with a value or an error, request deadlines, and gathering several calls. */
#include "tests/isolate/scenario.h"

enum { ECHO, REJECT, IGNORE, REPLY_UNSENDABLE, REPORT_DEADLINE };

static void handle_request(void *message, void *) {
    cay_request *request = message;
    switch (cay_is_int(request->body) ? cay_to_int(request->body) : ECHO) {
    case ECHO: cay_reply(request, request->body); break;
    case REJECT:
        CHECK(cay_reply_error(request, CAY_OK, "no error") == CAY_INVALID);
        OK(cay_reply_error(request, CAY_NOT_FOUND, "no row %d", 42));
        CHECK(cay_reply(request, NULL) == CAY_CLOSED && !cay_request_get_deadline(request));
        CHECK(cay_reply_error(request, CAY_FAILED, "too late") == CAY_CLOSED);
        break;
    case REPLY_UNSENDABLE:
        CHECK(cay_reply(request, cay_weak_new(request)) == CAY_UNSENDABLE);
        break;
    case REPORT_DEADLINE: {
        uint64_t deadline = cay_request_get_deadline(request);
        uint64_t timeout = cay_request_get_timeout(request);
        CHECK(deadline == CAY_FOREVER ? timeout == CAY_FOREVER : timeout && timeout <= TIMEOUT);
        OK(cay_reply(request, deadline == CAY_FOREVER ? NULL : cay_from_int((int64_t)deadline)));
        break;
    }
    default: break;
    }
}

static void serve(void *) { OK(cay_listen(cay_self(), handle_request, NULL)); }

static cay_port start_server(void) {
    return spawn_isolate_with(serve, NULL,
                              (cay_isolate_options){.name = "db", .bond = CAY_DEPENDENT});
}

SCENARIO(a_server_replies_with_an_error, "") {
    cay_port server = start_server();
    CHECK(cay_call_wait(server, cay_from_int(REJECT), TIMEOUT, NULL) == CAY_NOT_FOUND);
    DETAIL_HAS("no row 42");
    CHECK(cay_call_wait(server, cay_from_int(REPLY_UNSENDABLE), TIMEOUT, NULL) == CAY_UNSENDABLE);
    DETAIL_HAS("weak reference");
    CHECK(cay_call_wait(server, cay_from_int(IGNORE), CAY_MS(1), NULL) == CAY_TIMED_OUT);
    DETAIL_HAS("reply from isolate \"db\"");
    CHECK(cay_reply((void *)cay_bytes_new(16), NULL) == CAY_INVALID);
    CHECK(cay_reply_error(NULL, CAY_FAILED, "no request") == CAY_INVALID);
}

SCENARIO(a_request_has_its_callers_deadline, "") {
    cay_port server = start_server();
    void *reply;
    uint64_t started_at = cay_now();
    OK(cay_call_wait(server, cay_from_int(REPORT_DEADLINE), TIMEOUT, &reply));
    uint64_t deadline = (uint64_t)cay_to_int(reply);
    CHECK(deadline >= started_at + TIMEOUT && deadline <= cay_now() + TIMEOUT);
    OK(cay_call_wait(server, cay_from_int(REPORT_DEADLINE), CAY_FOREVER, &reply));
    CHECK(!reply);
}

static cay_status fail_remotely(cay_status status, const char *detail, void *) {
    CHECK(status == CAY_FAILED && !strcmp(detail, "code 3"));
    log_event('f');
    return CAY_OK;
}

static cay_status send_remotely(const void *, void *) { return CAY_OK; }
static uint64_t get_remote_deadline(void *) { return 5; }

SCENARIO(a_proxy_can_be_the_reply_port, "f") {
    cay_request *request = cay_new(cay_request);
    cay_proxy_hooks hooks = {
        .send = send_remotely, .fail = fail_remotely, .get_deadline = get_remote_deadline};
    OK(cay_proxy_open(&hooks, NULL, &request->reply));
    CHECK(cay_request_get_deadline(request) == 5 && !cay_request_get_timeout(request));
    OK(cay_reply_error(request, CAY_FAILED, "code %d", 3));
    OK(cay_proxy_close(request->reply, CAY_OK, NULL));
    CHECK(cay_reply_error(request, CAY_FAILED, "closed") == CAY_CLOSED);
}

enum { CALL_COUNT = 5 };

static void check_results(cay_status status, void *results, void *context) {
    const cay_status expected[CALL_COUNT] = {CAY_OK, CAY_NOT_FOUND, CAY_TIMED_OUT, CAY_CLOSED,
                                             CAY_UNSENDABLE};
    if (!OK(status) || !CHECK(cay_length(results) == CALL_COUNT)) return;
    for (size_t i = 0; i < CALL_COUNT; i++) {
        const cay_call_result *result = cay_array_get(results, i);
        CHECK(result->status == expected[i] && !result->error == !i && !result->value == !!i);
    }
    const cay_call_result *first = cay_array_get(results, 0), *second = cay_array_get(results, 1);
    CHECK(cay_length(first->value) == 100000 && cay_length(second->error) == strlen("no row 42"));
    log_event_callback(context);
}

SCENARIO(one_task_gathers_several_calls, "wg") {
    cay_port server = start_server();
    cay_port ports[CALL_COUNT] = {server, start_server(), server, {}, server};
    cay_array *bodies = cay_array_new(CALL_COUNT), *results;
    cay_array_set(bodies, 0, cay_bytes_new(100000));
    cay_array_set(bodies, 1, cay_from_int(REJECT));
    cay_array_set(bodies, 2, cay_from_int(IGNORE));
    cay_array_set(bodies, 4, cay_weak_new(bodies));
    cay_status status = cay_call_all_wait(ports, CALL_COUNT, bodies, CAY_MS(700), &results);
    check_results(status, results, EVENT('w'));
    OK(cay_call_all(ports, CALL_COUNT, bodies, CAY_MS(700), check_results, EVENT('g'), NULL));
}

static void check_empty_results(cay_status status, void *results, void *) {
    CHECK(!status && !cay_length(results));
    log_event('e');
}

SCENARIO(a_gather_can_be_empty_cancelled_or_invalid, "ec") {
    cay_port ports[] = {start_server(), cay_self()};
    cay_task task;
    OK(cay_call_all(NULL, 0, NULL, TIMEOUT, check_empty_results, NULL, NULL));
    OK(cay_call_all(ports, 2, NULL, TIMEOUT, check_completion, EXPECT(CAY_CANCELLED, 'c'), &task));
    OK(cay_cancel(task));
    CHECK(cay_reply(receive_message(cay_self()), NULL) == CAY_CLOSED);
    CHECK(cay_call_all(ports, 2, cay_array_new(3), TIMEOUT, NULL, NULL, NULL) == CAY_INVALID);
    CHECK(cay_call_all(NULL, 2, NULL, TIMEOUT, NULL, NULL, NULL) == CAY_INVALID);

    cay_array *results;
    OK(cay_call_all_wait(ports, 2, NULL, TIMEOUT, &results));
    CHECK(((cay_call_result *)cay_array_get(results, 0))->status == CAY_OK);
    CHECK(((cay_call_result *)cay_array_get(results, 1))->status == CAY_INVALID);
}

static void reply_with_sequence(void *message, void *count) {
    if (!cay_is_int(message)) cay_reply(message, cay_from_int(((port_message *)count)->number++));
}

static void serve_in_sequence(void *) {
    OK(cay_listen(cay_self(), reply_with_sequence, port_message_new(cay_self(), 0)));
}

static void serve_after_signal(void *) {
    wait_for_event('s');
    serve_in_sequence(NULL);
}

static void signal_and_serve(void *) {
    cay_reply(receive_message(cay_self()), NULL);
    log_event('s');
}

static void stall_until_finished(void *) { wait_for_event('f'); }

static const cay_call_result *get_result(const cay_array *results, size_t index) {
    return cay_array_get(results, index);
}

/* `slow` starts to drain its port only after `healthy` has had its request. */
SCENARIO(a_full_port_does_not_fail_the_other_calls_of_a_gather, "sf") {
    cay_isolate_options options = {.bond = CAY_DEPENDENT, .inbox_bound = 1000};
    cay_port stalled = spawn_isolate_with(stall_until_finished, NULL, options);
    cay_port slow = spawn_isolate_with(serve_after_signal, NULL, options);
    cay_port healthy = spawn_isolate_with(signal_and_serve, NULL, options);
    fill_port(stalled);
    fill_port(slow);
    cay_array *results;
    OK(cay_call_all_wait((cay_port[]){stalled, slow, healthy, slow}, 4, NULL, CAY_SECONDS(2),
                         &results));
    CHECK(get_result(results, 0)->status == CAY_TIMED_OUT);
    for (size_t i = 1; i < 4; i++) CHECK(get_result(results, i)->status == CAY_OK);
    CHECK(get_result(results, 1)->value == cay_from_int(0));
    CHECK(get_result(results, 3)->value == cay_from_int(1));
    wait_for_event('s');
    log_event('f');
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_server_replies_with_an_error),
        cmocka_unit_test(a_request_has_its_callers_deadline),
        cmocka_unit_test(a_proxy_can_be_the_reply_port),
        cmocka_unit_test(one_task_gathers_several_calls),
        cmocka_unit_test(a_gather_can_be_empty_cancelled_or_invalid),
        cmocka_unit_test(a_full_port_does_not_fail_the_other_calls_of_a_gather),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
