/* Attached isolates, in a GLib main loop, a foreign libuv loop, and pumped by hand. */
#include "tests/isolate/scenario.h"

#include <glib-unix.h>
#include <poll.h>
#include <unistd.h>
#include <uv.h>

enum { MESSAGES = 2000 };
static int received;
static uv_timer_t raw_timer;

static void send_all(void *unused) {
    for (int i = 0; i < MESSAGES; i++) {
        if (i % 100 == 0) usleep(500);
        send_int(cay_parent(), i);
    }
}

static void *return_message(void *message) { return message; }

static void on_libuv_timer(uv_timer_t *timer) { log_event('u'); }

static void on_job_done(cay_status status, void *result, void *with_libuv) {
    log_event('j');
    uv_loop_t *loop;
    if (!with_libuv || !OK(cay_loop(&loop))) return;
    uv_timer_init(loop, &raw_timer);
    uv_timer_start(&raw_timer, on_libuv_timer, 2, 0);
}

static void on_timer(void *with_libuv) {
    log_event('t');
    OK(cay_offload(return_message, NULL, on_job_done, with_libuv));
}

static void count_message(void *message, void *with_libuv) {
    CHECK(cay_to_int(message) == received++);
    if (received < MESSAGES) return;
    log_event('m');
    OK(cay_listen(cay_self(), NULL, NULL));
    OK(cay_after(CAY_MS(2), on_timer, with_libuv, NULL));
}

/* Messages, then a timer, then a job, then perhaps a libuv timer: each must wake the host. */
static void start_event_sequence(bool with_libuv) {
    received = 0;
    OK(cay_listen(cay_self(), count_message, with_libuv ? cay_from_int(1) : NULL));
    spawn_isolate(send_all, NULL);
}

static int get_timeout_ms(void) {
    uint64_t timeout = cay_pump_timeout();
    return timeout == CAY_FOREVER ? -1 : (int)((timeout + CAY_MS(1) - 1) / CAY_MS(1));
}

static gboolean glib_prepare(GSource *source, gint *timeout) {
    *timeout = get_timeout_ms();
    return *timeout == 0;
}

static gboolean glib_check(GSource *source) { return cay_pump_timeout() == 0; }

static gboolean glib_dispatch(GSource *source, GSourceFunc callback, gpointer loop) {
    OK(cay_pump(CAY_US(100)));
    if (!cay_has_work()) g_main_loop_quit(loop);
    return G_SOURCE_CONTINUE;
}

static void a_glib_main_loop_hosts_an_isolate(void **state) {
    OK(cay_attach(NULL));
    start_event_sequence(true);
    int descriptor;
    OK(cay_pump_descriptor(&descriptor));
    GMainLoop *loop = g_main_loop_new(NULL, FALSE);
    GSourceFuncs hooks = {.prepare = glib_prepare, .check = glib_check, .dispatch = glib_dispatch};
    GSource *source = g_source_new(&hooks, sizeof *source);
    g_source_add_unix_fd(source, descriptor, G_IO_IN);
    g_source_set_callback(source, NULL, loop, NULL);
    g_source_attach(source, NULL);
    g_main_loop_run(loop);
    g_source_destroy(source);
    g_source_unref(source);
    g_main_loop_unref(loop);
    OK(cay_detach());
    scenario_assert_result("mtju");
}

static struct {
    uv_loop_t loop;
    uv_poll_t poll;
    uv_async_t async;
    uv_timer_t timer;
} host;

static void pump_on_timer(uv_timer_t *timer) {
    OK(cay_pump(CAY_US(100)));
    int timeout = get_timeout_ms();
    if (timeout >= 0) uv_timer_start(&host.timer, pump_on_timer, timeout ? timeout : 1, 0);
    if (!cay_has_work()) uv_stop(&host.loop);
}

static void pump_on_poll(uv_poll_t *poll, int status, int events) { pump_on_timer(NULL); }
static void pump_on_async(uv_async_t *async) { pump_on_timer(NULL); }
static void wake_libuv(void *async) { uv_async_send(async); }
static void close_handle(uv_handle_t *handle, void *context) { uv_close(handle, NULL); }

static void run_in_libuv(bool by_descriptor) {
    uv_loop_init(&host.loop);
    uv_timer_init(&host.loop, &host.timer);
    uv_async_init(&host.loop, &host.async, pump_on_async);
    cay_attach_options options = {.wake = wake_libuv, .wake_context = &host.async};
    OK(cay_attach(by_descriptor ? NULL : &options));
    int descriptor;
    if (by_descriptor && OK(cay_pump_descriptor(&descriptor))) {
        uv_poll_init(&host.loop, &host.poll, descriptor);
        uv_poll_start(&host.poll, UV_READABLE, pump_on_poll);
    }
    start_event_sequence(by_descriptor);
    uv_run(&host.loop, UV_RUN_DEFAULT);
    if (by_descriptor) uv_poll_stop(&host.poll);
    OK(cay_detach());
    uv_walk(&host.loop, close_handle, NULL);
    uv_run(&host.loop, UV_RUN_DEFAULT);
    CHECK(!uv_loop_close(&host.loop));
}

static void a_foreign_libuv_loop_hosts_an_isolate(void **state) {
    run_in_libuv(true);
    scenario_assert_result("mtju");
    run_in_libuv(false);
    scenario_assert_result("mtj");
}

static bool is_readable(int descriptor, int wait_ms) {
    return poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, wait_ms) == 1;
}

static void on_readable(uv_poll_t *watcher, int status, int events) {
    log_event('r');
    uv_poll_stop(watcher);
}

static void the_descriptor_is_readable_only_with_pending_work(void **state) {
    int descriptor, fds[2];
    OK(cay_attach(NULL));
    OK(cay_pump_descriptor(&descriptor));
    OK(cay_listen(cay_self(), log_event_handler, EVENT('m')));
    OK(cay_pump(CAY_FOREVER));
    CHECK(!is_readable(descriptor, 0) && cay_pump_timeout() > 0);
    send_int(cay_self(), 1);
    CHECK(is_readable(descriptor, 0) && cay_pump_timeout() == 0);
    OK(cay_pump(CAY_FOREVER));

    uv_loop_t *loop;
    uv_poll_t watcher;
    CHECK(!pipe(fds));
    OK(cay_loop(&loop));
    uv_poll_init(loop, &watcher, fds[0]);
    uv_poll_start(&watcher, UV_READABLE, on_readable);
    OK(cay_pump(CAY_FOREVER));
    CHECK(!is_readable(descriptor, 0));
    CHECK(write(fds[1], "", 1) == 1 && is_readable(descriptor, 0));
    OK(cay_pause(cay_self()));
    OK(cay_pump(CAY_FOREVER));
    CHECK(!is_readable(descriptor, 0) && !has_event('r'));
    OK(cay_resume(cay_self()));
    OK(cay_pump(CAY_FOREVER));
    OK(cay_detach());
    close(fds[0]);
    close(fds[1]);
    scenario_assert_result("mr");
}

static void a_pump_obeys_its_time_limit_but_makes_progress(void **state) {
    OK(cay_attach(NULL));
    OK(cay_listen(cay_self(), log_event_handler, EVENT('m')));
    for (int i = 0; i < 3; i++) send_int(cay_self(), i);
    for (int i = 0; i < 3; i++) {
        CHECK(cay_pump_timeout() == 0);
        OK(cay_pump(0));
        log_event('|');
    }
    OK(cay_detach());
    scenario_assert_result("m|m|m|");
}

static void open_dialog(void *message, void *other) {
    log_event('(');
    send_int(((port_message *)other)->port, 0);
    OK(cay_pump(CAY_FOREVER));
    CHECK(cay_detach() == CAY_INVALID);
    log_event(')');
}

static void a_callback_can_pump_again(void **state) {
    OK(cay_attach(NULL));
    OK(cay_listen(cay_self(), open_dialog,
                  port_message_new(open_port(log_event_handler, EVENT('o'), 0), 0)));
    for (int i = 0; i < 2; i++) send_int(cay_self(), i);
    OK(cay_pump(CAY_FOREVER));
    OK(cay_detach());
    scenario_assert_result("(o)(o)");
}

static void watch_parent(void *unused) {
    CHECK(cay_join(cay_parent(), TIMEOUT, NULL) == CAY_NO_MEMORY);
    log_event('w');
}

static void an_attached_isolate_past_its_limit_fails_at_its_pump(void **state) {
    OK(cay_attach(&(cay_attach_options){.run.main.heap.limit_bytes = 1 << 20}));
    CHECK(cay_attach(NULL) == CAY_INVALID);
    spawn_isolate_with(watch_parent, NULL, (cay_isolate_options){.bond = CAY_INDEPENDENT});
    spawn_isolate_with(listen_forever, NULL, (cay_isolate_options){.bond = CAY_INDEPENDENT});
    OK(cay_at_exit(log_event_callback, EVENT('x')));
    cay_list *retained = cay_list_new();
    for (int i = 0; i < 1500; i++) cay_list_push(retained, cay_bytes_new(1000));
    log_event('o');
    CHECK(cay_pump_timeout() == 0 && cay_pump(0) == CAY_NO_MEMORY);
    wait_for_event('w');
    CHECK(cay_length(retained) == 1500 && cay_pump(0) == CAY_NO_MEMORY);
    CHECK(cay_after(0, log_event_callback, NULL, NULL) == CAY_CLOSED);
    CHECK(cay_detach() == CAY_NO_MEMORY);
    scenario_assert_result("oxw");
}

static void a_stop_reaches_the_host_as_a_status(void **state) {
    OK(cay_attach(NULL));
    OK(cay_listen(cay_self(), log_event_handler, EVENT('m')));
    send_int(cay_self(), 0);
    OK(cay_stop(cay_self(), TIMEOUT));
    CHECK(cay_pump(CAY_FOREVER) == CAY_STOPPED);
    OK(cay_detach());
    scenario_assert_result("m");
}

static void log_ready(int events, void *event) { log_event_callback(event); }

static void ready_descriptors_are_served_round_robin(void **state) {
    enum { PIPES = 3 };
    int fds[PIPES][2];
    OK(cay_attach(NULL));
    for (int i = 0; i < PIPES; i++) {
        CHECK(!pipe(fds[i]) && write(fds[i][1], "", 1) == 1);
        OK(cay_watch_descriptor(fds[i][0], CAY_READABLE, log_ready, EVENT('a' + i), NULL));
    }
    for (int i = 0; i < 2 * PIPES; i++) {
        OK(cay_pump(0));
        log_event('|');
    }
    OK(cay_detach());
    for (int i = 0; i < PIPES; i++) CHECK(!close(fds[i][0]) && !close(fds[i][1]));
    scenario_assert_result("a|b|c|a|b|c|");
}

static void stop_listening(int events, void *unused) { OK(cay_listen(cay_self(), NULL, NULL)); }

static void keep_sending(void *deadline, void *write_end) {
    if (!has_event('w')) CHECK(write((int)cay_to_int(write_end), "", 1) == 1);
    if (!has_event('w')) log_event('w');
    if (CHECK(cay_now() < (uint64_t)cay_to_int(deadline))) OK(cay_send(cay_self(), deadline));
}

static void a_long_pump_serves_descriptors_between_messages(void **state) {
    int fds[2];
    CHECK(!pipe(fds));
    OK(cay_attach(NULL));
    OK(cay_watch_descriptor(fds[0], CAY_READABLE, stop_listening, NULL, NULL));
    OK(cay_listen(cay_self(), keep_sending, cay_from_int(fds[1])));
    send_int(cay_self(), (int64_t)(cay_now() + TIMEOUT));
    OK(cay_pump(CAY_FOREVER));
    OK(cay_detach());
    CHECK(!close(fds[0]) && !close(fds[1]));
    scenario_assert_result("w");
}

#define CHECK_REJECTS(function, ...)                                                               \
    CHECK(function(__VA_ARGS__) == CAY_INVALID && DETAIL_HAS(#function ": `"))

static void a_null_required_argument_is_named(void **state) {
    OK(cay_attach(NULL));
    cay_resource *listener;
    OK(cay_socket_listen("127.0.0.1:0", &listener));
    CHECK_REJECTS(cay_run, NULL, NULL, NULL);
    CHECK_REJECTS(cay_spawn, NULL, NULL, NULL, NULL);
    CHECK_REJECTS(cay_try, NULL, NULL);
    CHECK_REJECTS(cay_guarded, NULL, NULL);
    CHECK_REJECTS(cay_loop, NULL);
    CHECK_REJECTS(cay_pump_descriptor, NULL);
    CHECK_REJECTS(cay_port_open, NULL, NULL, NULL, NULL);
    CHECK_REJECTS(cay_receive, cay_self(), 0, NULL);
    CHECK_REJECTS(cay_lookup, "name", NULL);
    CHECK_REJECTS(cay_inspect, NULL);
    CHECK_REJECTS(cay_inspection_write, NULL, NULL);
    CHECK_REJECTS(cay_descriptor_adopt, -1, NULL);
    CHECK_REJECTS(cay_socket_listen, "127.0.0.1:0", NULL);
    CHECK_REJECTS(cay_socket_address, listener, NULL);
    CHECK_REJECTS(cay_socket_peer, listener, NULL);
    CHECK_REJECTS(cay_stream_write, (cay_stream){0}, NULL, 1);
    CHECK_REJECTS(cay_stream_detach, (cay_stream){0}, 0, NULL);
    OK(cay_detach());
    scenario_assert_result("");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_glib_main_loop_hosts_an_isolate),
        cmocka_unit_test(a_foreign_libuv_loop_hosts_an_isolate),
        cmocka_unit_test(the_descriptor_is_readable_only_with_pending_work),
        cmocka_unit_test(a_pump_obeys_its_time_limit_but_makes_progress),
        cmocka_unit_test(a_callback_can_pump_again),
        cmocka_unit_test(an_attached_isolate_past_its_limit_fails_at_its_pump),
        cmocka_unit_test(a_stop_reaches_the_host_as_a_status),
        cmocka_unit_test(ready_descriptors_are_served_round_robin),
        cmocka_unit_test(a_long_pump_serves_descriptors_between_messages),
        cmocka_unit_test(a_null_required_argument_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
