/* Listeners, streams and descriptor watches in lightweight isolates, on the shared poller. */
#include "support.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

enum { CLIENT_COUNT = 60, LARGE_BYTES = 3 << 20 };

/* An echo server with an isolate for each connection, and several that accept. */

static size_t echo_input(cay_stream stream, const char *bytes, size_t length, void *) {
    OK(cay_stream_write(stream, bytes, length));
    return length;
}

static void serve_connection(void *connection) {
    OK(cay_stream_open(connection, &(cay_stream_options){.received = echo_input}, nullptr,
                       nullptr));
}

static void on_accepted(cay_status status, cay_resource *connection, void *) {
    OK(status);
    spawn_lightweight(serve_connection, connection);
    cay_dispose(connection);
}

static void accept_connections(void *listener) {
    OK(cay_accept(listener, on_accepted, nullptr, nullptr));
}

CAY_RECORD(client, CAY_REF(cay_string, address), CAY_FIELD(size_t, length),
           CAY_FIELD(size_t, received_length));

static size_t check_input(cay_stream, const char *bytes, size_t length, void *context) {
    client *self = context;
    size_t mismatch_count = 0;
    for (size_t i = 0; i < length; i++)
        mismatch_count += bytes[i] != (char)(self->received_length++ % 251);
    CHECK(!mismatch_count);
    return length;
}

static void on_client_closed(cay_status status, void *context) {
    const client *self = context;
    CHECK(status == CAY_OK && self->received_length == self->length);
    send_int(cay_parent(), 0);
}

static void on_connected(cay_status status, void *connection, void *context) {
    const client *self = context;
    cay_stream stream;
    OK(status);
    OK(cay_stream_open(connection,
                       &(cay_stream_options){.received = check_input, .closed = on_client_closed},
                       context, &stream));
    cay_bytes *payload = cay_bytes_new(self->length);
    uint8_t *data = cay_data(payload);
    for (size_t i = 0; i < self->length; i++) data[i] = i % 251;
    OK(cay_stream_write_object(stream, payload));
    OK(cay_stream_end(stream));
}

static void run_client(void *message) {
    OK(cay_connect(cay_chars(((client *)message)->address), TIMEOUT, on_connected, message,
                   nullptr));
}

SCENARIO(every_byte_and_every_end_of_input_arrives, "") {
    cay_resource *listener;
    cay_string *address;
    OK(cay_socket_listen("127.0.0.1:0", &listener));
    OK(cay_socket_address(listener, &address));
    for (int i = 0; i < 3; i++) spawn_lightweight(accept_connections, listener);
    for (size_t i = 0; i < CLIENT_COUNT; i++) {
        client *message = cay_new(client);
        cay_set(message, address, address);
        message->length = i % 20 == 19 ? LARGE_BYTES : i * i * 37;
        spawn_lightweight(run_client, message);
    }
    for (int i = 0; i < CLIENT_COUNT; i++) receive_int(cay_self());
}

/* Watches are level-triggered, although the poller is not. */

static int ends[2];
static cay_task watch;

static void read_one_byte(int events, void *) {
    char byte = 0;
    CHECK(events == CAY_READABLE && read(ends[0], &byte, 1) == 1);
    log_event(byte);
    if (byte == 'z') OK(cay_cancel(watch));
}

static void watch_descriptor(void *) {
    OK(cay_watch_descriptor(ends[0], CAY_READABLE, read_one_byte, nullptr, &watch));
    CHECK(cay_watch_descriptor(ends[0], CAY_READABLE, read_one_byte, nullptr, nullptr) ==
          CAY_EXISTS);
}

SCENARIO(a_watch_is_called_while_its_descriptor_is_ready_and_not_while_paused, "abcpz") {
    CHECK(!pipe(ends));
    cay_port watcher = spawn_lightweight(watch_descriptor, nullptr);
    CHECK(write(ends[1], "abc", 3) == 3);
    wait_for_event('c');
    OK(cay_pause(watcher));
    OK(cay_ping_wait(watcher, TIMEOUT));
    CHECK(write(ends[1], "z", 1) == 1);
    usleep(20000);
    wait_until_parked_as(watcher, CAY_PACKED);
    log_event('p');
    OK(cay_resume(watcher));
    OK(cay_join(watcher, TIMEOUT, nullptr));
    close(ends[0]);
    close(ends[1]);
}

/* A regular file is always ready, so it is queued again as soon as its callback returns. */

static void overrun_time_slice(int, void *) { usleep(500); }

static void exit_when_ready(int, void *) { cay_exit(nullptr); }

static void watch_two_files(void *) {
    OK(cay_watch_descriptor(ends[0], CAY_READABLE, overrun_time_slice, nullptr, nullptr));
    OK(cay_watch_descriptor(ends[1], CAY_READABLE, exit_when_ready, nullptr, nullptr));
}

SCENARIO(a_descriptor_that_is_always_ready_starves_no_other, "") {
    FILE *file = tmpfile();
    if (!file) abort();
    ends[0] = fileno(file);
    ends[1] = dup(ends[0]);
    OK(cay_join(spawn_lightweight(watch_two_files, nullptr), TIMEOUT, nullptr));
    close(ends[1]);
    fclose(file);
}

/* Datagrams and files are not drained by a short read. */

static size_t log_input(cay_stream stream, const char *bytes, size_t length, void *) {
    for (size_t i = 0; i < length; i++) log_event(bytes[i]);
    if (bytes[length - 1] == 'z') OK(cay_stream_close(stream));
    return length;
}

static void read_descriptor(void *fd) {
    cay_resource *descriptor;
    OK(cay_descriptor_adopt((int)cay_to_int(fd), &descriptor));
    OK(cay_stream_open(descriptor, &(cay_stream_options){.received = log_input}, nullptr, nullptr));
}

SCENARIO(datagrams_and_files_are_read_to_their_end, "abzfz") {
    CHECK(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
    for (const char *byte = "abz"; *byte; byte++) CHECK(write(ends[1], byte, 1) == 1);
    OK(cay_join(spawn_lightweight(read_descriptor, cay_from_int(ends[0])), TIMEOUT, nullptr));
    close(ends[1]);

    FILE *file = tmpfile();
    if (!file) abort();
    CHECK(pwrite(fileno(file), "fz", 2, 0) == 2);
    OK(cay_join(spawn_lightweight(read_descriptor, cay_from_int(dup(fileno(file)))), TIMEOUT,
                nullptr));
    fclose(file);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_byte_and_every_end_of_input_arrives),
        cmocka_unit_test(a_watch_is_called_while_its_descriptor_is_ready_and_not_while_paused),
        cmocka_unit_test(a_descriptor_that_is_always_ready_starves_no_other),
        cmocka_unit_test(datagrams_and_files_are_read_to_their_end)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
