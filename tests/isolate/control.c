/* Killing, stopping, pausing, pinging and supervising. */
#include "tests/isolate/scenario.h"

static void join_parent(void *unused) { NEVER_RETURNS(cay_join(cay_parent(), CAY_FOREVER, NULL)); }

static void sleep_in_libuv(void *unused) {
    struct uv_loop_s *loop;
    OK(cay_loop(&loop));
    listen_forever(NULL);
}

static cay_entry *const endless_entries[] = {allocate_forever, poll_forever,   join_parent,
                                             block_forever,    listen_forever, sleep_in_libuv};

static void run_endless_entry(void *index) {
    OK(cay_at_exit(log_event_callback, EVENT('x')));
    send_int(cay_parent(), 0);
    endless_entries[cay_to_int(index)](NULL);
}

static cay_port spawn_started(cay_entry *entry, void *message) {
    cay_port child = spawn_isolate(entry, message);
    receive_message(cay_self());
    return child;
}

SCENARIO(a_kill_ends_whatever_allocates_polls_or_blocks, "xxxxxx") {
    for (int i = 0; i < 6; i++) {
        cay_port child = spawn_started(run_endless_entry, cay_from_int(i));
        CHECK(cay_join(child, CAY_MS(1), NULL) == CAY_TIMED_OUT);
        OK(cay_kill(child));
        CHECK(cay_join(child, TIMEOUT, NULL) == CAY_KILLED && cay_kill(child) == CAY_CLOSED);
    }
    CHECK(cay_kill(open_port(NULL, NULL, 0)) == CAY_INVALID);
}

SCENARIO(a_stop_ends_cooperative_isolates_and_kills_the_rest, "xxxxxx") {
    for (int i = 0; i < 6; i++) {
        bool is_cooperative = i >= 3;
        cay_port child = spawn_started(run_endless_entry, cay_from_int(i));
        if (endless_entries[i] == allocate_forever)
            CHECK(cay_ping_wait(child, CAY_MS(2)) == CAY_TIMED_OUT);
        else
            OK(cay_ping_wait(child, TIMEOUT));
        OK(cay_stop(child, is_cooperative ? TIMEOUT : CAY_MS(2)));
        CHECK(cay_join(child, TIMEOUT, NULL) == (is_cooperative ? CAY_OK : CAY_KILLED));
    }
}

static void run_without_polling(void *unused) {
    send_int(cay_parent(), 0);
    wait_for_event('g');
    log_event('r');
    cay_poll();
    log_event('!');
}

SCENARIO(code_that_never_polls_is_not_cancelled, "tgrk") {
    cay_port child = spawn_started(run_without_polling, NULL);
    OK(cay_kill(child));
    CHECK(cay_join(child, CAY_MS(5), NULL) == CAY_TIMED_OUT);
    CHECK(cay_ping_wait(child, CAY_MS(1)) == CAY_TIMED_OUT);
    log_event('t');
    OK(cay_ping(child, TIMEOUT, check_completion, EXPECT(CAY_CLOSED, 'k'), NULL));
    log_event('g');
}

static void on_stop(void *context) {
    CHECK(cay_stopping() && cay_send(cay_self(), NULL) == CAY_CLOSED);
    log_event('s');
}

static void serve_slowly(void *unused) {
    OK(cay_listen(cay_self(), log_event_handler, EVENT('m')));
    OK(cay_every(TIMEOUT, log_event_callback, EVENT('!'), NULL));
    OK(cay_call(cay_parent(), NULL, TIMEOUT, check_completion, EXPECT(CAY_OK, 'a'), NULL));
    OK(cay_on_stop(on_stop, NULL));
    wait_for_event('g');
}

SCENARIO(a_stop_delivers_what_waits_and_completes_calls, "gmsa") {
    cay_port child = spawn_isolate(serve_slowly, NULL);
    cay_request *request = receive_message(cay_self());
    send_int(child, 1);
    OK(cay_stop(child, TIMEOUT));
    log_event('g');
    wait_for_event('m');
    OK(cay_send(request->reply, NULL));
    OK(cay_join(child, TIMEOUT, NULL));
}

static void report_by_handler(void *message, void *context) { OK(cay_send(cay_parent(), message)); }

static void report_messages(void *method) {
    if (cay_to_int(method) == 2) sleep_in_libuv(NULL);
    if (cay_to_int(method)) {
        OK(cay_listen(cay_self(), report_by_handler, NULL));
        return;
    }
    for (void *message; !cay_receive(cay_self(), CAY_FOREVER, &message);)
        report_by_handler(message, NULL);
}

SCENARIO(a_paused_isolate_queues_and_answers_pings, "") {
    for (int method = 0; method < 3; method++) {
        cay_port child = spawn_isolate(report_messages, cay_from_int(method));
        void *early;
        for (int i = 0; i < 20; i++) {
            OK(cay_pause(child));
            send_int(child, i);
            OK(cay_ping_wait(child, TIMEOUT));
            CHECK(cay_receive(cay_self(), CAY_US(200), &early) == CAY_TIMED_OUT);
            OK(cay_resume(child));
            CHECK(receive_int(cay_self()) == i);
        }
        OK(cay_pause(child));
        OK(method ? cay_stop(child, TIMEOUT) : cay_kill(child));
        CHECK(cay_join(child, TIMEOUT, NULL) == (method ? CAY_OK : CAY_KILLED));
    }
}

static uint64_t first_start;

static void always_fail(void *message) {
    CHECK(!strcmp(cay_chars(message), "settings"));
    log_event('i');
    cay_fail("again");
}

static void on_restarts_exhausted(cay_status reason, void *result, void *context) {
    CHECK(reason == CAY_FAILED && cay_now() - first_start >= CAY_MS(2 + 4 + 5));
    DETAIL_HAS("again");
    log_event('d');
}

SCENARIO(supervision_backs_off_and_gives_up, "iiiid") {
    cay_supervise_options options = {.max_restarts = 3,
                                     .backoff = CAY_MS(2),
                                     .max_backoff = CAY_MS(5),
                                     .healthy_after = TIMEOUT};
    first_start = cay_now();
    OK(cay_supervise(always_fail, cay_string_new("settings"), &options, on_restarts_exhausted, NULL,
                     NULL, NULL));
}

static void exit_with_first_message(void *unused) { cay_exit(receive_message(cay_self())); }

static void find_by_name(cay_port isolate, void *context) {
    cay_port bound_port;
    CHECK(!cay_lookup("service", &bound_port) && cay_port_equal(bound_port, isolate));
    log_event('r');
    send_int(bound_port, 9);
}

static void on_failure(cay_status reason, void *result, void *context) {
    CHECK(reason == CAY_KILLED);
    log_event('f');
}

static void on_finished(cay_status reason, void *result, void *context) {
    CHECK(reason == CAY_OK && result == cay_from_int(9));
    log_event('d');
}

SCENARIO(clients_find_a_restarted_isolate_by_name, "frd") {
    cay_supervise_options options = {
        .isolate.name = "service", .restarted = find_by_name, .failed = on_failure};
    cay_port first;
    OK(cay_supervise(exit_with_first_message, NULL, &options, on_finished, NULL, &first, NULL));
    OK(cay_kill(first));
}

SCENARIO(supervision_ends_with_a_cancel_or_a_stop, "c") {
    cay_port child;
    cay_task task;
    OK(cay_supervise(exit_with_first_message, NULL, NULL, check_completion,
                     EXPECT(CAY_CANCELLED, 'c'), &child, &task));
    OK(cay_cancel(task));
    CHECK(cay_join(child, TIMEOUT, NULL) == CAY_KILLED);
    OK(cay_supervise(listen_forever, NULL, NULL, NULL, NULL, NULL, NULL));
    OK(cay_stop(cay_self(), CAY_FOREVER));
}

static void supervise_without_callbacks(void *unused) {
    cay_supervise_options options = {.isolate.name = "failing", .max_restarts = 1, .backoff = 1};
    OK(cay_supervise(always_fail, cay_string_new("settings"), &options, NULL, NULL, NULL, NULL));
}

static void a_supervisor_prints_failures_that_have_no_callback(void **state) {
    start_stderr_capture();
    OK(cay_run(supervise_without_callbacks, NULL, NULL));
    assert_string_equal(finish_stderr_capture(),
                        "cay: isolate \"failing\" failed, and will be restarted: again\n"
                        "cay: isolate \"failing\" failed, and its supervisor gives up: again\n");
    scenario_assert_result("ii");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kill_ends_whatever_allocates_polls_or_blocks),
        cmocka_unit_test(a_stop_ends_cooperative_isolates_and_kills_the_rest),
        cmocka_unit_test(code_that_never_polls_is_not_cancelled),
        cmocka_unit_test(a_stop_delivers_what_waits_and_completes_calls),
        cmocka_unit_test(a_paused_isolate_queues_and_answers_pings),
        cmocka_unit_test(supervision_backs_off_and_gives_up),
        cmocka_unit_test(clients_find_a_restarted_isolate_by_name),
        cmocka_unit_test(supervision_ends_with_a_cancel_or_a_stop),
        cmocka_unit_test(a_supervisor_prints_failures_that_have_no_callback),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
