/* Offloaded jobs complete exactly once, whatever they do. */
#include "tests/isolate/scenario.h"

static const cay_run_options one_worker = {
    .workers = 1, .worker_heap.limit_bytes = 1 << 20, .offload_bound = 10000};

static void *format_number(void *number) {
    return cay_string_format("%d", (int)cay_to_int(number));
}

enum { JOBS = 2000 };
static int completions;

static void check_formatted(cay_status status, void *result, void *expected) {
    CHECK(status == CAY_OK && !cay_string_compare(result, expected));
    if (++completions == JOBS) log_event('d');
}

SCENARIO(each_job_completes_once_and_never_inline, "d") {
    for (int i = 0; i < JOBS; i++)
        OK(cay_offload(format_number, cay_from_int(i), check_formatted,
                       format_number(cay_from_int(i))));
    CHECK(completions == 0);
}

static void *fail_job(void *unused) { cay_fail("bad job"); }

static void *exhaust_job_memory(void *unused) {
    exhaust_memory(NULL);
    return NULL;
}

static void *return_unsendable(void *unused) {
    return cay_resource_new(NULL, NULL, &(cay_resource_options){.thread_bound = true});
}

static void *exit_early(void *message) { cay_exit(message); }

static void *leak_state(void *unused) {
    spawn_isolate(listen_forever, NULL);
    open_port(log_event_handler, EVENT('!'), 0);
    send_int(cay_self(), 1);
    OK(cay_after(0, log_event_callback, EVENT('!'), NULL));
    return NULL;
}

static void *check_no_leaked_state(void *message) {
    CHECK(cay_receive(cay_self(), 0, &message) == CAY_TIMED_OUT);
    return NULL;
}

static void expect_seven(cay_status status, void *result, void *context) {
    CHECK(status == CAY_OK && result == cay_from_int(7));
    log_event('e');
}

SCENARIO_WITH(a_failed_job_does_not_affect_the_next, &one_worker, CAY_OK, "fmueln") {
    OK(cay_offload(fail_job, NULL, check_completion, EXPECT(CAY_FAILED, 'f')));
    OK(cay_offload(exhaust_job_memory, NULL, check_completion, EXPECT(CAY_NO_MEMORY, 'm')));
    OK(cay_offload(return_unsendable, NULL, check_completion, EXPECT(CAY_UNSENDABLE, 'u')));
    OK(cay_offload(exit_early, cay_from_int(7), expect_seven, NULL));
    OK(cay_offload(leak_state, NULL, check_completion, EXPECT(CAY_OK, 'l')));
    OK(cay_offload(check_no_leaked_state, NULL, check_completion, EXPECT(CAY_OK, 'n')));
}

static void *run_until_cancelled(void *unused) {
    OK(cay_defer(log_event_callback, EVENT('u')));
    send_int(cay_parent(), 0);
    poll_forever(NULL);
    return NULL;
}

static void *must_not_run(void *unused) {
    log_event('!');
    return NULL;
}

SCENARIO_WITH(jobs_are_cancelled_waiting_or_running, &one_worker, CAY_OK, "uwrn") {
    cay_task running, waiting;
    OK(cay_offload_with(run_until_cancelled, NULL, check_completion, EXPECT(CAY_CANCELLED, 'r'),
                        NULL, &running));
    OK(cay_offload_with(must_not_run, NULL, check_completion, EXPECT(CAY_CANCELLED, 'w'), NULL,
                        &waiting));
    OK(cay_offload(format_number, NULL, check_completion, EXPECT(CAY_OK, 'n')));
    receive_message(cay_self());
    OK(cay_cancel(waiting));
    OK(cay_cancel(running));
    wait_for_event('u');
}

enum { RACE_ROUNDS = 1000 };
static int started_rounds, completed_count, cancelled_count;

static void on_race_job_done(cay_status status, void *result, void *expected);

/* Cancels one job after a delay that varies, while the next job waits for the same worker. */
static void start_race_round(void) {
    cay_task task;
    OK(cay_offload_with(format_number, NULL, on_race_job_done, cay_from_int(CAY_CANCELLED), NULL,
                        &task));
    OK(cay_offload(format_number, NULL, on_race_job_done, cay_from_int(CAY_OK)));
    for (uint64_t deadline = cay_now() + 10 * started_rounds++; cay_now() < deadline;) continue;
    OK(cay_cancel(task));
}

static void on_race_job_done(cay_status status, void *result, void *expected) {
    CHECK(status == (cay_status)cay_to_int(expected));
    ++*(status ? &cancelled_count : &completed_count);
    if (!status && started_rounds < RACE_ROUNDS) start_race_round();
    if (completed_count == RACE_ROUNDS && cancelled_count == RACE_ROUNDS) log_event('d');
}

SCENARIO_WITH(a_late_cancel_never_reaches_the_next_job, &one_worker, CAY_OK, "d") {
    start_race_round();
}

SCENARIO_WITH(waiting_jobs_are_bounded_and_end_with_their_caller, &one_worker, CAY_OK, "u") {
    OK(cay_offload(run_until_cancelled, NULL, check_completion, EXPECT(CAY_OK, '!')));
    receive_message(cay_self());
    OK(cay_offload(must_not_run, cay_buffer_new(20000), NULL, NULL));
    cay_buffer *rejected = cay_buffer_new(100);
    CHECK(cay_offload(must_not_run, rejected, NULL, NULL) == CAY_FULL &&
          cay_length(rejected) == 100);
    cay_exit(NULL);
}

enum { STEPS = 5000 };
static int latest_step, reports;

static void *count_up(void *unused) {
    for (int i = 1; i <= STEPS; i++) {
        OK(cay_progress(port_message_new(cay_parent(), i)));
        if (i == STEPS / 2) log_event('h');
    }
    return NULL;
}

static void on_progress(void *value, void *context) {
    CHECK(((port_message *)value)->number > latest_step);
    latest_step = ((port_message *)value)->number;
    reports++;
}

static void check_progress(cay_status status, void *result, void *context) {
    CHECK(status == CAY_OK && latest_step == STEPS && reports <= STEPS / 2 + 1);
    log_event('d');
}

SCENARIO(progress_coalesces_and_the_last_comes_before_completion, "hd") {
    cay_offload_options options = {.progress = on_progress};
    OK(cay_offload_with(count_up, NULL, check_progress, NULL, &options, NULL));
    CHECK(cay_progress(NULL) == CAY_INVALID);
    wait_for_event('h');
}

static void *rendezvous(void *index) {
    if (index) wait_for_event('a');
    log_event(index ? 'b' : 'a');
    wait_for_event('b');
    return NULL;
}

SCENARIO_WITH(workers_run_concurrently, &(cay_run_options){.workers = 2}, CAY_OK, "ab") {
    OK(cay_offload(rendezvous, cay_from_int(1), NULL, NULL));
    OK(cay_offload(rendezvous, NULL, NULL, NULL));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_job_completes_once_and_never_inline),
        cmocka_unit_test(a_failed_job_does_not_affect_the_next),
        cmocka_unit_test(jobs_are_cancelled_waiting_or_running),
        cmocka_unit_test(a_late_cancel_never_reaches_the_next_job),
        cmocka_unit_test(waiting_jobs_are_bounded_and_end_with_their_caller),
        cmocka_unit_test(progress_coalesces_and_the_last_comes_before_completion),
        cmocka_unit_test(workers_run_concurrently),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
