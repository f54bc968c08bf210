/* Listening, connecting, and handing connections between isolates. */
#include "harness.h"

#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>

static cay_resource *listen_on(const char *address) {
    cay_resource *listener;
    assert_ok(cay_socket_listen(address, &listener));
    return listener;
}

static cay_string *get_address(const cay_resource *socket) {
    cay_string *text;
    assert_ok(cay_socket_address(socket, &text));
    return text;
}

static int connect_to(const cay_resource *listener) {
    struct sockaddr_in address;
    socklen_t length = sizeof address;
    assert_int_equal(getsockname(cay_descriptor_number(listener), (void *)&address, &length), 0);
    int fd = open_tcp_socket();
    assert_int_equal(connect(fd, (void *)&address, length), 0);
    return fd;
}

/* It lives on the stack, where its connection is a root. */
typedef struct connection_result {
    unsigned count;
    cay_status status;
    cay_resource *connection;
} connection_result;

static void accepted(cay_status status, cay_resource *connection, void *context) {
    connection_result *probe = context;
    *probe = (connection_result){probe->count + 1, status, connection};
}

static void connected(cay_status status, void *connection, void *context) {
    accepted(status, connection, context);
}

static void check_round_trip(const char *address) {
    cay_resource *listener = listen_on(address), *second;
    assert_status(cay_socket_listen(cay_chars(get_address(listener)), &second), CAY_EXISTS);
    assert_status(cay_stream_open(listener, NULL, NULL, NULL), CAY_INVALID);
    connection_result server = {0}, client = {0};
    cay_task accepting;
    assert_ok(cay_accept(listener, accepted, &server, &accepting));
    assert_status(cay_accept(listener, accepted, &server, NULL), CAY_EXISTS);
    assert_ok(cay_connect(cay_chars(get_address(listener)), TIMEOUT, connected, &client, NULL));
    PUMP_UNTIL(server.count && client.count);
    assert_ok(client.status);
    cay_string *peer;
    assert_ok(cay_socket_peer(client.connection, &peer));
    assert_string_equal(cay_chars(peer), cay_chars(get_address(listener)));

    stream_probe probe = {0};
    cay_stream sender;
    assert_ok(cay_stream_open(server.connection, &probe_options, &probe, &probe.stream));
    assert_ok(cay_stream_open(client.connection, NULL, NULL, &sender));
    assert_ok(cay_stream_write(sender, "over", 4));
    assert_ok(cay_stream_end(sender));
    PUMP_UNTIL(probe.end_count);
    assert_string_equal(probe.text, "over");
    assert_ok(cay_cancel(accepting));
    cay_dispose(listener);
}

static void tcp_connects(void **state) { check_round_trip("127.0.0.1:0"); }

static void a_unix_socket_connects_and_leaves_no_file(void **state) {
    char directory[] = "/tmp/cay-io-XXXXXX", address[64];
    assert_non_null(mkdtemp(directory));
    snprintf(address, sizeof address, "unix:%s/socket", directory);
    check_round_trip(address);
    connection_result client = {0};
    assert_ok(cay_connect(address, TIMEOUT, connected, &client, NULL));
    assert_int_equal(client.count, 0);
    PUMP_UNTIL(client.count);
    assert_status(client.status, CAY_DISCONNECTED);
    assert_int_equal(rmdir(directory), 0);
}

static void bad_addresses_are_named(void **state) {
    const char *bad[] = {
        "",     ":1",    "127.0.0.1",    "127.0.0.1:",   "127.0.0.1:65536", "[:1",
        "[]:1", "::1:0", "127.0.0.1:-1", "127.0.0.1:0x", "no such name:0",  "256.0.0.1:0"};
    cay_resource *listener;
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        assert_status(cay_socket_listen(bad[i], &listener), CAY_INVALID);
        assert_non_null(strstr(cay_error_detail(), bad[i]));
    }
    assert_status(cay_socket_listen("unix:", &listener), CAY_INVALID);
    assert_status(cay_socket_listen(cay_chars(cay_string_format("unix:%200s", "x")), &listener),
                  CAY_INVALID);
}

static cay_status get_connect_status(const cay_resource *target, uint64_t timeout, bool cancel) {
    connection_result client = {0};
    cay_task connecting;
    assert_ok(
        cay_connect(cay_chars(get_address(target)), timeout, connected, &client, &connecting));
    if (cancel) assert_ok(cay_cancel(connecting));
    PUMP_UNTIL(client.count);
    return client.status;
}

static void connecting_is_refused_times_out_or_is_cancelled(void **state) {
    int fd = open_tcp_socket();
    struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    assert_int_equal(bind(fd, (void *)&loopback, sizeof loopback), 0);
    cay_resource *target;
    assert_ok(cay_descriptor_adopt(fd, &target));
    assert_status(get_connect_status(target, TIMEOUT, false), CAY_DISCONNECTED);
    /* Once its backlog is full, a listener ignores clients. */
    assert_int_equal(listen(fd, 0), 0);
    int first = connect_to(target);
    cay_status status = get_connect_status(target, CAY_MS(20), false);
    if (!status) status = get_connect_status(target, CAY_MS(20), false);
    assert_status(status, CAY_TIMED_OUT);
    assert_status(get_connect_status(target, TIMEOUT, true), CAY_CANCELLED);
    close(first);
}

static void a_listener_out_of_descriptors_reports_it_and_backs_off(void **state) {
    cay_resource *listener = listen_on("127.0.0.1:0"), *other;
    connection_result server = {0};
    assert_ok(cay_accept(listener, accepted, &server, NULL));
    int client = connect_to(listener), lowest_free = dup(client);
    close(lowest_free);
    struct rlimit saved_limit;
    getrlimit(RLIMIT_NOFILE, &saved_limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest_free, saved_limit.rlim_max});
    PUMP_UNTIL(server.count);
    unsigned pump_count = 0;
    for (int i = 0; i < 5; i++) pump_count += pump_briefly();
    cay_status listening = cay_socket_listen("127.0.0.1:0", &other);
    cay_status connecting =
        cay_connect(cay_chars(get_address(listener)), TIMEOUT, connected, NULL, NULL);
    setrlimit(RLIMIT_NOFILE, &saved_limit);
    assert_status(server.status, CAY_NO_DESCRIPTORS);
    assert_status(listening, CAY_NO_DESCRIPTORS);
    assert_status(connecting, CAY_NO_DESCRIPTORS);
    assert_int_equal(server.count, 1);
    assert_in_range(pump_count, 0, 40);
    PUMP_UNTIL(server.count == 2);
    assert_ok(server.status);
    close(client);
}

/* Other isolates. A failure there shows as their reason for ending. */

static size_t echo(cay_stream stream, const char *bytes, size_t length, void *context) {
    if (bytes[0] == '!') cay_fail("as asked");
    require_ok(cay_stream_write(stream, bytes, length));
    return length;
}

static void serve_echo(void *connection) {
    require_ok(cay_stream_open(connection, &(cay_stream_options){.received = echo}, NULL, NULL));
}

static size_t hand_over_after_header(cay_stream stream, const char *bytes, size_t length,
                                     void *worker) {
    cay_resource *connection;
    assert_ok(cay_stream_write(stream, "hi ", 3));
    assert_ok(cay_stream_detach(stream, strlen("HEAD"), &connection));
    assert_ok(cay_spawn(serve_echo, connection, NULL, worker));
    return 0;
}

static void a_connection_moves_with_its_unread_input(void **state) {
    cay_port worker = {0};
    int fds[2];
    cay_resource *connection;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    assert_ok(cay_descriptor_adopt(fds[0], &connection));
    assert_ok(cay_stream_open(connection, &(cay_stream_options){.received = hand_over_after_header},
                              &worker, NULL));
    write_text(fds[1], "HEADbody");
    expect_text(fds[1], "hi body");
    shutdown(fds[1], SHUT_WR);
    assert_ok(cay_join(worker, TIMEOUT, NULL));
    expect_text(fds[1], "");
    close(fds[1]);
}

static void a_dropped_message_closes_its_connection(void **state) {
    int fds[2];
    cay_resource *connection;
    cay_port port;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    assert_ok(cay_descriptor_adopt(fds[0], &connection));
    assert_ok(cay_port_open(NULL, NULL, NULL, &port));
    assert_ok(cay_send(port, connection));
    cay_dispose(connection);
    assert_int_equal(send(fds[1], "", 0, MSG_NOSIGNAL), 0);
    assert_ok(cay_port_close(port));
    expect_text(fds[1], "");
    close(fds[1]);
}

static void echo_accepted(cay_status status, cay_resource *connection, void *context) {
    require_ok(status);
    serve_echo(connection);
    require_ok(cay_send(cay_parent(), cay_from_int((int64_t)cay_self().id)));
}

static void serve_listener(void *listener) {
    require_ok(cay_accept(listener, echo_accepted, NULL, NULL));
    cay_dispose(listener);
}

static cay_port connect_and_echo(const cay_resource *listener, int *client) {
    void *server;
    *client = connect_to(listener);
    write_text(*client, "ping");
    expect_text(*client, "ping");
    assert_ok(cay_receive(cay_self(), TIMEOUT, &server));
    return (cay_port){(uint64_t)cay_to_int(server)};
}

static void isolates_share_a_listener(void **state) {
    enum { SERVER_COUNT = 3 };
    cay_resource *listener = listen_on("127.0.0.1:0");
    for (int i = 0; i < SERVER_COUNT; i++)
        assert_ok(cay_spawn(serve_listener, listener, NULL, NULL));
    for (int i = 0, client; i < 30; i++) {
        connect_and_echo(listener, &client);
        close(client);
    }
    /* Each can be stopped in turn, and the rest go on. A stop lets its clients finish. */
    for (int i = 0, client; i < SERVER_COUNT; i++) {
        cay_port server = connect_and_echo(listener, &client);
        assert_ok(cay_stop(server, TIMEOUT));
        write_text(client, "last");
        expect_text(client, "last");
        close(client);
        assert_ok(cay_join(server, TIMEOUT, NULL));
    }
}

static void an_isolates_end_closes_what_it_had_open(void **state) {
    for (int killed = 0; killed < 2; killed++) {
        cay_resource *listener = listen_on("127.0.0.1:0");
        cay_string *address = get_address(listener);
        cay_port server;
        int clients[2];
        assert_ok(cay_spawn(serve_listener, listener, NULL, &server));
        for (int i = 0; i < 2; i++) connect_and_echo(listener, &clients[i]);
        cay_dispose(listener);
        if (killed)
            assert_ok(cay_kill(server));
        else
            write_text(clients[0], "!");
        assert_status(cay_join(server, TIMEOUT, NULL), killed ? CAY_KILLED : CAY_FAILED);
        for (int i = 0; i < 2; i++) {
            expect_text(clients[i], "");
            close(clients[i]);
        }
        cay_dispose(listen_on(cay_chars(address)));
    }
}

static void record_close(cay_status status, void *result) { *(cay_status *)result = status; }

static void write_to_lost_reader(void *result) {
    static char bytes[1 << 20];
    int fds[2];
    cay_resource *descriptor;
    cay_stream stream;
    if (pipe(fds)) cay_fail("no pipe");
    require_ok(cay_descriptor_adopt(fds[1], &descriptor));
    require_ok(cay_stream_open(descriptor, &(cay_stream_options){.closed = record_close}, result,
                               &stream));
    require_ok(cay_stream_write(stream, bytes, sizeof bytes));
    close(fds[0]);
}

static void cay_run_gets_no_sigpipe(void **state) {
    cay_status status = CAY_OK;
    signal(SIGPIPE, SIG_DFL);
    assert_ok(cay_run(write_to_lost_reader, &status, NULL));
    assert_status(status, CAY_DISCONNECTED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        attached_test(tcp_connects),
        attached_test(a_unix_socket_connects_and_leaves_no_file),
        attached_test(bad_addresses_are_named),
        attached_test(connecting_is_refused_times_out_or_is_cancelled),
        attached_test(a_listener_out_of_descriptors_reports_it_and_backs_off),
        attached_test(a_connection_moves_with_its_unread_input),
        attached_test(a_dropped_message_closes_its_connection),
        attached_test(isolates_share_a_listener),
        attached_test(an_isolates_end_closes_what_it_had_open),
        cmocka_unit_test(cay_run_gets_no_sigpipe),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
