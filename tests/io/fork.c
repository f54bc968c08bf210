/* A forked child runs its loop and ends without disturbing its parent's I/O. */
#include "harness.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* A failed assertion in the child aborts it, instead of running the remaining tests there. */
static pid_t fork_child(void) {
    pid_t pid = fork();
    if (!pid) setenv("CMOCKA_TEST_ABORT", "1", 1);
    return pid;
}

static int wait_for_child(pid_t pid) {
    int status = -1;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    return status;
}

static void record_connection(cay_status status, cay_resource *connection, void *probe) {
    record_result(status, connection, probe);
}

static void streams_listeners_and_processes_stay_with_the_parent(void **state) {
    stream_probe stream = {};
    task_probe server = {}, client = {}, process = {}, file = {};
    cay_resource *listener;
    cay_process sleeper;
    const char *address = cay_chars(cay_string_format("unix:%s", get_temporary_path("socket")));
    int peer = open_pair(&probe_options, &stream);
    write_pattern(stream.stream, 0, 1 << 20);
    assert_ok(cay_stream_end(stream.stream));
    assert_ok(cay_socket_listen(address, &listener));
    assert_ok(cay_accept(listener, record_connection, &server, nullptr));
    assert_ok(cay_process_start((const char *[]){"sleep", "100", nullptr}, nullptr, record_result,
                                &process, &sleeper));
    pump_briefly();
    write_text(peer, "for the parent");
    assert_ok(cay_connect(address, TIMEOUT, record_result, &client, nullptr));
    assert_ok(cay_file_read("/proc/self/stat", nullptr, record_result, &file, nullptr));

    pid_t pid = fork_child();
    if (!pid) {
        PUMP_UNTIL(stream.close_count && client.count && process.count && file.count);
        assert_status(stream.status, CAY_CLOSED);
        assert_status(process.status, CAY_CLOSED);
        assert_int_equal(stream.receive_count + server.count, 0);

        stream = (stream_probe){};
        write_text(open_pair(&probe_options, &stream), "for the child");
        PUMP_UNTIL(stream.receive_count);
        file.count = 0;
        assert_ok(cay_file_read("/proc/self/stat", nullptr, record_result, &file, nullptr));
        assert_ok(await_result(&file));
        _exit(cay_detach());
    }
    assert_int_equal(wait_for_child(pid), 0);
    expect_pattern(peer, 1 << 20);
    PUMP_UNTIL(stream.receive_count && server.count);
    assert_string_equal(stream.text, "for the parent");
    assert_ok(await_result(&client));
    assert_ok(await_result(&file));
    assert_int_equal(access(get_temporary_path("socket"), F_OK), 0);
    assert_ok(cay_process_signal(sleeper.task, SIGINT));
    assert_ok(await_result(&process));
    assert_int_equal(cay_to_int(process.value), -SIGINT);
    close(peer);
}

static void record_events(int events, void *recorded) { *(int *)recorded = events; }

static void watch_sigterm(void *) {
    require_ok(cay_watch_signal(SIGTERM, increment_count, &(int){}, nullptr));
    require_ok(cay_send(cay_parent(), nullptr));
}

static void watches_work_in_both_processes(void **state) {
    int signal_count = 0, change_count = 0, events = 0, fds[2];
    cay_task descriptor_watch;
    void *message;
    assert_int_equal(pipe(fds), 0);
    assert_ok(
        cay_spawn(watch_sigterm, nullptr, &(cay_isolate_options){.bond = CAY_DEPENDENT}, nullptr));
    assert_ok(cay_receive(cay_self(), TIMEOUT, &message));
    assert_ok(cay_watch_signal(SIGUSR1, increment_count, &signal_count, nullptr));
    assert_ok(cay_watch_path(get_temporary_path("file"), increment_count, &change_count, nullptr));
    assert_ok(
        cay_watch_descriptor(fds[0], CAY_READABLE, record_events, &events, &descriptor_watch));
    pump_briefly();

    pid_t pid = fork_child();
    if (!pid) {
        raise(SIGUSR1);
        write_file(get_temporary_path("file"), "1", 1);
        write_text(fds[1], "x");
        PUMP_UNTIL(signal_count && change_count && events);
        assert_ok(cay_cancel(descriptor_watch));
        raise(SIGTERM); /* whose watcher does not exist here */
        _exit(0);
    }
    assert_int_equal(wait_for_child(pid), SIGTERM);
    PUMP_UNTIL(change_count && events);
    assert_ok(cay_cancel(descriptor_watch));
    pump_briefly();
    assert_int_equal(signal_count, 0);
    raise(SIGUSR1);
    PUMP_UNTIL(signal_count);
    assert_int_equal(close(fds[0]) | close(fds[1]), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        attached_test(streams_listeners_and_processes_stay_with_the_parent),
        attached_test(watches_work_in_both_processes),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
