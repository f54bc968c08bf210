/* Streams beside libuv's. Two ends of a socket pair, on one loop, take turns to write a message. */
#include "trial.h"

#include <stdlib.h>
#include <sys/socket.h>

enum { MAX_MESSAGE_BYTES = 1000 << 10 };
static const feature_scale message_lengths = {"bytes",
                                              {64, MAX_MESSAGE_BYTES / 10, MAX_MESSAGE_BYTES}};
static char message[MAX_MESSAGE_BYTES];

static size_t length, arrived, turns;

static size_t get_turn_count(void) { return length < 4096 ? REPEATS : REPEATS / 20; }

static void create_socket_pair(int fds[2], size_t message_length) {
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, fds)) die("socketpair failed");
    length = message_length;
    arrived = turns = 0;
}

typedef enum { KEEP_READING, REPLY, CLOSE } next_action;

static next_action on_bytes(size_t count) {
    arrived += count;
    if (arrived < length) return KEEP_READING;
    arrived = 0;
    if (++turns < get_turn_count()) return REPLY;
    timing_stop(turns);
    return CLOSE;
}

static cay_stream streams[2];

static size_t on_received(cay_stream stream, const char *bytes, size_t count, void *payload) {
    next_action action = on_bytes(count);
    if (action == REPLY) MUST(cay_stream_write_object(stream, payload));
    for (int i = 0; action == CLOSE && i < 2; i++) MUST(cay_stream_close(streams[i]));
    return count;
}

static void open_streams(void *size) {
    int fds[2];
    create_socket_pair(fds, cay_to_int(size));
    cay_bytes *payload = cay_bytes_from(message, length);
    for (int i = 0; i < 2; i++) {
        cay_resource *end;
        MUST(cay_descriptor_adopt(fds[i], &end));
        MUST(cay_stream_open(end, &(cay_stream_options){.received = on_received}, payload,
                             &streams[i]));
    }
    timing_start();
    MUST(cay_stream_write_object(streams[0], payload));
}

static void stream_turns(size_t size) { run_child(open_streams, size); }

static uv_pipe_t pipes[2];

static void on_written(uv_write_t *request, int status) { free(request); }

static void write_message(uv_stream_t *to) {
    uv_buf_t bytes = uv_buf_init(message, length);
    int written = uv_try_write(to, &bytes, 1);
    if (written > 0) bytes = uv_buf_init(message + written, length - written);
    if (bytes.len &&
        uv_write(check_allocation(malloc(sizeof(uv_write_t))), to, &bytes, 1, on_written))
        die("uv_write failed");
}

static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer) {
    static char space[64 << 10];
    *buffer = uv_buf_init(space, sizeof space);
}

static void on_read(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer) {
    if (count < 0) die("a read failed: %s", uv_strerror((int)count));
    next_action action = on_bytes(count);
    if (action == REPLY) write_message(stream);
    for (int i = 0; action == CLOSE && i < 2; i++) uv_close((uv_handle_t *)&pipes[i], NULL);
}

static void pipe_turns(size_t size) {
    int fds[2];
    create_socket_pair(fds, size);
    uv_loop_t *loop = loop_new();
    for (int i = 0; i < 2; i++)
        if (uv_pipe_init(loop, &pipes[i], 0) || uv_pipe_open(&pipes[i], fds[i]) ||
            uv_read_start((uv_stream_t *)&pipes[i], on_allocate, on_read))
            die("cannot open a uv_pipe_t");
    timing_start();
    write_message((uv_stream_t *)&pipes[0]);
    loop_free(loop);
}

const feature stream_features[] = {
    {"stream-turn", &message_lengths, stream_turns, "uv_pipe_t", pipe_turns, false},
    {0},
};
