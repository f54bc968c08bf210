/* Guards, cleanups, and masked failure. */
#include "tests/isolate/scenario.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>
#include <uv.h>

static const cay_isolate_options small_heap = {.heap.limit_bytes = 1 << 20};

static cay_status get_exit_status(cay_entry *entry) {
    return cay_join(spawn_isolate_with(entry, NULL, small_heap), TIMEOUT, NULL);
}

static void check_still_on_stack(void *local) {
    CHECK(*(int *)local == 17);
    log_event('2');
}

static void fail_in_cleanup(void *context) { cay_fail("second"); }

static void fail_with_cleanups(void *unused) {
    int local = 17;
    OK(cay_at_exit(log_event_callback, EVENT('5')));
    OK(cay_at_exit(fail_in_cleanup, NULL));
    OK(cay_at_exit(log_event_callback, EVENT('4')));
    OK(cay_defer(log_event_callback, EVENT('3')));
    OK(cay_defer(check_still_on_stack, &local));
    OK(cay_defer(log_event_callback, EVENT('!')));
    cay_undefer(false);
    OK(cay_defer(log_event_callback, EVENT('1')));
    cay_undefer(true);
    OK(cay_after(0, log_event_callback, EVENT('!'), NULL));
    cay_fail("first of %d", 2);
}

SCENARIO(cleanups_run_in_reverse_and_the_first_error_is_kept, "12345") {
    CHECK(get_exit_status(fail_with_cleanups) == CAY_FAILED);
    DETAIL_HAS("first of 2");
}

static void send_to_parent(void *text) {
    cay_collect();
    OK(cay_send_wait(cay_parent(), text, TIMEOUT));
}

static void register_cleanups(void *unused) {
    OK(cay_at_exit(send_to_parent, cay_string_new("goodbye")));
    OK(cay_defer(log_event_callback, EVENT('d')));
}

SCENARIO(cleanups_also_run_on_return_and_can_send, "d") {
    OK(get_exit_status(register_cleanups));
    CHECK(!strcmp(cay_chars(receive_message(cay_self())), "goodbye"));
}

static void read_out_of_range(void *unused) { cay_array_get(cay_array_new(1), 1); }

static void recover(void *unused) {
    CHECK(cay_try(fail_in_cleanup, NULL) == CAY_FAILED);
    DETAIL_HAS("second");
    CHECK(cay_try(read_out_of_range, NULL) == CAY_OUT_OF_RANGE);
    CHECK(cay_try(exhaust_memory, NULL) == CAY_NO_MEMORY);
    OK(cay_try(log_event_callback, EVENT('r')));
}

SCENARIO(a_try_recovers_from_what_would_end_the_isolate, "r") {
    OK(get_exit_status(recover));
    CHECK(get_exit_status(exhaust_memory) == CAY_NO_MEMORY &&
          get_exit_status(read_out_of_range) == CAY_OUT_OF_RANGE);
}

static void kill_self(void *unused) {
    OK(cay_defer(log_event_callback, EVENT('i')));
    OK(cay_kill(cay_self()));
    allocate_forever(NULL);
}

static void exit_now(void *unused) { cay_exit(NULL); }

static void try_to_survive_kill(void *unused) {
    OK(cay_defer(log_event_callback, EVENT('o')));
    NEVER_RETURNS(cay_try(kill_self, NULL));
}

static void try_to_survive_exit(void *unused) { NEVER_RETURNS(cay_try(exit_now, NULL)); }

static void exit_with_bad_result(void *unused) {
    cay_exit(cay_resource_new(NULL, NULL, &(cay_resource_options){.thread_bound = true}));
}

SCENARIO(kills_and_exits_pass_through_a_try, "io") {
    CHECK(get_exit_status(try_to_survive_kill) == CAY_KILLED);
    OK(get_exit_status(try_to_survive_exit));
    CHECK(get_exit_status(exit_with_bad_result) == CAY_UNSENDABLE);
}

static void exceed_limit(void) {
    cay_list *retained = cay_list_new();
    for (int i = 0; i < 1500; i++) cay_list_push(retained, cay_bytes_new(1000));
    log_event('o');
}

static void exceed_limit_while_masked(void *unused) {
    cay_hold_failure();
    cay_hold_failure();
    exceed_limit();
    cay_allow_failure();
    log_event('h');
    cay_allow_failure();
    log_event('!');
}

static void try_exceeding_limit(void *unused) {
    CHECK(cay_try(exceed_limit_while_masked, NULL) == CAY_NO_MEMORY);
}

static void kill_self_while_masked(void *unused) {
    cay_hold_failure();
    OK(cay_kill(cay_self()));
    CHECK(cay_receive(cay_self(), TIMEOUT, &unused) == CAY_KILLED);
    log_event('k');
    cay_allow_failure();
    log_event('!');
}

SCENARIO(a_masked_failure_is_raised_when_unmasked, "ohohk") {
    CHECK(get_exit_status(exceed_limit_while_masked) == CAY_NO_MEMORY);
    OK(get_exit_status(try_exceeding_limit));
    CHECK(get_exit_status(kill_self_while_masked) == CAY_KILLED);
}

static uv_timer_t raw_timer;

static void exceed_limit_in_libuv(uv_timer_t *timer) {
    exceed_limit();
    CHECK(cay_guarded(log_event_callback, EVENT('!')) == CAY_NO_MEMORY);
}

static void fail_guarded_in_libuv(uv_timer_t *timer) {
    CHECK(cay_guarded(fail_in_cleanup, NULL) == CAY_FAILED);
    log_event('g');
}

static void start_raw_timer(uv_timer_cb callback) {
    uv_loop_t *loop;
    if (!OK(cay_loop(&loop))) return;
    uv_timer_init(loop, &raw_timer);
    uv_timer_start(&raw_timer, callback, 1, 100000);
}

static void exceed_limit_later(void *unused) { start_raw_timer(exceed_limit_in_libuv); }
static void fail_later(void *unused) { start_raw_timer(fail_guarded_in_libuv); }

SCENARIO(nothing_unwinds_through_libuv, "og") {
    CHECK(get_exit_status(exceed_limit_later) == CAY_NO_MEMORY);
    CHECK(get_exit_status(fail_later) == CAY_FAILED);
}

SCENARIO(a_message_past_the_limit_fails_only_its_receiver, "") {
    cay_port child = spawn_isolate_with(listen_forever, NULL, small_heap);
    OK(cay_send(child, cay_bytes_new(2 << 20)));
    CHECK(cay_join(child, TIMEOUT, NULL) == CAY_NO_MEMORY);
}

static void open_port_outside(void) { open_port(NULL, NULL, 0); }

static void fail_unguarded(void) {
    if (!cay_attach(NULL)) cay_fail("unguarded");
}

static void expect_abort(void (*misuse)(void), const char *message) {
    start_stderr_capture();
    pid_t child = fork();
    if (!child) {
        misuse();
        _exit(0);
    }
    int status;
    waitpid(child, &status, 0);
    assert_non_null(strstr(finish_stderr_capture(), message));
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

static void misuse_is_named(void **state) {
    expect_abort(open_port_outside, "cay_port_open was called on a thread that is not an isolate");
    expect_abort(fail_unguarded, "cay_fail has no guard");
}

static void wait_briefly(void *unused) {
    void *message;
    CHECK(cay_receive(cay_self(), CAY_US(10), &message) == CAY_TIMED_OUT);
    log_event('w');
}

static void register_failing_cleanup(void *unused) {
    OK(cay_at_exit(wait_briefly, NULL));
    OK(cay_at_exit(fail_in_cleanup, NULL));
}

SCENARIO(a_cleanup_can_block_after_another_has_failed, "w") {
    CHECK(get_exit_status(register_failing_cleanup) == CAY_FAILED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cleanups_run_in_reverse_and_the_first_error_is_kept),
        cmocka_unit_test(cleanups_also_run_on_return_and_can_send),
        cmocka_unit_test(a_try_recovers_from_what_would_end_the_isolate),
        cmocka_unit_test(kills_and_exits_pass_through_a_try),
        cmocka_unit_test(a_masked_failure_is_raised_when_unmasked),
        cmocka_unit_test(nothing_unwinds_through_libuv),
        cmocka_unit_test(a_message_past_the_limit_fails_only_its_receiver),
        cmocka_unit_test(misuse_is_named),
        cmocka_unit_test(a_cleanup_can_block_after_another_has_failed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
