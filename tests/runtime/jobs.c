/* Isolation between jobs, the bounds on their messages and results, and nested jobs. */
#include "tests/isolate/scenario.h"

#include <pthread.h>
#include <unistd.h>

static const cay_run_options one_worker = {.workers = 1};
static const cay_run_options small_bound = {.workers = 2, .offload_bound = 1 << 20};

static cay_slot slot;
static void *root_range[1];
static pthread_t first_thread;

static void fail_on_pause(const cay_pause_info *, void *) { CHECK(!has_event('1')); }
static void fail_on_eviction(size_t, void *) { CHECK(!has_event('1')); }
static void log_destruction(void *) { log_event('r'); }

static void check_state_is_set(void *) { CHECK(cay_state()); }

static void *change_settings(void *) {
    OK(cay_defer(check_state_is_set, NULL));
    first_thread = pthread_self();
    cay_set_state(cay_string_new("state"));
    cay_slot_set(&slot, cay_string_new("slot"));
    OK(cay_roots_add(root_range, 1));
    root_range[0] = cay_resource_new(NULL, log_destruction, NULL);
    cay_observe_pauses(fail_on_pause, NULL);
    cay_set_soft_limit(1, fail_on_eviction, NULL);
    CHECK(cay_send((cay_port){}, NULL) != CAY_OK);
    log_event('1');
    return NULL;
}

static __attribute__((noinline, no_sanitize_address)) void scrub_stack(void) {
    char frames[16 << 10];
    explicit_bzero(frames, sizeof frames);
}

static void *check_settings(void *) {
    CHECK(pthread_equal(first_thread, pthread_self()));
    CHECK(!cay_state() && !cay_slot_get(&slot) && !*cay_error_detail());
    cay_set_state(cay_bytes_new(100));
    scrub_stack();
    cay_collect();
    cay_poll();
    log_event('2');
    return NULL;
}

SCENARIO_WITH(a_job_sees_no_setting_of_the_previous_one, &one_worker, CAY_OK, "1r2") {
    OK(cay_offload_wait(change_settings, NULL, TIMEOUT, NULL));
    OK(cay_offload_wait(check_settings, NULL, TIMEOUT, NULL));
}

static void *wait_for_go(void *) {
    wait_for_event('g');
    return NULL;
}

static cay_buffer *create_frozen_buffer(size_t bytes) {
    cay_buffer *buffer = cay_buffer_new(bytes);
    cay_buffer_freeze(buffer);
    return buffer;
}

static int count_accepted_jobs(size_t buffer_bytes, bool is_shared) {
    cay_buffer *shared = create_frozen_buffer(buffer_bytes);
    int count = 0;
    while (count < 100 &&
           !cay_offload(wait_for_go, is_shared ? shared : create_frozen_buffer(buffer_bytes), NULL,
                        NULL))
        count++;
    return count;
}

SCENARIO_WITH(a_frozen_buffer_is_charged_once, &small_bound, CAY_OK, "g") {
    CHECK(count_accepted_jobs(512 << 10, true) == 100);
    CHECK(count_accepted_jobs(200 << 10, false) <= 3);
    log_event('g');
}

SCENARIO_WITH(a_frozen_buffer_may_exceed_the_bound, &small_bound, CAY_OK, "g") {
    CHECK(count_accepted_jobs(2 << 20, true) == 100);
    CHECK(count_accepted_jobs(2 << 20, false) == 0);
    log_event('g');
}

enum { RESULT_COUNT = 200, RESULT_BYTES = 100 << 10 };
static atomic_int started_count, delivered_count;

static void *render(void *) {
    int start_position = started_count++;
    /* Half of the bound is five results; each worker may add one, and one is being delivered. */
    CHECK(start_position - delivered_count <= 10);
    return cay_bytes_new(RESULT_BYTES);
}

static void save_result(cay_status status, void *result, void *) {
    CHECK(!status && cay_length(result) == RESULT_BYTES);
    usleep(200);
    if (++delivered_count == RESULT_COUNT) log_event('d');
}

static void *return_message(void *message) { return message; }

static void offload_from_child(void *) {
    OK(cay_offload(return_message, NULL, check_completion, EXPECT(CAY_OK, 'c')));
}

static void *submit_renders(void *) {
    started_count = delivered_count = 0;
    for (int i = 0; i < RESULT_COUNT; i++) OK(cay_offload(render, NULL, save_result, NULL));
    return NULL;
}

SCENARIO_WITH(undelivered_results_defer_only_their_submitters_jobs, &small_bound, CAY_OK, "cd") {
    submit_renders(NULL);
    OK(cay_join(spawn_isolate(offload_from_child, NULL), TIMEOUT, NULL));
    OK(cay_offload_wait(return_message, NULL, TIMEOUT, NULL));
}

SCENARIO_WITH(an_isolate_can_end_with_deferred_jobs, &small_bound, CAY_OK, "") {
    submit_renders(NULL);
    OK(cay_offload_wait(return_message, NULL, TIMEOUT, NULL));
    cay_exit(NULL);
}

SCENARIO_WITH(a_job_completes_after_the_callbacks_of_its_own_jobs, &small_bound, CAY_OK, "dj") {
    OK(cay_offload(submit_renders, NULL, check_completion, EXPECT(CAY_OK, 'j')));
}

static atomic_int active_count;

static void *compute_fibonacci(void *n) {
    /* A chain of waiting ancestors for the one running job. */
    CHECK(++active_count <= 12);
    void *results[2] = {n, cay_from_int(0)};
    for (int i = 0; cay_to_int(n) > 1 && i < 2; i++)
        OK(cay_offload_wait(compute_fibonacci, cay_from_int(cay_to_int(n) - 1 - i), TIMEOUT,
                            &results[i]));
    active_count--;
    return cay_from_int(cay_to_int(results[0]) + cay_to_int(results[1]));
}

static void check_fibonacci(cay_status status, void *result, void *) {
    CHECK(!status && cay_to_int(result) == 55);
}

SCENARIO_WITH(waiting_jobs_need_threads_only_for_their_depth, &one_worker, CAY_OK, "") {
    for (int i = 0; i < 15; i++)
        OK(cay_offload(compute_fibonacci, cay_from_int(10), check_fibonacci, NULL));
}

static void *poll_until_killed(void *) {
    OK(cay_defer(log_event_callback, EVENT('k')));
    log_event('s');
    for (uint64_t deadline = cay_now() + TIMEOUT; CHECK(cay_now() < deadline); usleep(100))
        cay_poll();
    return NULL;
}

static void *wait_for_nested_job(void *) {
    NEVER_RETURNS(cay_offload_wait(poll_until_killed, NULL, CAY_FOREVER, NULL));
    return NULL;
}

SCENARIO_WITH(cancelling_a_job_cancels_its_nested_jobs, &one_worker, CAY_OK, "sk") {
    cay_task task;
    OK(cay_offload_with(wait_for_nested_job, NULL, NULL, NULL, NULL, &task));
    wait_for_event('s');
    OK(cay_cancel(task));
    wait_for_event('k');
}

SCENARIO(a_blocking_offload_times_out, "g") {
    void *result = cay_from_int(1);
    CHECK(cay_offload_wait(wait_for_go, NULL, CAY_MS(2), &result) == CAY_TIMED_OUT && !result);
    DETAIL_HAS("cay_offload_wait");
    log_event('g');
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_sees_no_setting_of_the_previous_one),
        cmocka_unit_test(a_frozen_buffer_is_charged_once),
        cmocka_unit_test(a_frozen_buffer_may_exceed_the_bound),
        cmocka_unit_test(undelivered_results_defer_only_their_submitters_jobs),
        cmocka_unit_test(an_isolate_can_end_with_deferred_jobs),
        cmocka_unit_test(a_job_completes_after_the_callbacks_of_its_own_jobs),
        cmocka_unit_test(waiting_jobs_need_threads_only_for_their_depth),
        cmocka_unit_test(cancelling_a_job_cancels_its_nested_jobs),
        cmocka_unit_test(a_blocking_offload_times_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
