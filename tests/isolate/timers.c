/* Timers, and the libuv loop beside them. */
#include "tests/isolate/scenario.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <uv.h>

enum { TIMERS = 500 };

/* Each deadline lies between these, as the clock moves while the timer is set. */
static struct timer_record {
    uint64_t earliest, latest;
    cay_task task;
    bool cancelled;
} timer_records[TIMERS];

static uint64_t latest_deadline;
static int timers_left;

static void check_timer(void *context) {
    const struct timer_record *timer_record = context;
    CHECK(!timer_record->cancelled && cay_now() >= timer_record->earliest &&
          timer_record->latest >= latest_deadline);
    if (timer_record->earliest > latest_deadline) latest_deadline = timer_record->earliest;
    CHECK(cay_after(0, nullptr, nullptr, nullptr) == CAY_INVALID);
    CHECK(cay_cancel(timer_record->task) == CAY_NOT_FOUND);
    CHECK(strstr(cay_error_detail(), "`callback` is NULL"));
    if (!--timers_left) log_event('d');
}

SCENARIO(timers_run_in_order_never_early_and_not_once_cancelled, "d") {
    unsigned seed = 1;
    for (struct timer_record *timer_record = timer_records; timer_record < timer_records + TIMERS;
         timer_record++) {
        uint64_t delay = CAY_US(rand_r(&seed) % 20000);
        timer_record->earliest = cay_now() + delay;
        OK(cay_after(delay, check_timer, timer_record, &timer_record->task));
        timer_record->latest = cay_now() + delay;
    }
    for (struct timer_record *timer_record = timer_records; timer_record < timer_records + TIMERS;
         timer_record++) {
        timer_record->cancelled = rand_r(&seed) % 3 == 0;
        if (timer_record->cancelled) OK(cay_cancel(timer_record->task));
        timers_left += !timer_record->cancelled;
    }
}

static cay_task ticker;

static void count_down(void *context) {
    cay_collect();
    log_event('t');
    if (!--((port_message *)context)->number) OK(cay_cancel(ticker));
}

SCENARIO(a_repeating_timer_keeps_its_context_and_can_cancel_itself, "ttt") {
    OK(cay_every(CAY_MS(1), count_down, port_message_new(cay_self(), 3), &ticker));
    cay_task background;
    OK(cay_every(CAY_FOREVER - 1, log_event_callback, EVENT('!'), &background));
    OK(cay_task_keep_alive(background, false));
}

static uv_timer_t raw_timer;

static void rearm_until_served(void *context) {
    if (!has_event('m')) OK(cay_after(0, rearm_until_served, NULL, NULL));
}

static void send_from_libuv(uv_timer_t *timer) {
    log_event('u');
    send_int(cay_self(), 0);
}

static void receive_once(void *message, void *context) {
    log_event('m');
    OK(cay_listen(cay_self(), NULL, NULL));
}

static void start_raw_timer(uv_timer_cb callback) {
    uv_loop_t *loop;
    if (!OK(cay_loop(&loop))) return;
    uv_timer_init(loop, &raw_timer);
    uv_timer_start(&raw_timer, callback, 2, 0);
}

SCENARIO(a_timer_that_sets_itself_starves_neither_libuv_nor_ports, "um") {
    OK(cay_listen(cay_self(), receive_once, NULL));
    start_raw_timer(send_from_libuv);
    rearm_until_served(NULL);
}

static void send_continuously(void *unused) {
    while (!has_event('u')) send_int(cay_parent(), 0);
}

static void on_libuv_timer(uv_timer_t *timer) { log_event('u'); }

SCENARIO(steady_messages_do_not_starve_libuv, "u") {
    listen_forever(NULL);
    OK(cay_port_keep_alive(cay_self(), false));
    OK(cay_watch(spawn_isolate(send_continuously, NULL), NULL, NULL, NULL));
    start_raw_timer(on_libuv_timer);
}

static void set_timer_from_libuv(uv_timer_t *timer) {
    OK(cay_after(CAY_MS(1), log_event_callback, EVENT('t'), NULL));
}

SCENARIO(libuv_handles_keep_an_isolate_alive_until_they_stop, "t") {
    start_raw_timer(set_timer_from_libuv);
}

SCENARIO(running_out_of_descriptors_is_a_status, "") {
    struct rlimit original, lowered;
    getrlimit(RLIMIT_NOFILE, &original);
    lowered = original;
    int before = count_directory_entries("/proc/self/fd");
    cay_status status = CAY_NO_DESCRIPTORS;
    uv_loop_t *loop;
    for (lowered.rlim_cur = 3; status == CAY_NO_DESCRIPTORS; lowered.rlim_cur++) {
        CHECK(count_directory_entries("/proc/self/fd") == before);
        setrlimit(RLIMIT_NOFILE, &lowered);
        status = cay_loop(&loop);
        setrlimit(RLIMIT_NOFILE, &original);
    }
    CHECK(status == CAY_OK && lowered.rlim_cur > 5);
}

static void on_buffer_freed(void *context) { log_event('f'); }

SCENARIO(an_idle_isolate_frees_its_last_message, "fk") {
    static char bytes[16 << 20];
    cay_port child =
        spawn_isolate_with(listen_forever, NULL, (cay_isolate_options){.bond = CAY_DEPENDENT});
    OK(cay_post_buffer(child, bytes, sizeof bytes, on_buffer_freed, NULL, 0));
    wait_for_event('f');
    log_event('k');
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timers_run_in_order_never_early_and_not_once_cancelled),
        cmocka_unit_test(a_repeating_timer_keeps_its_context_and_can_cancel_itself),
        cmocka_unit_test(a_timer_that_sets_itself_starves_neither_libuv_nor_ports),
        cmocka_unit_test(steady_messages_do_not_starve_libuv),
        cmocka_unit_test(libuv_handles_keep_an_isolate_alive_until_they_stop),
        cmocka_unit_test(running_out_of_descriptors_is_a_status),
        cmocka_unit_test(an_idle_isolate_frees_its_last_message),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
