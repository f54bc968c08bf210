/* Supervising and forwarding to so many isolates that quadratic work would exceed the timeouts. */
#include "tests/isolate/scenario.h"

#include <stdlib.h>

#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
enum { ISOLATE_COUNT = 2000 };
#else
enum { ISOLATE_COUNT = 100000 };
#endif

static const cay_isolate_options lightweight = {.lightweight = true};
static cay_port inboxes[ISOLATE_COUNT];
static size_t restart_count;
static uint64_t deadline;

static void count_restart(size_t, cay_port, void *) {
    if (++restart_count == ISOLATE_COUNT || !CHECK(cay_now() < deadline))
        OK(cay_stop(cay_self(), TIMEOUT));
}

static void start_group(cay_restart_strategy strategy) {
    restart_count = 0;
    deadline = cay_now() + TIMEOUT;
    cay_child_spec *children = calloc(ISOLATE_COUNT, sizeof *children);
    if (!children) cay_fail("cannot allocate the children");
    for (size_t i = 0; i < ISOLATE_COUNT; i++)
        children[i] = (cay_child_spec){.entry = listen_forever, .isolate = lightweight};
    cay_group_options options = {.strategy = strategy, .restarted = count_restart};
    OK(cay_supervise_group(children, ISOLATE_COUNT, &options, check_completion, EXPECT(CAY_OK, '.'),
                           inboxes, NULL));
    free(children);
}

static size_t killed_count;

static void kill_next_batch(void *) {
    for (int i = 0; i < ISOLATE_COUNT / 100; i++) OK(cay_kill(inboxes[killed_count++]));
    if (killed_count < ISOLATE_COUNT) OK(cay_after(CAY_MS(5), kill_next_batch, NULL, NULL));
}

SCENARIO(each_child_of_a_large_group_is_restarted, ".") {
    start_group(CAY_ONE_FOR_ONE);
    kill_next_batch(NULL);
}

SCENARIO(a_large_group_is_restarted_together, ".") {
    start_group(CAY_ONE_FOR_ALL);
    OK(cay_kill(inboxes[ISOLATE_COUNT / 2]));
}

static void scatter_request(void *request, void *) {
    for (size_t i = 0; i < ISOLATE_COUNT; i++)
        inboxes[i] = spawn_isolate_with(listen_forever, request, lightweight);
    for (size_t i = 0; i < ISOLATE_COUNT; i++) OK(cay_stop(inboxes[i], TIMEOUT));
}

static void run_router(void *) { OK(cay_listen(cay_self(), scatter_request, NULL)); }

SCENARIO(a_call_fails_when_the_last_of_many_holders_has_finished, "") {
    cay_port router = spawn_isolate(run_router, NULL);
    CHECK(cay_call_wait(router, NULL, TIMEOUT, NULL) == CAY_CLOSED);
    OK(cay_kill(router));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_child_of_a_large_group_is_restarted),
        cmocka_unit_test(a_large_group_is_restarted_together),
        cmocka_unit_test(a_call_fails_when_the_last_of_many_holders_has_finished),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
