/* Probes of I/O: a known byte sequence crosses a pair of streams in random chunks, while the reader
 * pauses, leaves input unconsumed, and is detached and reopened. */
#include "api_probe.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_TRANSFER_BYTES = 256 * KIB, MAX_CHUNK_BYTES = 48 * KIB };

typedef struct transfer_state {
    cay_stream writer, reader;
    cay_task accepting;
    size_t length, written, read, write_bound;
    char client[64]; /* the client's address, from the first end to report it */
    char chunk[MAX_CHUNK_BYTES];
} transfer_state;

static char get_byte_at(size_t offset) {
    return (char)(offset * UINT64_C(0x9e3779b97f4a7c15) >> 56);
}

static cay_status write_chunk(api_probe *self, size_t length) {
    transfer_state *state = self->state;
    for (size_t i = 0; i < length; i++) state->chunk[i] = get_byte_at(state->written + i);
    switch (random_below(self->rng, 5)) {
    case 0: return cay_stream_write(state->writer, state->chunk, length);
    case 1: return cay_stream_write_object(state->writer, cay_string_from(state->chunk, length));
    case 2: return cay_stream_write_object(state->writer, cay_bytes_from(state->chunk, length));
    case 3: {
        size_t split = random_below(self->rng, length);
        cay_span spans[] = {{state->chunk, split}, {state->chunk + split, length - split}};
        return cay_stream_write_vector(state->writer, spans, 2);
    }
    default: break;
    }
    cay_buffer *buffer = cay_buffer_new(length);
    memcpy(cay_data(buffer), state->chunk, length);
    cay_status status = cay_stream_write_object(state->writer, buffer);
    cay_dispose(buffer);
    return status;
}

static void write_until_full(cay_stream writer, void *context) {
    api_probe *self = context;
    transfer_state *state = self->state;
    if (state->written == state->length) return;
    while (state->written < state->length) {
        size_t length = min_size(1 + random_size(self->rng, MAX_CHUNK_BYTES - 1),
                                 state->length - state->written);
        size_t queued = cay_stream_queued(writer);
        cay_status status = write_chunk(self, length);
        EXPECT_STATUS(status, queued && queued + length > state->write_bound ? CAY_FULL : CAY_OK);
        if (status) return;
        state->written += length;
        mutator_run_steps(self->mutator, random_size(self->rng, 8));
    }
    EXPECT_OK(one_in(self->rng, 2) ? cay_stream_end(writer)
                                   : cay_stream_finish(writer, CAY_FOREVER));
    EXPECT_STATUS(cay_stream_write(writer, "", 1), CAY_CLOSED);
}

static void on_closed(cay_status status, void *context) {
    EXPECT_OK(status);
    record_callback(context);
}

static void open_writer(api_probe *self, cay_resource *end) {
    transfer_state *state = self->state;
    int send_buffer_bytes = 4096;
    setsockopt(cay_descriptor_number(end), SOL_SOCKET, SO_SNDBUF, &send_buffer_bytes,
               sizeof send_buffer_bytes);
    cay_stream_options options = {.drained = write_until_full,
                                  .closed = on_closed,
                                  .write_bound = state->write_bound,
                                  .idle_timeout = CAY_SECONDS(3600)};
    EXPECT_OK(cay_stream_open(end, &options, self, &state->writer));
    EXPECT(cay_descriptor_number(end) == -1);
    write_until_full(state->writer, self);
}

static void open_reader(api_probe *self, cay_resource *end);

static void resume_reader(void *context) {
    api_probe *self = context;
    EXPECT_OK(cay_stream_resume(((transfer_state *)self->state)->reader));
}

static size_t on_received(cay_stream reader, const char *bytes, size_t length, void *context) {
    api_probe *self = context;
    transfer_state *state = self->state;
    mutator_run_steps(self->mutator, random_size(self->rng, 8));
    EXPECT(state->read + length <= state->written);
    for (size_t i = 0; i < length; i++)
        if (bytes[i] != get_byte_at(state->read + i))
            report_mismatch("a stream changed byte %zu", state->read + i);
    size_t choice = random_below(self->rng, 8),
           used = choice < 2 ? random_below(self->rng, length) : length;
    state->read += used;
    counter_add(COUNTER_STREAMED, used);
    if (choice == 0) {
        EXPECT_OK(cay_stream_pause(reader));
        EXPECT_OK(cay_after(random_size(self->rng, CAY_US(200)), resume_reader, self, NULL));
    } else if (choice == 1) {
        cay_resource *end;
        EXPECT_OK(cay_stream_detach(reader, used, &end));
        EXPECT_STATUS(cay_stream_pause(reader), CAY_CLOSED);
        open_reader(self, end);
    }
    return used;
}

static void on_ended(cay_stream reader, void *context) {
    api_probe *self = context;
    transfer_state *state = self->state;
    if (state->read != state->length)
        report_mismatch("a stream ended after %zu of %zu bytes", state->read, state->length);
    EXPECT_OK(cay_stream_close(reader));
    record_callback(self);
}

static void open_reader(api_probe *self, cay_resource *end) {
    cay_stream_options options = {.received = on_received, .ended = on_ended};
    EXPECT_OK(cay_stream_open(end, &options, self, &((transfer_state *)self->state)->reader));
}

static void check_client_address(transfer_state *state, const cay_string *address) {
    if (!*state->client) snprintf(state->client, sizeof state->client, "%s", cay_chars(address));
    EXPECT(strcmp(state->client, cay_chars(address)) == 0);
}

static void on_accepted(cay_status status, cay_resource *end, void *context) {
    api_probe *self = context;
    transfer_state *state = self->state;
    cay_string *peer;
    EXPECT_OK(status);
    EXPECT_OK(cay_cancel(state->accepting));
    EXPECT_OK(cay_socket_peer(end, &peer));
    check_client_address(state, peer);
    open_reader(self, end);
}

static void on_connected(cay_status status, void *end, void *context) {
    api_probe *self = context;
    cay_string *local_address;
    EXPECT_OK(status);
    EXPECT_OK(cay_socket_address(end, &local_address));
    check_client_address(self->state, local_address);
    open_writer(self, end);
}

/* A kill must not come while a descriptor has no owner. */
static void create_socket_pair(cay_resource *ends[2]) {
    int fds[2];
    cay_hold_failure();
    EXPECT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) == 0);
    for (int i = 0; i < 2; i++) EXPECT_OK(cay_descriptor_adopt(fds[i], &ends[i]));
    cay_allow_failure();
}

void probe_streams(api_probe *self) {
    transfer_state *state = self->state = allocate_zeroed(sizeof *state);
    bool over_tcp = one_in(self->rng, 4);
    /* With so small a send buffer, TCP waits for delayed acknowledgements. */
    state->length = 1 + random_size(self->rng, over_tcp ? 16 * KIB : MAX_TRANSFER_BYTES);
    state->write_bound = 1 + random_size(self->rng, MAX_TRANSFER_BYTES);
    expect_callback(self);
    expect_callback(self);
    if (over_tcp) {
        cay_resource *listener;
        cay_string *address;
        EXPECT_OK(cay_socket_listen("127.0.0.1:0", &listener));
        EXPECT_OK(cay_socket_address(listener, &address));
        EXPECT_OK(cay_accept(listener, on_accepted, self, &state->accepting));
        EXPECT_OK(cay_connect(cay_chars(address), CAY_FOREVER, on_connected, self, NULL));
        return;
    }
    cay_resource *ends[2];
    create_socket_pair(ends);
    open_reader(self, ends[0]);
    open_writer(self, ends[1]);
}

typedef struct watch_state {
    cay_task readable, signalled;
} watch_state;

static void on_readable(int events, void *context) {
    api_probe *self = context;
    EXPECT(events == CAY_READABLE);
    EXPECT_OK(cay_cancel(((watch_state *)self->state)->readable));
    record_callback(self);
}

static void on_signal(void *context) {
    api_probe *self = context;
    EXPECT_OK(cay_cancel(((watch_state *)self->state)->signalled));
    record_callback(self);
}

void probe_watches(api_probe *self) {
    watch_state *state = self->state = allocate_zeroed(sizeof *state);
    cay_resource *ends[2];
    create_socket_pair(ends);
    int fd = cay_descriptor_number(cay_retain(ends[0]));
    EXPECT_OK(cay_at_exit(cay_release, ends[0]));
    EXPECT_OK(cay_watch_descriptor(fd, CAY_READABLE, on_readable, self, &state->readable));
    expect_callback(self);
    EXPECT_OK(cay_watch_signal(SIGWINCH, on_signal, self, &state->signalled));
    expect_callback(self);
    EXPECT(write(cay_descriptor_number(ends[1]), "", 1) == 1 && raise(SIGWINCH) == 0);
    cay_keep(ends[1]);
}
