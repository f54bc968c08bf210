/* Fault-injection test cases with forwarded and gathered calls, named isolates, supervised groups
 * and the ordered shutdown. */
#include "test_cases.h"

enum { CHAIN_LENGTH = 5, SMALL_BOUND = 512, FROZEN_BYTES = 4096, SEND_COUNT = 20 };

static const cay_isolate_options dependent = {.bond = CAY_DEPENDENT};

/* A reply that cannot be allocated fails the call. */
static void echo_request(void *message, void *) {
    if (cay_as(cay_request, message)) cay_reply(message, ((cay_request *)message)->body);
}

static void run_echo(void *) { REQUIRE_OK(cay_listen(cay_self(), echo_request, NULL)); }

static void reply_once(void *request) { echo_request(request, NULL); }

static void forward_request(void *request, void *) {
    REQUIRE_OK(cay_spawn(reply_once, request, NULL, NULL));
}

static void run_router(void *) { REQUIRE_OK(cay_listen(cay_self(), forward_request, NULL)); }

static void check_results(cay_status status, void *results, void *) {
    REQUIRE_OK(status);
    for (size_t i = 0; i < cay_length(results); i++) {
        const cay_call_result *result = cay_array_get(results, i);
        REQUIRE_OK(result->status);
        chain_check(result->value, CHAIN_LENGTH);
    }
    record_checkpoint();
}

static cay_array *create_bodies(void) {
    cay_array *bodies = cay_array_new(2);
    for (size_t i = 0; i < 2; i++) cay_array_set(bodies, i, chain_new(CHAIN_LENGTH));
    return bodies;
}

void test_calls(void *) {
    cay_port servers[2];
    cay_isolate_options small = {.bond = CAY_DEPENDENT, .inbox_bound = SMALL_BOUND};
    REQUIRE_OK(cay_spawn(run_echo, NULL, &small, &servers[0]));
    REQUIRE_OK(cay_spawn(run_router, NULL, &dependent, &servers[1]));
    cay_buffer *shared = cay_buffer_new(FROZEN_BYTES);
    cay_buffer_freeze(shared);
    for (int i = 0; i < SEND_COUNT; i++) REQUIRE_OK(cay_send_wait(servers[0], shared, CAY_FOREVER));

    cay_array *results;
    cay_status status = cay_call_all_wait(servers, 2, create_bodies(), CAY_FOREVER, &results);
    check_results(status, results, NULL);
    REQUIRE_OK(cay_call_all(servers, 2, create_bodies(), CAY_FOREVER, check_results, NULL, NULL));
}

static void run_session(void *) {
    run_echo(NULL);
    REQUIRE_OK(cay_set_idle_timeout(CAY_SECONDS(600)));
}

static void stop_after_restart(size_t index, cay_port, void *) {
    if (index != 1) return;
    record_checkpoint();
    REQUIRE_OK(cay_stop(cay_self(), CAY_FOREVER));
}

static void ignore_failure(size_t, cay_status, void *) {}

/* An injected fault may come during the shutdown, where it fails a child. */
static void on_group_done(cay_status status, void *, void *) {
    if (!cay_stopping()) REQUIRE_OK(status);
}

void test_services(void *) {
    void *reply;
    REQUIRE_OK(cay_call_named_wait("session", run_session, NULL, chain_new(CHAIN_LENGTH),
                                   CAY_FOREVER, &reply));
    chain_check(reply, CHAIN_LENGTH);

    cay_child_spec children[] = {{.entry = run_echo, .isolate.name = "first"},
                                 {.entry = run_echo, .message = cay_string_new("second")}};
    cay_group_options options = {.strategy = CAY_ONE_FOR_ALL,
                                 .backoff = 1,
                                 .restarted = stop_after_restart,
                                 .failed = ignore_failure};
    cay_port inboxes[2];
    REQUIRE_OK(cay_supervise_group(children, 2, &options, on_group_done, NULL, inboxes, NULL));
    REQUIRE_OK(cay_kill(inboxes[0]));
}
