/* Supervising a group: the three strategies, giving up, stopping and cancelling. */
#include "tests/isolate/scenario.h"

enum { CHILD_COUNT = 4, FAILING_INDEX = 1, FAIL = 1, FINISH };

static cay_port inboxes[CHILD_COUNT];
static size_t last_restarted_index;

static void handle_command(void *command, void *) {
    if (cay_to_int(command) == FAIL) cay_fail("planned failure");
    cay_exit(NULL);
}

/* Logs its letter when it is stopped. */
static void run_child(void *letter) {
    cay_port found;
    OK(cay_lookup(cay_isolate_name(), &found));
    CHECK(cay_port_equal(found, cay_self()));
    OK(cay_listen(cay_self(), handle_command, NULL));
    OK(cay_on_stop(log_event_callback, EVENT(cay_to_int(letter))));
}

static void log_restart(size_t index, cay_port inbox, void *) {
    CHECK(!cay_port_equal(inbox, inboxes[index]));
    log_event((char)('A' + index));
    if (index == last_restarted_index) OK(cay_stop(cay_self(), TIMEOUT));
}

static void log_failure(size_t index, cay_status reason, void *) {
    CHECK(reason == CAY_FAILED);
    DETAIL_HAS("planned failure");
    CHECK(index == FAILING_INDEX);
}

static cay_task start_group(cay_group_options options, cay_entry *second, cay_status expected) {
    static const char *const names[CHILD_COUNT] = {"a", "b", "c", "d"};
    cay_child_spec children[CHILD_COUNT];
    for (int i = 0; i < CHILD_COUNT; i++)
        children[i] = (cay_child_spec){i == FAILING_INDEX ? second : run_child,
                                       cay_from_int('a' + i),
                                       {.name = names[i], .lightweight = i % 2}};
    if (!options.failed) options.failed = log_failure;
    options.stop_grace = TIMEOUT;
    cay_task task;
    OK(cay_supervise_group(children, CHILD_COUNT, &options, check_completion, EXPECT(expected, '.'),
                           inboxes, &task));
    return task;
}

static void fail_one_child(cay_restart_strategy strategy, size_t last_index) {
    last_restarted_index = last_index;
    start_group((cay_group_options){.strategy = strategy, .restarted = log_restart}, run_child,
                CAY_OK);
    send_int(inboxes[FAILING_INDEX], FAIL);
}

SCENARIO(one_for_one_restarts_the_failed_child, "Bdcba.") { fail_one_child(CAY_ONE_FOR_ONE, 1); }

SCENARIO(one_for_all_restarts_every_child, "dcaABCDdcba.") { fail_one_child(CAY_ONE_FOR_ALL, 3); }

SCENARIO(rest_for_one_restarts_the_later_children, "dcBCDdcba.") {
    fail_one_child(CAY_REST_FOR_ONE, 3);
}

static void fail_after_finish(cay_status, void *, void *) {
    send_int(inboxes[FAILING_INDEX], FAIL);
}

SCENARIO(a_finished_child_is_not_restarted, "daABDdba.") {
    last_restarted_index = 3;
    start_group((cay_group_options){.strategy = CAY_ONE_FOR_ALL, .restarted = log_restart},
                run_child, CAY_OK);
    OK(cay_watch(inboxes[2], fail_after_finish, NULL, NULL));
    send_int(inboxes[2], FINISH);
}

static void fail_at_start(void *) {
    log_event('f');
    cay_fail("planned failure");
}

SCENARIO(giving_up_stops_the_others_in_reverse_order, "fffdca.") {
    start_group((cay_group_options){.max_restarts = 2, .backoff = 1}, fail_at_start, CAY_FAILED);
}

static void stop_supervisor(size_t, cay_status, void *) { OK(cay_stop(cay_self(), TIMEOUT)); }

SCENARIO(a_stop_during_the_backoff_completes_the_task, "fdca.") {
    start_group(
        (cay_group_options){.backoff = TIMEOUT, .max_backoff = TIMEOUT, .failed = stop_supervisor},
        fail_at_start, CAY_STOPPED);
}

SCENARIO(cancelling_kills_every_child, ".") {
    OK(cay_cancel(start_group((cay_group_options){}, listen_forever, CAY_CANCELLED)));
    for (int i = 0; i < CHILD_COUNT; i++) CHECK(cay_join(inboxes[i], TIMEOUT, NULL) == CAY_KILLED);
}

/* The scenario would not end if the first child were left running. */
SCENARIO(an_invalid_group_is_rejected, "") {
    cay_child_spec children[] = {{.entry = listen_forever},
                                 {listen_forever, .message = cay_weak_new(cay_bytes_new(1))}};
    CHECK(cay_supervise_group(children, 2, NULL, NULL, NULL, NULL, NULL) == CAY_UNSENDABLE);
    CHECK(cay_supervise_group(children, 0, NULL, NULL, NULL, NULL, NULL) == CAY_INVALID);
    children[1].entry = NULL;
    CHECK(cay_supervise_group(children, 2, NULL, NULL, NULL, NULL, NULL) == CAY_INVALID);
    DETAIL_HAS("child 1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_for_one_restarts_the_failed_child),
        cmocka_unit_test(one_for_all_restarts_every_child),
        cmocka_unit_test(rest_for_one_restarts_the_later_children),
        cmocka_unit_test(a_finished_child_is_not_restarted),
        cmocka_unit_test(giving_up_stops_the_others_in_reverse_order),
        cmocka_unit_test(a_stop_during_the_backoff_completes_the_task),
        cmocka_unit_test(cancelling_kills_every_child),
        cmocka_unit_test(an_invalid_group_is_rejected),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
