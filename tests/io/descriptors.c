/* Descriptors that the process shares: inherited flags, closed standard descriptors, the limit. */
#include "harness.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <termios.h>

constexpr size_t LARGE_BYTES = 1 << 20;
constexpr rlim_t DESCRIPTOR_LIMIT = 128;

static void assert_blocking(int fd) { assert_false(fcntl(fd, F_GETFL) & O_NONBLOCK); }

static void open_terminal(int *master, int *slave) {
    *master = posix_openpt(O_RDWR | O_NOCTTY);
    assert_int_equal(grantpt(*master) | unlockpt(*master), 0);
    *slave = open(ptsname(*master), O_RDWR | O_NOCTTY);
    struct termios mode;
    assert_int_equal(tcgetattr(*slave, &mode), 0);
    cfmakeraw(&mode);
    assert_int_equal(tcsetattr(*slave, TCSANOW, &mode), 0);
}

/* Both ends are on one thread, so a transfer that blocked would hang the test. */
static void streams_leave_descriptors_blocking(void **state) {
    for (int variant = 0; variant < 4; variant++) {
        int fds[2];
        if (variant == 0) assert_int_equal(pipe(fds), 0);
        if (variant == 1) assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
        if (variant >= 2) open_terminal(&fds[variant & 1], &fds[!(variant & 1)]);
        stream_probe reader = {}, writer = {};
        open_stream(dup(fds[0]), &probe_options, &reader);
        open_stream(dup(fds[1]), &probe_options, &writer);
        write_pattern(writer.stream, 0, LARGE_BYTES);
        PUMP_UNTIL(reader.used_bytes == LARGE_BYTES);
        for (int i = 0; i < 2; i++) assert_blocking(fds[i]);
        assert_ok(cay_stream_close(reader.stream));
        assert_ok(cay_stream_close(writer.stream));
        for (int i = 0; i < 2; i++) close(fds[i]);
    }
}

static void record_events(int events, void *recorded) { *(int *)recorded = events; }

static void a_watch_leaves_its_descriptor_blocking(void **state) {
    int fds[2], events = 0;
    cay_task watch;
    assert_int_equal(pipe(fds), 0);
    assert_ok(cay_watch_descriptor(fds[1], CAY_WRITABLE, record_events, &events, &watch));
    PUMP_UNTIL(events);
    assert_blocking(fds[1]);
    assert_ok(cay_cancel(watch));
    assert_int_equal(close(fds[0]) | close(fds[1]), 0);
}

static void record_connection(cay_status status, cay_resource *connection, void *probe) {
    record_result(status, connection, probe);
}

static void an_adopted_listener_stays_blocking(void **state) {
    int fd = open_tcp_socket();
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    assert_int_equal(bind(fd, (void *)&address, sizeof address) | listen(fd, 16), 0);
    cay_resource *listener;
    cay_string *text;
    task_probe server = {}, client = {};
    assert_ok(cay_descriptor_adopt(fd, &listener));
    assert_ok(cay_socket_address(listener, &text));
    assert_ok(cay_accept(listener, record_connection, &server, nullptr));
    for (int i = 0; i < 5; i++)
        assert_ok(cay_connect(cay_chars(text), TIMEOUT, record_result, &client, nullptr));
    PUMP_UNTIL(server.count == 5 && client.count == 5);
    assert_ok(server.status);
    assert_blocking(fd);
}

static void adopt_repeatedly(void *context) {
    for (cay_list *resources = cay_list_new();;) {
        cay_resource *resource;
        *(int *)context = open("/dev/null", O_RDONLY);
        require_ok(cay_descriptor_adopt(*(int *)context, &resource));
        *(int *)context = -1;
        cay_dispose(resource);
        cay_list_push(resources, resource);
    }
}

static void adopt_until_memory_ends(void *adopted_fd) {
    if (cay_try(adopt_repeatedly, adopted_fd) != CAY_NO_MEMORY) cay_fail("memory did not run out");
}

static void a_failed_adoption_leaves_the_descriptor_open(void **state) {
    int failure_count = 0;
    /* Under some limits it is the list that fails to grow. */
    for (size_t limit = 256 << 10; limit < 384 << 10; limit += 32 << 10) {
        int fd = -1;
        assert_ok(cay_run(adopt_until_memory_ends, &fd,
                          &(cay_run_options){.main.heap.limit_bytes = limit}));
        if (fd < 0) continue;
        failure_count++;
        assert_int_equal(close(fd), 0);
    }
    assert_true(failure_count > 0);
}

static void use_each_kind_of_descriptor(void *) {
    struct uv_loop_s *loop;
    cay_resource *listener;
    cay_task watches[2];
    cay_process child;
    require_ok(cay_loop(&loop));
    require_ok(cay_socket_listen("127.0.0.1:0", &listener));
    require_ok(cay_watch_signal(SIGUSR1, increment_count, nullptr, &watches[0]));
    require_ok(cay_watch_path("/proc/self/stat", increment_count, &(int){}, &watches[1]));
    require_ok(cay_process_start((const char *[]){"true", nullptr},
                                 &(cay_process_options){.output = CAY_STDIO_PIPE}, nullptr, nullptr,
                                 &child));
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) >= 0) cay_fail("descriptor %d is open", fd);
    for (int i = 0; i < 2; i++) require_ok(cay_cancel(watches[i]));
}

static void closed_standard_descriptors_stay_closed(void **state) {
    int saved_fds[3];
    for (int fd = 0; fd < 3; fd++) saved_fds[fd] = fcntl(fd, F_DUPFD_CLOEXEC, 3);
    for (int fd = 0; fd < 3; fd++) close(fd);
    cay_status status = cay_run(use_each_kind_of_descriptor, nullptr, nullptr);
    for (int fd = 0; fd < 3; fd++) {
        dup2(saved_fds[fd], fd);
        close(saved_fds[fd]);
    }
    assert_ok(status);
}

static struct rlimit saved_limit;

static int lower_limit(void **state) {
    getrlimit(RLIMIT_NOFILE, &saved_limit);
    return attach_isolate(state) ||
           setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTOR_LIMIT, saved_limit.rlim_max});
}

static int restore_limit(void **state) {
    return setrlimit(RLIMIT_NOFILE, &saved_limit) || detach_isolate(state);
}

/* The resources are old when they are dropped, and the program opens the descriptors itself. */
static void dropped_descriptors_never_run_out(void **state) {
    cay_array *in_use = cay_array_new(20);
    uint64_t collection_count = cay_stats().old_collections;
    for (size_t i = 0; i < 2000; i++) {
        cay_resource *resource;
        assert_ok(cay_descriptor_adopt(open("/dev/null", O_RDONLY), &resource));
        cay_array_set(in_use, i % 20, resource);
        if (i % 5 == 0) cay_collect_young();
    }
    assert_in_range(cay_stats().old_collections - collection_count, 1, 200);
}

static __attribute__((noinline)) void exhaust_descriptors_and_drop_them(void) {
    cay_list *listeners = cay_list_new();
    for (cay_resource *listener; !cay_socket_listen("127.0.0.1:0", &listener);)
        cay_list_push(listeners, listener);
    cay_list_clear(listeners);
}

static void a_shortage_collects(void **state) {
    task_probe probe = {};
    cay_resource *listener;
    exhaust_descriptors_and_drop_them();
    assert_ok(cay_socket_listen("127.0.0.1:0", &listener));
    exhaust_descriptors_and_drop_them();
    assert_ok(cay_file_read("/proc/self/stat", nullptr, record_result, &probe, nullptr));
    assert_ok(await_result(&probe));
}

static void drop_descriptors_and_wait(void *) {
    void *message;
    exhaust_descriptors_and_drop_them();
    require_ok(cay_send(cay_parent(), nullptr));
    require_ok(cay_receive(cay_self(), TIMEOUT, &message));
}

static void a_shortage_collects_other_isolates(void **state) {
    cay_port holder;
    cay_resource *listener;
    void *message;
    assert_ok(cay_spawn(drop_descriptors_and_wait, nullptr, nullptr, &holder));
    assert_ok(cay_receive(cay_self(), TIMEOUT, &message));
    /* One attempt waits only briefly, which a loaded machine may outlast. */
    cay_status status = cay_socket_listen("127.0.0.1:0", &listener);
    for (int i = 0; status && i < 3; i++) {
        sleep(2);
        status = cay_socket_listen("127.0.0.1:0", &listener);
    }
    assert_ok(status);
    assert_ok(cay_send(holder, nullptr));
    assert_ok(cay_join(holder, TIMEOUT, nullptr));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(closed_standard_descriptors_stay_closed), /* with libuv's first loop */
        cmocka_unit_test(a_failed_adoption_leaves_the_descriptor_open),
        attached_test(streams_leave_descriptors_blocking),
        attached_test(a_watch_leaves_its_descriptor_blocking),
        attached_test(an_adopted_listener_stays_blocking),
        cmocka_unit_test_setup_teardown(dropped_descriptors_never_run_out, lower_limit,
                                        restore_limit),
        cmocka_unit_test_setup_teardown(a_shortage_collects, lower_limit, restore_limit),
        cmocka_unit_test_setup_teardown(a_shortage_collects_other_isolates, lower_limit,
                                        restore_limit),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
