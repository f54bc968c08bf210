/* Lightweight isolates share threads without making each other wait. Each scenario would deadlock,
 * not merely slow down, if the scheduler broke its promise. */
#include "support.h"

#include <pthread.h>
#include <uv.h>

static atomic_int arrived_count;

static int count_hogs(void) { return (int)uv_available_parallelism() * 3; }

static void reply_with_body(void *request, void *) {
    send_reply(request, ((cay_request *)request)->body);
}

static void serve_echo(void *) { OK(cay_listen(cay_self(), reply_with_body, nullptr)); }

/* More isolates than cores each stay in one callback until a further one has run. */
static void run_hogs(cay_entry *hog) {
    arrived_count = 0;
    for (int i = 0; i < count_hogs(); i++) spawn_lightweight(hog, nullptr);
    for (uint64_t deadline = cay_now() + TIMEOUT;
         arrived_count < count_hogs() && CHECK(cay_now() < deadline);)
        usleep(500);
    CHECK(call_isolate(spawn_lightweight(serve_echo, nullptr), cay_from_int(1)) == cay_from_int(1));
    log_event('r');
}

static void compute_until_released(void *) {
    arrived_count++;
    while (!has_event('r')) continue;
}

static void sleep_until_released(void *) {
    arrived_count++;
    wait_for_event('r');
}

static void block_until_killed(void *) {
    arrived_count++;
    block_forever(nullptr);
}

static void send_to_self(void *, void *) { OK(cay_send(cay_self(), nullptr)); }

static void keep_busy(void *) {
    arrived_count++;
    OK(cay_listen(cay_self(), send_to_self, nullptr));
    send_to_self(nullptr, nullptr);
}

static void return_ball(void *message, void *) {
    cay_status status = cay_send(((port_message *)message)->port, port_message_new(cay_self(), 0));
    CHECK(status == CAY_OK || status == CAY_CLOSED);
}

static void play_second(void *) { OK(cay_listen(cay_self(), return_ball, nullptr)); }

static void play_forever(void *) {
    arrived_count++;
    play_second(nullptr);
    OK(cay_send(spawn_lightweight(play_second, nullptr), port_message_new(cay_self(), 0)));
}

static void spawn_successor(void *generation) {
    arrived_count += !generation;
    if (!has_event('r'))
        spawn_isolate_with(spawn_successor, cay_from_int(1),
                           (cay_isolate_options){.lightweight = true});
}

SCENARIO(long_callbacks_delay_nobody, "r") { run_hogs(compute_until_released); }
SCENARIO(system_calls_delay_nobody, "r") { run_hogs(sleep_until_released); }
SCENARIO(blocking_calls_delay_nobody, "r") { run_hogs(block_until_killed); }
SCENARIO(endless_backlogs_starve_nobody, "r") { run_hogs(keep_busy); }
SCENARIO(endless_ping_pong_starves_nobody, "r") { run_hogs(play_forever); }
SCENARIO(endless_spawning_starves_nobody, "r") { run_hogs(spawn_successor); }

static void log_message(void *, void *) { log_event('w'); }

static void await_message(void *) { OK(cay_listen(cay_self(), log_message, nullptr)); }

static void wake_then_wait(void *message) {
    OK(cay_send(((port_message *)message)->port, nullptr));
    wait_for_event('w');
}

SCENARIO(an_isolate_in_the_lifo_slot_does_not_wait_for_its_sender, "w") {
    cay_port receiver = spawn_lightweight(await_message, nullptr);
    wait_until_parked_as(receiver, CAY_PACKED);
    OK(cay_join(spawn_lightweight(wake_then_wait, port_message_new(receiver, 0)), TIMEOUT,
                nullptr));
}

static void call_down(void *depth) {
    void *result = cay_from_int(0);
    if (cay_to_int(depth))
        OK(cay_join(spawn_lightweight(call_down, cay_from_int(cay_to_int(depth) - 1)), TIMEOUT,
                    &result));
    cay_exit(cay_from_int(cay_to_int(result) + 1));
}

SCENARIO(a_chain_of_blocking_calls_gets_a_thread_for_each, "") {
    void *result = nullptr;
    OK(cay_join(spawn_lightweight(call_down, cay_from_int(40)), TIMEOUT, &result));
    CHECK(result == cay_from_int(41));
}

static void report_to_parent(void *number) { OK(cay_send_wait(cay_parent(), number, TIMEOUT)); }

static void report_later(void *number) {
    OK(cay_after(CAY_MS(1 + cay_to_int(number) % 20), report_to_parent, number, nullptr));
}

SCENARIO(many_isolates_each_get_their_timer, "") {
    constexpr int64_t count = 20000;
    for (int i = 0; i < count; i++) spawn_lightweight(report_later, cay_from_int(i));
    int64_t sum = 0;
    for (int i = 0; i < count; i++) sum += receive_int(cay_self());
    CHECK(sum == count * (count - 1) / 2);
}

/* Isolates that need a thread. */

static pthread_t bound_thread;

static void check_thread(void *) { CHECK(pthread_equal(bound_thread, pthread_self())); }

static void reply_on_thread(void *request, void *) {
    check_thread(nullptr);
    send_reply(request, nullptr);
}

static void bind_to_thread(void *uses_loop) {
    bound_thread = pthread_self();
    uv_loop_t *loop;
    if (uses_loop)
        OK(cay_loop(&loop));
    else
        cay_set_state(
            cay_resource_new(nullptr, check_thread, &(cay_resource_options){.thread_bound = true}));
    OK(cay_listen(cay_self(), reply_on_thread, nullptr));
}

SCENARIO(a_loop_or_a_thread_bound_resource_keeps_the_thread, "") {
    for (int uses_loop = 0; uses_loop < 2; uses_loop++) {
        cay_port isolate = spawn_lightweight(bind_to_thread, uses_loop ? cay_from_int(1) : nullptr);
        for (int i = 0; i < 10; i++) {
            wait_until_parked_as(isolate, CAY_OWN_THREAD);
            call_isolate(isolate, nullptr);
        }
        OK(cay_kill(isolate));
        CHECK(cay_join(isolate, TIMEOUT, nullptr) == CAY_KILLED);
    }
}

static void start_and_end(void *) { call_isolate(spawn_lightweight(serve_echo, nullptr), nullptr); }

static void the_threads_end_with_the_run(void **) {
    int thread_count = count_directory_entries("/proc/self/task");
    scenario_run(start_and_end, nullptr, CAY_OK, "");
    /* A joined thread stays in /proc for a moment. */
    for (int i = 0; i < 5000 && count_directory_entries("/proc/self/task") > thread_count; i++)
        usleep(1000);
    assert_true(count_directory_entries("/proc/self/task") <= thread_count);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_callbacks_delay_nobody),
        cmocka_unit_test(system_calls_delay_nobody),
        cmocka_unit_test(blocking_calls_delay_nobody),
        cmocka_unit_test(endless_backlogs_starve_nobody),
        cmocka_unit_test(endless_ping_pong_starves_nobody),
        cmocka_unit_test(endless_spawning_starves_nobody),
        cmocka_unit_test(an_isolate_in_the_lifo_slot_does_not_wait_for_its_sender),
        cmocka_unit_test(a_chain_of_blocking_calls_gets_a_thread_for_each),
        cmocka_unit_test(many_isolates_each_get_their_timer),
        cmocka_unit_test(a_loop_or_a_thread_bound_resource_keeps_the_thread),
        cmocka_unit_test(the_threads_end_with_the_run)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
