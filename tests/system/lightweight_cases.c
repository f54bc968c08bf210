/* The fault-injection test case for lightweight isolates: the scheduler's threads, packing, timers,
 * a hand-off and the shared poller. */
#include "test_cases.h"

static void on_timer(void *context) { chain_check(context, 5); }

static void on_accepted(cay_status, cay_resource *, void *) {}

static void on_request(void *message, void *context) {
    chain_check(context, 20);
    cay_set_state(chain_new(2000)); /* too large to pack */
    cay_status status = cay_ping_wait(cay_parent(), CAY_FOREVER);
    if (status != CAY_CLOSED) REQUIRE_OK(status);
    cay_exit(context);
}

static void start_child(void *state) {
    cay_resource *listener;
    REQUIRE_OK(cay_socket_listen("127.0.0.1:0", &listener));
    REQUIRE_OK(cay_accept(listener, on_accepted, nullptr, nullptr));
    REQUIRE_OK(cay_after(CAY_SECONDS(60), on_timer, chain_new(5), nullptr));
    REQUIRE_OK(cay_listen(cay_self(), on_request, state));
}

void test_lightweight(void *) {
    cay_port child;
    REQUIRE_OK(cay_spawn(start_child, chain_new(20),
                         &(cay_isolate_options){.lightweight = true, .bond = CAY_DEPENDENT},
                         &child));
    /* If the child has failed, the join reports why. */
    cay_status status = cay_ping_wait(child, CAY_FOREVER);
    if (!status) status = cay_send(child, nullptr);
    if (status != CAY_CLOSED) REQUIRE_OK(status);
    void *result;
    REQUIRE_OK(cay_join(child, CAY_FOREVER, &result));
    chain_check(result, 20);
    record_checkpoint();
}
