/* Fault-injection test cases with descriptors. */
#include "test_cases.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CHUNK_BYTES = 96 * KIB, TEXT_BYTES = 3 * CHUNK_BYTES };

static cay_task accepting, watching_pipe, watching_signal;

static void on_closed(cay_status status, void *context) {
    record_checkpoint_if_ok(status, NULL, NULL);
}

/* Consumes nothing until all input has arrived, so that the stream buffers it. */
static size_t receive_all(cay_stream stream, const char *bytes, size_t length, void *context) {
    if (length < TEXT_BYTES) return 0;
    CHECK(length == TEXT_BYTES);
    for (size_t i = 0; i < length; i++) CHECK(bytes[i] == 'a' + (char)(i / CHUNK_BYTES));
    return length;
}

static void run_reader(void *connection) {
    cay_stream_options options = {.received = receive_all, .closed = on_closed};
    REQUIRE_OK(cay_stream_open(connection, &options, NULL, NULL));
}

static void on_reader_exit(cay_status status, void *result, void *context) { REQUIRE_OK(status); }

static size_t pass_to_reader(cay_stream stream, const char *bytes, size_t length, void *context) {
    cay_resource *connection;
    cay_port reader;
    REQUIRE_OK(cay_stream_detach(stream, 0, &connection));
    REQUIRE_OK(cay_spawn(run_reader, connection, NULL, &reader));
    REQUIRE_OK(cay_watch(reader, on_reader_exit, NULL, NULL));
    cay_dispose(connection);
    return 0;
}

static void on_accepted(cay_status status, cay_resource *connection, void *context) {
    cay_string *peer;
    REQUIRE_OK(status);
    REQUIRE_OK(cay_cancel(accepting));
    REQUIRE_OK(cay_socket_peer(connection, &peer));
    cay_stream_options options = {.received = pass_to_reader, .closed = on_closed};
    REQUIRE_OK(cay_stream_open(connection, &options, NULL, NULL));
}

static void on_connected(cay_status status, void *connection, void *context) {
    static char chunk[CHUNK_BYTES];
    REQUIRE_OK(status);
    int buffer_bytes = CHUNK_BYTES / 2; /* so that writes are queued */
    setsockopt(cay_descriptor_number(connection), SOL_SOCKET, SO_SNDBUF, &buffer_bytes,
               sizeof buffer_bytes);
    cay_stream stream;
    REQUIRE_OK(
        cay_stream_open(connection, &(cay_stream_options){.closed = on_closed}, NULL, &stream));
    REQUIRE_OK(cay_stream_write_object(
        stream, cay_bytes_from(memset(chunk, 'a', CHUNK_BYTES), CHUNK_BYTES)));
    REQUIRE_OK(cay_stream_write(stream, memset(chunk, 'b', CHUNK_BYTES), CHUNK_BYTES));
    cay_buffer *buffer = cay_try_buffer_new(CHUNK_BYTES); /* a host's callback cannot unwind */
    if (!buffer) REQUIRE_OK(CAY_NO_MEMORY);
    memset(cay_data(buffer), 'c', CHUNK_BYTES);
    REQUIRE_OK(cay_stream_write_object(stream, buffer));
    REQUIRE_OK(cay_stream_finish(stream, CAY_SECONDS(600)));
}

void test_sockets(void *unused) {
    cay_resource *listener;
    cay_string *address;
    REQUIRE_OK(cay_socket_listen("127.0.0.1:0", &listener));
    REQUIRE_OK(cay_socket_address(listener, &address));
    REQUIRE_OK(cay_accept(listener, on_accepted, NULL, &accepting));
    REQUIRE_OK(cay_connect(cay_chars(address), CAY_SECONDS(600), on_connected, NULL, NULL));
}

static void on_hangup(int events, void *context) {
    REQUIRE_OK(cay_cancel(watching_pipe));
    record_checkpoint();
}

static void on_signal(void *context) {
    REQUIRE_OK(cay_cancel(watching_signal));
    record_checkpoint();
}

void test_watches(void *unused) {
    int fds[2];
    cay_resource *reading;
    struct uv_loop_s *loop;
    REQUIRE_OK(cay_loop(&loop));
    cay_keep(cay_new(chain)); /* allocates the first block before failure is masked */
    if (pipe2(fds, O_CLOEXEC)) cay_fail("%s", strerror(errno));
    close(fds[1]);
    cay_hold_failure();
    cay_status status = cay_descriptor_adopt(fds[0], &reading);
    if (status) close(fds[0]);
    cay_allow_failure();
    REQUIRE_OK(status);
    REQUIRE_OK(cay_watch_descriptor(fds[0], CAY_READABLE, on_hangup, reading, &watching_pipe));
    REQUIRE_OK(cay_watch_signal(SIGWINCH, on_signal, NULL, &watching_signal));
    raise(SIGWINCH);
}

static void on_file_open(cay_status status, void *file, void *context) {
    REQUIRE_OK(status);
    cay_process sink;
    cay_stream stream;
    cay_process_options options = {.input = CAY_STDIO_PIPE, .output = CAY_STDIO_NULL};
    REQUIRE_OK(cay_process_start((const char *[]){"cat", NULL}, &options, record_checkpoint_if_ok,
                                 NULL, &sink));
    REQUIRE_OK(
        cay_stream_open(sink.input, &(cay_stream_options){.closed = on_closed}, NULL, &stream));
    REQUIRE_OK(cay_stream_write_file(stream, (cay_span){}, file, 0, CHUNK_BYTES + 1));
    REQUIRE_OK(cay_stream_write_vector(stream, (cay_span[]){{"a", 1}, {"b", 1}}, 2));
    REQUIRE_OK(cay_stream_end(stream));
}

void test_process(void *unused) {
    REQUIRE_OK(cay_file_open("/proc/self/exe", NULL, on_file_open, NULL, NULL));
}

static void on_file_read(cay_status status, void *contents, void *context) {
    REQUIRE_OK(status);
    CHECK(cay_length(contents) == 3 && !memcmp(cay_data(contents), "ELF", 3));
    record_checkpoint();
}

static void ignore_change(void *context) {}

void test_files(void *unused) {
    cay_task watch;
    REQUIRE_OK(cay_watch_path("/proc/self/stat", ignore_change, NULL, &watch));
    REQUIRE_OK(cay_cancel(watch));
    REQUIRE_OK(cay_resolve("127.0.0.1:1", CAY_FOREVER, record_checkpoint_if_ok, NULL, NULL));
    REQUIRE_OK(cay_file_write("/dev/null", "text", 4, NULL, record_checkpoint_if_ok, NULL, NULL));
    REQUIRE_OK(cay_file_read("/proc/self/exe", &(cay_file_options){.offset = 1, .length = 3},
                             on_file_read, NULL, NULL));
}
