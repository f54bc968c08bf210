/* A cooperative job is never unwound by a cancellation or its memory limit. */
#include "tests/isolate/scenario.h"

static const cay_offload_options cooperative = {.cooperative = true};

static void poll_and_allocate(void *) {
    cay_poll();
    for (int i = 0; i < 1000; i++) cay_keep(cay_bytes_new(100));
    log_event('t');
}

static void *run_until_cancelled(void *) {
    CHECK(!cay_is_cancelled());
    log_event('s');
    void *message;
    CHECK(cay_receive(cay_self(), TIMEOUT, &message) == CAY_KILLED);
    CHECK(cay_is_cancelled());
    OK(cay_try(poll_and_allocate, nullptr));
    OK(cay_progress(cay_from_int(1)));
    log_event('r');
    return cay_string_new("dropped");
}

SCENARIO(test_cancelled_job_runs_to_its_end, "strc") {
    cay_task job;
    OK(cay_offload_with(run_until_cancelled, nullptr, check_completion, EXPECT(CAY_CANCELLED, 'c'),
                        &cooperative, &job));
    wait_for_event('s');
    OK(cay_cancel(job));
    wait_for_event('r');
}

static void *allocate_until_cancelled(void *) {
    cay_list *list = cay_list_new();
    while (!cay_is_cancelled()) cay_list_push(list, cay_bytes_new(1000));
    log_event('r');
    return nullptr;
}

static const cay_run_options small_workers = {.worker_heap.limit_bytes = 1 << 20};

SCENARIO_WITH(test_memory_limit_fails_job_after_it_returns, &small_workers, CAY_OK, "rm") {
    OK(cay_offload_with(allocate_until_cancelled, nullptr, check_completion,
                        EXPECT(CAY_NO_MEMORY, 'm'), &cooperative, nullptr));
}

static void *exhaust_first_item(void *item, size_t index, void *) {
    return index ? item : allocate_until_cancelled(nullptr);
}

SCENARIO_WITH(test_parallel_map_drops_result_of_interrupted_item, &small_workers, CAY_OK, "r") {
    cay_parallel_options options = {.cooperative = true};
    CHECK(cay_parallel_map_wait(exhaust_first_item, cay_from_int(100), &options, TIMEOUT,
                                nullptr) == CAY_NO_MEMORY);
}

static void *index_badly(void *) { return cay_array_get(cay_array_new(1), 1); }

SCENARIO(test_bad_index_still_fails_job, "i") {
    OK(cay_offload_with(index_badly, nullptr, check_completion, EXPECT(CAY_OUT_OF_RANGE, 'i'),
                        &cooperative, nullptr));
}

static void *return_message(void *message) { return message; }

static void log_completion(cay_status status, void *, void *) { log_event(status ? 'c' : 'o'); }

SCENARIO(test_on_cancel_runs_only_for_cancelled_job, "xco") {
    cay_offload_options options = {.on_cancel = log_event_callback};
    cay_task job;
    OK(cay_offload_with(return_message, nullptr, log_completion, EVENT('x'), &options, &job));
    OK(cay_cancel(job));
    OK(cay_offload_with(return_message, nullptr, log_completion, EVENT('!'), &options, nullptr));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_cancelled_job_runs_to_its_end),
        cmocka_unit_test(test_memory_limit_fails_job_after_it_returns),
        cmocka_unit_test(test_parallel_map_drops_result_of_interrupted_item),
        cmocka_unit_test(test_bad_index_still_fails_job),
        cmocka_unit_test(test_on_cancel_runs_only_for_cancelled_job),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
