/* An isolate whose packing fails, or would hide its size, still gets its collector's services. */
#include "support.h"

static void acknowledge(void *request, void *) { send_reply(request, nullptr); }

/* Frozen graphs. */

static size_t get_frozen_count(void) {
    cay_inspection *inspection;
    if (!OK(cay_inspect(&inspection))) return 0;
    size_t count = inspection->frozen_count;
    cay_inspection_free(inspection);
    return count;
}

/* A supervised child's message is pinned outside the contexts, so each attempt to pack fails. */
static void supervise_and_drop_frozen(void *) {
    OK(cay_supervise(listen_forever, cay_string_new("pinned"),
                     &(cay_supervise_options){.isolate.bond = CAY_DEPENDENT}, nullptr, nullptr,
                     nullptr, nullptr));
    OK(cay_freeze(cay_string_new("garbage"), &(void *){}));
    OK(cay_listen(cay_self(), acknowledge, nullptr));
}

SCENARIO(a_failed_pack_does_not_postpone_the_release_of_frozen_graphs, "") {
    cay_port isolate = spawn_lightweight(supervise_and_drop_frozen, nullptr);
    call_isolate(isolate, nullptr);
    for (uint64_t deadline = cay_now() + TIMEOUT;
         get_frozen_count() && CHECK(cay_now() < deadline);)
        usleep(10000);
}

/* The soft limit. */

static void evict_state(size_t, void *) {
    cay_set_state(nullptr);
    log_event('e');
}

static void exceed_soft_limit(void *has_buffer) {
    cay_set_state(has_buffer ? (void *)cay_buffer_new(200000) : cay_bytes_new(200000));
    cay_set_soft_limit(100000, evict_state, nullptr);
    OK(cay_listen(cay_self(), acknowledge, nullptr));
}

SCENARIO(a_cycle_in_idle_time_runs_the_soft_limit_callback, "e") {
    spawn_lightweight(exceed_soft_limit, nullptr);
    wait_for_event('e');
}

SCENARIO(native_bytes_count_against_the_soft_limit, "e") {
    cay_port isolate = spawn_lightweight(exceed_soft_limit, cay_from_int(1));
    wait_for_event('e');
    wait_until_parked_as(isolate, CAY_PACKED);
}

/* Native bytes. */

static void report_collection_count(void *request, void *) {
    send_reply(request, cay_from_int((int64_t)cay_stats().young_collections));
}

static void hold_large_buffer(void *) {
    cay_set_state(cay_buffer_new(100 << 20));
    OK(cay_listen(cay_self(), report_collection_count, nullptr));
}

SCENARIO(an_unpacked_buffer_triggers_no_collection, "") {
    cay_port isolate = spawn_lightweight(hold_large_buffer, nullptr);
    wait_until_parked_as(isolate, CAY_PACKED);
    void *first_count = call_isolate(isolate, nullptr);
    for (int i = 0; i < 3; i++) {
        wait_until_parked_as(isolate, CAY_PACKED);
        CHECK(call_isolate(isolate, nullptr) == first_count);
    }
}

/* Tasks. */

enum { BURST_TASK_COUNT = 1000 };

static void start_long_timer(void) {
    OK(cay_after(CAY_SECONDS(3600), log_event_callback, EVENT('x'), nullptr));
}

static void count_timer(void *) {
    static int fired_count;
    if (++fired_count < BURST_TASK_COUNT) return;
    start_long_timer();
    log_event('t');
}

static void start_timer_burst(void *) {
    start_long_timer();
    for (int i = 0; i < BURST_TASK_COUNT; i++) OK(cay_after(0, count_timer, nullptr, nullptr));
}

SCENARIO(an_isolate_is_packed_again_after_a_burst_of_tasks, "t") {
    cay_port isolate = spawn_lightweight(start_timer_burst, nullptr);
    wait_for_event('t');
    wait_until_parked_as(isolate, CAY_PACKED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_pack_does_not_postpone_the_release_of_frozen_graphs),
        cmocka_unit_test(a_cycle_in_idle_time_runs_the_soft_limit_callback),
        cmocka_unit_test(native_bytes_count_against_the_soft_limit),
        cmocka_unit_test(an_unpacked_buffer_triggers_no_collection),
        cmocka_unit_test(an_isolate_is_packed_again_after_a_burst_of_tasks)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
