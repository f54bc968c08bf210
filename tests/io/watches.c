/* Watching descriptors, signals and paths. */
#include "harness.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <uv.h>

static void record_events(int events, void *probe) { *(int *)probe |= events; }

static void a_descriptor_is_reported_until_cancelled(void **state) {
    int fds[2], readable = 0, writable = 0;
    cay_task reading, writing;
    assert_int_equal(pipe(fds), 0);
    assert_ok(cay_watch_descriptor(fds[0], CAY_READABLE, record_events, &readable, &reading));
    assert_ok(cay_watch_descriptor(fds[1], CAY_WRITABLE, record_events, &writable, &writing));
    assert_status(cay_watch_descriptor(fds[0], CAY_READABLE, record_events, NULL, NULL),
                  CAY_EXISTS);
    PUMP_UNTIL(writable == CAY_WRITABLE);
    assert_int_equal(readable, 0);
    assert_ok(cay_cancel(writing));
    writable = 0;
    write_text(fds[1], "x");
    PUMP_UNTIL(readable == CAY_READABLE);
    assert_int_equal(writable, 0);
    assert_true(cay_has_work());
    assert_ok(cay_cancel(reading));
    assert_status(cay_cancel(reading), CAY_NOT_FOUND);
    pump_briefly();
    assert_false(cay_has_work());
    assert_int_equal(close(fds[0]) | close(fds[1]), 0);
}

static void an_error_is_reported_repeatedly(void **state) {
    int fds[2];
    assert_int_equal(pipe(fds), 0);
    close(fds[0]);
    int events = 0;
    cay_task watch;
    assert_ok(cay_watch_descriptor(fds[1], CAY_WRITABLE, record_events, &events, &watch));
    for (int i = 0; i < 2; i++, events = 0) PUMP_UNTIL(events == CAY_WRITABLE);
    assert_ok(cay_cancel(watch));
    close(fds[1]);
}

static void bad_watches_are_refused(void **state) {
    int closed = open("/dev/null", O_RDONLY);
    close(closed);
    assert_status(cay_watch_descriptor(closed, CAY_READABLE, record_events, NULL, NULL),
                  CAY_INVALID);
    assert_status(cay_watch_descriptor(-1, CAY_READABLE, record_events, NULL, NULL), CAY_INVALID);
    assert_status(cay_watch_descriptor(0, 0, record_events, NULL, NULL), CAY_INVALID);
    assert_status(cay_watch_signal(SIGKILL, increment_count, NULL, NULL), CAY_INVALID);
    assert_status(cay_watch_signal(NSIG, increment_count, NULL, NULL), CAY_INVALID);
    assert_status(cay_watch_signal(SIGUSR1, NULL, NULL, NULL), CAY_INVALID);
    pump_briefly();
    assert_false(cay_has_work());
}

static void exit_isolate(void *context) { cay_exit(cay_from_int(SIGUSR1)); }

static void wait_for_signal(void *unused) {
    if (cay_watch_signal(SIGUSR1, exit_isolate, NULL, NULL) || cay_send(cay_parent(), NULL))
        cay_fail("%s", cay_error_detail());
}

static cay_port start_waiter(void) {
    cay_port waiter;
    void *ready;
    assert_ok(cay_spawn(wait_for_signal, NULL, NULL, &waiter));
    assert_ok(cay_receive(cay_self(), TIMEOUT, &ready));
    return waiter;
}

static volatile sig_atomic_t own_handler_calls;

static void own_handler(int fd) { own_handler_calls++; }

static void every_watch_gets_a_signal_and_the_handler_is_restored(void **state) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = own_handler}, NULL);
    int calls = 0;
    cay_task watch;
    assert_ok(cay_watch_signal(SIGUSR1, increment_count, &calls, &watch));
    cay_port waiter = start_waiter();
    raise(SIGUSR1);
    void *result;
    assert_ok(cay_join(waiter, TIMEOUT, &result));
    assert_int_equal(cay_to_int(result), SIGUSR1);
    PUMP_UNTIL(calls == 1);
    raise(SIGUSR1);
    PUMP_UNTIL(calls == 2);
    assert_ok(cay_cancel(watch));
    assert_int_equal(own_handler_calls, 0);
    raise(SIGUSR1);
    assert_int_equal(own_handler_calls, 1);
}

static void a_watch_does_not_outlast_a_stop(void **state) {
    cay_port waiter = start_waiter();
    assert_ok(cay_stop(waiter, TIMEOUT));
    assert_ok(cay_join(waiter, TIMEOUT, NULL));
}

static void on_uv_signal(uv_signal_t *handle, int) { increment_count(handle->data); }

static sighandler_t get_handler(int signal_number) {
    struct sigaction action;
    sigaction(signal_number, nullptr, &action);
    return action.sa_handler;
}

/* Each order of starting and of stopping, under each kind of previous action. */
static void a_watch_and_a_uv_signal_coexist(void **state) {
    const sighandler_t previous_handlers[] = {SIG_DFL, SIG_IGN, own_handler};
    uv_loop_t *loop;
    assert_ok(cay_loop(&loop));
    for (int variant = 0; variant < 12; variant++) {
        bool starts_first = variant & 1, stops_first = variant & 2;
        signal(SIGUSR2, previous_handlers[variant / 4]);
        int watch_count = 0, uv_count = 0;
        uv_signal_t handle = {};
        cay_task watch;
        assert_int_equal(uv_signal_init(loop, &handle), 0);
        handle.data = &uv_count;
        if (starts_first)
            assert_ok(cay_watch_signal(SIGUSR2, increment_count, &watch_count, &watch));
        assert_int_equal(uv_signal_start(&handle, on_uv_signal, SIGUSR2), 0);
        if (!starts_first)
            assert_ok(cay_watch_signal(SIGUSR2, increment_count, &watch_count, &watch));
        raise(SIGUSR2);
        PUMP_UNTIL(watch_count == 1 && uv_count == 1);
        if (stops_first)
            assert_ok(cay_cancel(watch));
        else
            uv_signal_stop(&handle);
        raise(SIGUSR2);
        PUMP_UNTIL((stops_first ? uv_count : watch_count) == 2);
        uv_close((uv_handle_t *)&handle, nullptr);
        cay_cancel(watch);
        assert_ok(cay_pump(CAY_FOREVER));
        assert_int_equal(watch_count + uv_count, 3);
        bool is_restored = starts_first && !stops_first;
        assert_ptr_equal(get_handler(SIGUSR2),
                         is_restored ? previous_handlers[variant / 4] : SIG_DFL);
    }
}

/* libuv calls this in place of the C library's, so it sees each action that libuv sets. */
static pid_t observed_pid;
static int default_action_count;

int __sigaction(int, const struct sigaction *, struct sigaction *);

#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
typeof(sigaction) observe_sigaction __asm__("sigaction");

int observe_sigaction(int signal_number, const struct sigaction *action,
                      struct sigaction *previous) {
    if (observed_pid == getpid() && action && action->sa_handler == SIG_DFL) default_action_count++;
    return __sigaction(signal_number, action, previous);
}
#endif

static void ending_a_watch_never_sets_the_default_action(void **state) {
    /* Valgrind and QEMU turn a clone that shares memory into a fork. */
    static volatile bool is_memory_shared;
    pid_t pid = vfork(); /* NOLINT(bugprone-unsafe-functions) */
    if (!pid) {
        is_memory_shared = true; /* NOLINT(clang-analyzer-unix.Vfork) */
        _exit(0);
    }
    waitpid(pid, nullptr, 0);
    signal(SIGUSR2, SIG_DFL);
    observed_pid = getpid();
    cay_task watch;
    assert_ok(cay_watch_signal(SIGUSR2, increment_count, nullptr, &watch));
    assert_ok(cay_cancel(watch));
    if (!is_memory_shared || !default_action_count) skip();

    default_action_count = 0;
    signal(SIGUSR2, own_handler);
    assert_ok(cay_watch_signal(SIGUSR2, increment_count, nullptr, &watch));
    assert_ok(cay_cancel(watch));
    assert_int_equal(default_action_count, 0);
    assert_ptr_equal(get_handler(SIGUSR2), own_handler);
}

static void an_action_set_during_a_watch_stays(void **state) {
    cay_task watch;
    signal(SIGUSR2, SIG_DFL);
    assert_ok(cay_watch_signal(SIGUSR2, increment_count, nullptr, &watch));
    signal(SIGUSR2, own_handler);
    assert_ok(cay_cancel(watch));
    assert_ptr_equal(get_handler(SIGUSR2), own_handler);
}

/* Pumps until `*count` has changed and the changes have settled. */
static void expect_notification(int *count) {
    PUMP_UNTIL(*count);
    pump_briefly();
    *count = 0;
}

static void a_path_watch_follows_the_name(void **state) {
    int count = 0;
    cay_task watch;
    assert_status(cay_watch_path(get_temporary_path("no/file"), increment_count, &count, nullptr),
                  CAY_NOT_FOUND);
    assert_ok(cay_watch_path(get_temporary_path("file"), increment_count, &count, &watch));
    write_file(get_temporary_path("other"), "1", 1);
    pump_briefly();
    assert_int_equal(count, 0);
    write_file(get_temporary_path("file"), "1", 1);
    expect_notification(&count);
    assert_int_equal(rename(get_temporary_path("other"), get_temporary_path("file")), 0);
    expect_notification(&count);
    write_file(get_temporary_path("file"), "2", 1);
    expect_notification(&count);
    assert_int_equal(unlink(get_temporary_path("file")), 0);
    expect_notification(&count);
    write_file(get_temporary_path("target"), "1", 1);
    assert_int_equal(symlink("target", get_temporary_path("file")), 0);
    expect_notification(&count);
    write_file(get_temporary_path("target"), "2", 1);
    expect_notification(&count);
    assert_ok(cay_cancel(watch));
    write_file(get_temporary_path("target"), "3", 1);
    pump_briefly();
    assert_int_equal(count, 0);
    assert_false(cay_has_work());
}

static void wait_for_change(void *path) {
    require_ok(cay_watch_path(cay_chars(path), exit_isolate, nullptr, nullptr));
    require_ok(cay_send(cay_parent(), nullptr));
}

static void a_directory_watch_sees_its_entries(void **state) {
    int counts[2] = {};
    for (int i = 0; i < 2; i++)
        assert_ok(cay_watch_path(get_temporary_path(""), increment_count, &counts[i], nullptr));
    cay_port waiter;
    void *message;
    assert_ok(cay_spawn(wait_for_change, cay_string_new(get_temporary_path("")), nullptr, &waiter));
    assert_ok(cay_receive(cay_self(), TIMEOUT, &message));
    write_file(get_temporary_path("entry"), "1", 1);
    assert_ok(cay_join(waiter, TIMEOUT, nullptr));
    PUMP_UNTIL(counts[0] && counts[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        attached_test(a_descriptor_is_reported_until_cancelled),
        attached_test(an_error_is_reported_repeatedly),
        attached_test(bad_watches_are_refused),
        attached_test(every_watch_gets_a_signal_and_the_handler_is_restored),
        attached_test(a_watch_does_not_outlast_a_stop),
        attached_test(a_watch_and_a_uv_signal_coexist),
        attached_test(ending_a_watch_never_sets_the_default_action),
        attached_test(an_action_set_during_a_watch_stays),
        attached_test(a_path_watch_follows_the_name),
        attached_test(a_directory_watch_sees_its_entries),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
