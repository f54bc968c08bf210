/* Parallel map and reduce. */
#include "tests/isolate/scenario.h"

#include <unistd.h>

static const cay_run_options three_workers = {.workers = 3}, one_worker = {.workers = 1};
#define PARALLEL_SCENARIO(name, events) SCENARIO_WITH(name, &three_workers, CAY_OK, events)

/* The items from `first` to `end` - 1. Joining two is associative and not commutative. */
CAY_RECORD(interval, CAY_FIELD(size_t, first), CAY_FIELD(size_t, end));

static void *map_to_interval(void *item, size_t index, void *expects_frozen) {
    CHECK(cay_is_int(item)
              ? cay_to_int(item) == (int64_t)index
              : ((interval *)item)->first == index && cay_is_frozen(item) == !!expects_frozen);
    interval *result = cay_new(interval);
    result->first = index;
    result->end = index + 1;
    return result;
}

static void *join_intervals(void *left, void *right, void *) {
    CHECK(((interval *)left)->end == ((interval *)right)->first);
    ((interval *)left)->end = ((interval *)right)->end;
    return left;
}

static void check_map_and_reduce(const void *items, size_t count) {
    cay_parallel_options options = {.argument = cay_is_frozen(items) ? cay_from_int(1) : NULL};
    void *result;
    if (!OK(cay_parallel_map_wait(map_to_interval, items, &options, TIMEOUT, &result))) return;
    CHECK(cay_length(result) == count);
    for (size_t i = 0; i < count; i++) CHECK(((interval *)cay_array_get(result, i))->first == i);
    options.reduce = join_intervals;
    OK(cay_parallel_map_wait(map_to_interval, items, &options, TIMEOUT, &result));
    CHECK(count ? !((interval *)result)->first && ((interval *)result)->end == count : !result);
}

PARALLEL_SCENARIO(every_kind_of_input_is_mapped_and_reduced_in_order, "") {
    static const size_t counts[] = {0, 1, 2, 3, 4, 191, 193, 512, 513, 1536, 20011};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        cay_list *list = cay_list_new();
        for (size_t j = 0; j < counts[i]; j++)
            cay_list_push(list, map_to_interval(cay_from_int((int64_t)j), j, NULL));
        const void *inputs[] = {cay_from_int((int64_t)counts[i]), list, cay_list_to_array(list)};
        for (size_t j = 0; j < 3; j++) {
            void *frozen;
            check_map_and_reduce(inputs[j], counts[i]);
            if (j && OK(cay_freeze(inputs[j], &frozen))) check_map_and_reduce(frozen, counts[i]);
        }
    }
}

static void *add_integers(void *left, void *right, void *) {
    return cay_from_int(cay_to_int(left) + cay_to_int(right));
}

static atomic_int mapped_count;

/* Item 0 returns only once the other workers have taken nearly all of its worker's share. */
static void *wait_for_other_items(void *item, size_t index, void *) {
    for (uint64_t deadline = cay_now() + TIMEOUT;
         !index && mapped_count < 2990 && CHECK(cay_now() < deadline);)
        usleep(100);
    mapped_count++;
    return item;
}

PARALLEL_SCENARIO(one_slow_item_does_not_hold_up_the_rest, "") {
    void *sum;
    OK(cay_parallel_map_wait(wait_for_other_items, cay_from_int(3000),
                             &(cay_parallel_options){.reduce = add_integers}, TIMEOUT, &sum));
    CHECK(cay_to_int(sum) == 2999 * 3000 / 2);
}

static void *wait_for_release(void *) {
    wait_for_event('m');
    return NULL;
}

PARALLEL_SCENARIO(a_map_completes_while_other_workers_are_busy, "m") {
    for (int i = 0; i < 2; i++) OK(cay_offload(wait_for_release, NULL, NULL, NULL));
    check_map_and_reduce(cay_from_int(1000), 1000);
    log_event('m');
}

static void *report_on_odd_items(void *item, size_t index, void *) {
    for (int i = 1; index % 2 && i <= 5; i++) OK(cay_progress(cay_from_int(i)));
    if (!index) CHECK(cay_progress(cay_string_new("text")) == CAY_INVALID);
    return item;
}

static void record_progress(void *sum, void *context) {
    interval *seen = context;
    CHECK((size_t)cay_to_int(sum) > seen->end);
    seen->end = (size_t)cay_to_int(sum);
}

static void check_final_progress(cay_status status, void *result, void *context) {
    CHECK(!status && cay_length(result) == 10000 && ((interval *)context)->end == 5000 + 5 * 5000);
    log_event('d');
}

PARALLEL_SCENARIO(progress_is_summed_over_the_items, "d") {
    OK(cay_parallel_map(report_on_odd_items, cay_from_int(10000), check_final_progress,
                        cay_new(interval), &(cay_parallel_options){.progress = record_progress},
                        NULL));
}

static void *fail_or_poll(void *, size_t index, void *how) {
    if (!index && how == cay_from_int(1)) cay_fail("item %zu is bad", index);
    if (!index && how == cay_from_int(2)) cay_exit(NULL);
    for (;; usleep(100)) cay_poll();
}

static void *fail_to_reduce(void *, void *, void *) { cay_fail("cannot reduce"); }

PARALLEL_SCENARIO(failure_timeout_and_cancellation_end_every_worker, "c") {
    void *result, *items = cay_from_int(1000);
    CHECK(cay_parallel_map_wait(fail_or_poll, items,
                                &(cay_parallel_options){.argument = cay_from_int(1)}, TIMEOUT,
                                &result) == CAY_FAILED &&
          !result);
    DETAIL_HAS("item 0 is bad");
    CHECK(cay_parallel_map_wait(fail_or_poll, items,
                                &(cay_parallel_options){.argument = cay_from_int(2)}, TIMEOUT,
                                &result) == CAY_FAILED);
    DETAIL_HAS("cay_exit");
    CHECK(cay_parallel_map_wait(map_to_interval, items,
                                &(cay_parallel_options){.reduce = fail_to_reduce}, TIMEOUT,
                                &result) == CAY_FAILED);
    CHECK(cay_parallel_map_wait(fail_or_poll, items, NULL, CAY_MS(5), &result) == CAY_TIMED_OUT);
    cay_task task;
    OK(cay_parallel_map(fail_or_poll, items, check_completion, EXPECT(CAY_CANCELLED, 'c'), NULL,
                        &task));
    OK(cay_cancel(task));
    check_map_and_reduce(items, 1000);
}

static void *count_leaves(void *, size_t, void *depth) {
    void *count = cay_from_int(1);
    cay_parallel_options options = {.reduce = add_integers,
                                    .argument = cay_from_int(cay_to_int(depth) - 1)};
    if (cay_to_int(depth))
        OK(cay_parallel_map_wait(count_leaves, cay_from_int(4), &options, TIMEOUT, &count));
    return count;
}

SCENARIO_WITH(maps_nest_on_one_worker, &one_worker, CAY_OK, "") {
    CHECK(cay_to_int(count_leaves(NULL, 0, cay_from_int(4))) == 256);
}

PARALLEL_SCENARIO(maps_nest_on_several_workers, "") {
    CHECK(cay_to_int(count_leaves(NULL, 0, cay_from_int(5))) == 1024);
}

PARALLEL_SCENARIO(bad_input_is_rejected_before_any_item_runs, "") {
    void *result;
    CHECK(cay_parallel_map_wait(NULL, cay_from_int(1), NULL, TIMEOUT, &result) == CAY_INVALID);
    const void *inputs[] = {NULL, cay_from_int(-1), cay_map_new(), &inputs[1]};
    for (size_t i = 0; i < 4; i++)
        CHECK(cay_parallel_map_wait(fail_or_poll, inputs[i], NULL, TIMEOUT, &result) ==
              CAY_INVALID);
    CHECK(cay_parallel_map_wait(fail_or_poll, cay_from_int(INT64_C(1) << 50), NULL, TIMEOUT,
                                &result) == CAY_NO_MEMORY);
    cay_array *items = cay_array_new(100);
    cay_array_set(items, 70, cay_weak_new(NULL));
    CHECK(cay_parallel_map_wait(fail_or_poll, items, NULL, TIMEOUT, &result) == CAY_UNSENDABLE);
    DETAIL_HAS("index 70");
    cay_buffer *buffer = cay_buffer_new(10);
    CHECK(cay_parallel_map_wait(fail_or_poll, cay_from_int(5),
                                &(cay_parallel_options){.argument = buffer}, TIMEOUT,
                                &result) == CAY_UNSENDABLE);
    CHECK(cay_length(buffer) == 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_input_is_mapped_and_reduced_in_order),
        cmocka_unit_test(one_slow_item_does_not_hold_up_the_rest),
        cmocka_unit_test(a_map_completes_while_other_workers_are_busy),
        cmocka_unit_test(progress_is_summed_over_the_items),
        cmocka_unit_test(failure_timeout_and_cancellation_end_every_worker),
        cmocka_unit_test(maps_nest_on_one_worker),
        cmocka_unit_test(maps_nest_on_several_workers),
        cmocka_unit_test(bad_input_is_rejected_before_any_item_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
