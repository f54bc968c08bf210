/* Reading, writing and closing streams. */
#include "harness.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

enum { LARGE_BYTES = 1 << 20 }; /* more than a socket or a pipe holds */

static void unused_input_is_offered_again_with_more(void **state) {
    stream_probe probe = {.unused_bytes = 2};
    int peer = open_pair(&probe_options, &probe);
    write_text(peer, "hello");
    PUMP_UNTIL(probe.receive_count == 1);
    pump_briefly();
    assert_int_equal(probe.receive_count, 1);
    write_text(peer, "ng");
    PUMP_UNTIL(probe.receive_count == 2);
    assert_string_equal(probe.text, "long");
    close(peer);
}

static size_t check_and_consume_some(cay_stream stream, const char *bytes, size_t length,
                                     void *context) {
    static char expected[3 * LARGE_BYTES];
    stream_probe *probe = context;
    fill_pattern(expected, probe->used_bytes, length);
    assert_true(memcmp(bytes, expected, length) == 0);
    if (probe->used_bytes + length < LARGE_BYTES) length = get_random_below(length + 1);
    probe->used_bytes += length;
    return length;
}

static void input_used_in_random_parts_stays_in_order(void **state) {
    stream_probe reader = {0}, writer = {0};
    open_stream(open_pair(&(cay_stream_options){.received = check_and_consume_some}, &reader), NULL,
                &writer);
    for (size_t position = 0, length; position < LARGE_BYTES; position += length) {
        length = 1 + get_random_below(get_random_below(8) ? 700 : 70000);
        write_pattern(writer.stream, position, length);
        if (get_random_below(2)) assert_ok(cay_pump(CAY_FOREVER));
    }
    PUMP_UNTIL(reader.used_bytes >= LARGE_BYTES);
}

static void a_paused_stream_is_idle_and_loses_nothing(void **state) {
    stream_probe probe = {.unused_bytes = 1};
    int peer = open_pair(&probe_options, &probe);
    write_text(peer, "ab");
    PUMP_UNTIL(probe.receive_count == 1);
    assert_ok(cay_stream_pause(probe.stream));
    write_text(peer, "cd");
    close(peer);
    assert_in_range(pump_briefly(), 0, 10);
    assert_int_equal(probe.receive_count + probe.end_count, 1);
    probe.unused_bytes = 0;
    assert_ok(cay_stream_resume(probe.stream));
    assert_int_equal(probe.receive_count, 1);
    PUMP_UNTIL(probe.end_count);
    assert_int_equal(probe.receive_count, 3);
    assert_int_equal(probe.used_bytes, 4);
}

static void input_past_the_bound_closes_the_stream(void **state) {
    stream_probe probe = {.unused_bytes = SIZE_MAX};
    cay_stream_options options = probe_options;
    options.read_bound = 4;
    int peer = open_pair(&options, &probe);
    write_text(peer, "abc");
    PUMP_UNTIL(probe.receive_count);
    pump_briefly();
    assert_int_equal(probe.close_count, 0);
    write_text(peer, "d");
    PUMP_UNTIL(probe.close_count);
    assert_status(probe.status, CAY_FULL);
    close(peer);
}

static void writes_queue_up_to_the_bound_and_drain(void **state) {
    stream_probe probe = {0};
    cay_stream_options options = probe_options;
    options.write_bound = LARGE_BYTES;
    int peer = open_pair(&options, &probe);
    write_pattern(probe.stream, 0, 10);
    assert_int_equal(cay_stream_queued(probe.stream), 0);
    write_pattern(probe.stream, 10, 2 * LARGE_BYTES);
    size_t queued = cay_stream_queued(probe.stream);
    assert_in_range(queued, LARGE_BYTES, 2 * LARGE_BYTES);
    assert_status(cay_stream_write(probe.stream, "x", 1), CAY_FULL);
    assert_int_equal(cay_stream_queued(probe.stream), queued);
    expect_pattern(peer, 10 + 2 * LARGE_BYTES);
    PUMP_UNTIL(probe.drain_count);
    assert_int_equal(cay_stream_queued(probe.stream), 0);
    assert_in_range(pump_briefly(), 0, 10);
    assert_int_equal(probe.drain_count, 1);
    close(peer);
}

enum { OBJECT_COUNT = 100, OBJECT_BYTES = 3000 };

/* Queues LARGE + OBJECTS * OBJECT_BYTES bytes, and keeps no object. */
static __attribute__((noinline)) void write_objects(cay_stream stream) {
    write_pattern(stream, 0, LARGE_BYTES);
    for (size_t i = 0; i < OBJECT_COUNT; i++) {
        void *object = i % 3 ? (void *)cay_bytes_new(OBJECT_BYTES) : cay_buffer_new(OBJECT_BYTES);
        fill_pattern(cay_data(object), LARGE_BYTES + i * OBJECT_BYTES, OBJECT_BYTES);
        if (i % 3 == 1) object = cay_string_from(cay_data(object), OBJECT_BYTES);
        assert_ok(cay_stream_write_object(stream, object));
        if (i % 3 == 0) cay_dispose(object);
    }
}

static void overwrite_garbage(void) {
    cay_compact();
    for (int i = 0; i < 2 * OBJECT_COUNT; i++)
        memset(cay_data(cay_bytes_new(OBJECT_BYTES)), 1, OBJECT_BYTES);
}

static void written_objects_outlast_collection(void **state) {
    stream_probe probe = {0};
    int peer = open_pair(&probe_options, &probe);
    write_objects(probe.stream);
    overwrite_garbage();
    expect_pattern(peer, LARGE_BYTES + OBJECT_COUNT * OBJECT_BYTES);
    assert_status(cay_stream_write_object(probe.stream, cay_map_new()), CAY_INVALID);
    assert_status(cay_stream_write_object(probe.stream, NULL), CAY_INVALID);
    close(peer);
}

static void detaching_keeps_input_and_output(void **state) {
    stream_probe before = {.unused_bytes = 3}, after = {0};
    int peer = open_pair(&probe_options, &before);
    write_text(peer, "headtip");
    PUMP_UNTIL(before.receive_count);
    write_objects(before.stream);
    cay_resource *descriptor;
    assert_status(cay_stream_detach(before.stream, 4, &descriptor), CAY_INVALID);
    assert_ok(cay_stream_detach(before.stream, 0, &descriptor));
    overwrite_garbage();
    assert_ok(cay_stream_open(descriptor, &probe_options, &after, &after.stream));
    assert_status(cay_stream_open(descriptor, NULL, NULL, NULL), CAY_CLOSED);
    expect_pattern(peer, LARGE_BYTES + OBJECT_COUNT * OBJECT_BYTES);
    PUMP_UNTIL(after.receive_count);
    assert_string_equal(after.text, "tip");
    assert_int_equal(before.drain_count + before.close_count, 0);
    close(peer);
}

static void each_direction_ends_by_itself(void **state) {
    stream_probe probe = {0};
    int peer = open_pair(&probe_options, &probe);
    shutdown(peer, SHUT_WR);
    PUMP_UNTIL(probe.end_count);
    assert_ok(cay_stream_write(probe.stream, "still", 5));
    assert_ok(cay_stream_end(probe.stream));
    assert_status(cay_stream_write(probe.stream, "x", 1), CAY_CLOSED);
    assert_int_equal(probe.close_count, 0);
    expect_text(peer, "still");
    PUMP_UNTIL(probe.close_count);
    assert_ok(probe.status);
    close(peer);

    probe = (stream_probe){0};
    peer = open_pair(&probe_options, &probe);
    assert_ok(cay_stream_end(probe.stream));
    expect_text(peer, "");
    write_text(peer, "answer");
    close(peer);
    PUMP_UNTIL(probe.close_count);
    assert_string_equal(probe.text, "answer");
    assert_ok(probe.status);
}

static void finishing_flushes_and_discards_input(void **state) {
    stream_probe probe = {0};
    int peer = open_pair(&probe_options, &probe);
    write_pattern(probe.stream, 0, LARGE_BYTES);
    assert_ok(cay_stream_pause(probe.stream));
    assert_ok(cay_stream_finish(probe.stream, CAY_FOREVER));
    write_text(peer, "ignored");
    expect_pattern(peer, LARGE_BYTES);
    expect_text(peer, "");
    close(peer);
    PUMP_UNTIL(probe.close_count);
    assert_ok(probe.status);
    assert_int_equal(probe.receive_count + probe.end_count + probe.drain_count, 0);
}

static void finishing_times_out_if_the_peer_stays_open(void **state) {
    for (size_t length = 1; length <= LARGE_BYTES; length *= LARGE_BYTES) {
        stream_probe probe = {0};
        int peer = open_pair(&probe_options, &probe);
        write_pattern(probe.stream, 0, length);
        assert_ok(cay_stream_finish(probe.stream, CAY_MS(5)));
        PUMP_UNTIL(probe.close_count);
        assert_status(probe.status, length == LARGE_BYTES ? CAY_TIMED_OUT : CAY_OK);
        close(peer);
    }
}

static void pipes_carry_a_stream(void **state) {
    stream_probe reader = {0}, writer = {0};
    int fds[2];
    assert_int_equal(pipe(fds), 0);
    open_stream(fds[0], &probe_options, &reader);
    open_stream(fds[1], &probe_options, &writer);
    write_pattern(writer.stream, 0, LARGE_BYTES);
    assert_ok(cay_stream_end(writer.stream));
    PUMP_UNTIL(reader.end_count);
    assert_int_equal(reader.used_bytes, LARGE_BYTES);
    assert_int_equal(writer.close_count, 1);
    assert_ok(writer.status);
}

static void a_file_reads_as_a_stream(void **state) {
    stream_probe probe = {};
    write_file(get_temporary_path("file"), "saved", 5);
    open_stream(open(get_temporary_path("file"), O_RDONLY), &probe_options, &probe);
    PUMP_UNTIL(probe.end_count);
    assert_string_equal(probe.text, "saved");
    assert_in_range(pump_briefly(), 0, 10);
}

/* With the default action, a SIGPIPE would end the test. */
static void a_lost_reader_is_an_error_and_no_signal(void **state) {
    signal(SIGPIPE, SIG_DFL);
    for (int variant = 0; variant < 4; variant++) {
        bool is_pipe = variant & 1, queued = variant & 2;
        int fds[2];
        assert_int_equal(is_pipe ? pipe(fds) : socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
        stream_probe probe = {0};
        open_stream(fds[1], &(cay_stream_options){.closed = probe_options.closed}, &probe);
        if (queued) write_pattern(probe.stream, 0, LARGE_BYTES);
        close(fds[0]);
        if (!queued) assert_status(cay_stream_write(probe.stream, "x", 1), CAY_DISCONNECTED);
        assert_int_equal(probe.close_count, 0);
        PUMP_UNTIL(probe.close_count);
        assert_status(probe.status, CAY_DISCONNECTED);
    }
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    assert_false(sigismember(&blocked, SIGPIPE));
    assert_true(signal(SIGPIPE, SIG_DFL) == SIG_DFL);
}

static size_t close_then_read_input(cay_stream stream, const char *bytes, size_t length,
                                    void *context) {
    if (length < 2) return probe_options.received(stream, bytes, length, context);
    assert_ok(cay_stream_close(stream));
    return probe_options.received(stream, bytes, length, context);
}

static void a_stream_may_be_closed_in_its_callback(void **state) {
    stream_probe probe = {.unused_bytes = 1};
    cay_stream_options options = probe_options;
    options.received = close_then_read_input;
    int peer = open_pair(&options, &probe);
    write_text(peer, "a");
    PUMP_UNTIL(probe.receive_count);
    write_text(peer, "b");
    expect_text(peer, "");
    assert_string_equal(probe.text, "ab");
    assert_int_equal(probe.close_count, 0);
    close(peer);
}

static void do_nothing(void *context) {}

static void stale_and_foreign_handles_are_errors(void **state) {
    stream_probe old = {0}, successor = {0};
    close(open_pair(&probe_options, &old));
    assert_ok(cay_stream_close(old.stream));
    close(open_pair(&probe_options, &successor));
    cay_task timer;
    assert_ok(cay_after(CAY_FOREVER, do_nothing, NULL, &timer));
    cay_stream handles[] = {old.stream, {0}, {timer.id}, {UINT64_MAX}};
    cay_resource *descriptor;
    for (size_t i = 0; i < sizeof handles / sizeof *handles; i++) {
        assert_status(cay_stream_write(handles[i], "x", 1), CAY_CLOSED);
        assert_status(cay_stream_pause(handles[i]), CAY_CLOSED);
        assert_status(cay_stream_resume(handles[i]), CAY_CLOSED);
        assert_status(cay_stream_end(handles[i]), CAY_CLOSED);
        assert_status(cay_stream_finish(handles[i], 0), CAY_CLOSED);
        assert_status(cay_stream_close(handles[i]), CAY_CLOSED);
        assert_status(cay_stream_detach(handles[i], 0, &descriptor), CAY_CLOSED);
        assert_int_equal(cay_stream_queued(handles[i]), 0);
    }
    assert_status(cay_stream_open(cay_resource_new(&old, NULL, NULL), NULL, NULL, NULL),
                  CAY_INVALID);
    assert_status(cay_stream_open(NULL, NULL, NULL, NULL), CAY_INVALID);
    assert_status(cay_descriptor_adopt(-1, &descriptor), CAY_INVALID);
}

static void vectors_are_written_in_order_or_not_at_all(void **state) {
    static char bytes[2 * LARGE_BYTES];
    static cay_span spans[4096];
    fill_pattern(bytes, 0, sizeof bytes);
    stream_probe probe = {};
    cay_stream_options options = probe_options;
    options.write_bound = LARGE_BYTES;
    int peer = open_pair(&options, &probe);
    size_t total = 0;
    for (size_t i = 0; i < 4096; i++) {
        spans[i] = (cay_span){bytes + total, i % 5 ? get_random_below(512) : 0};
        total += spans[i].length;
    }
    assert_ok(cay_stream_write_vector(probe.stream, nullptr, 0));
    assert_ok(cay_stream_write_vector(probe.stream, spans, 4096));
    size_t queued = cay_stream_queued(probe.stream);
    assert_status(cay_stream_write_vector(probe.stream, spans, 4096), CAY_FULL);
    assert_status(cay_stream_write_vector(probe.stream, (cay_span[]){{"a", 1}, {nullptr, 1}}, 2),
                  CAY_INVALID);
    assert_int_equal(cay_stream_queued(probe.stream), queued);
    expect_pattern(peer, total);
    PUMP_UNTIL(probe.drain_count);
    close(peer);
}

static void an_idle_stream_times_out(void **state) {
    stream_probe probe = {};
    cay_stream_options options = probe_options;
    options.idle_timeout = CAY_MS(10);
    int peer = open_pair(&options, &probe);
    assert_ok(cay_stream_pause(probe.stream));
    pump_briefly();
    assert_int_equal(probe.close_count, 0);
    assert_ok(cay_stream_resume(probe.stream));
    /* Each byte restarts the timeout, even if the isolate gets to it late. */
    for (unsigned i = 1; i <= 8; i++) {
        write_text(peer, "x");
        usleep(4000);
        PUMP_UNTIL(probe.receive_count == i);
    }
    PUMP_UNTIL(probe.close_count);
    assert_status(probe.status, CAY_TIMED_OUT);
    assert_contains(probe.detail, "idle_timeout");
    close(peer);

    /* A peer that does not read is idle too. */
    probe = (stream_probe){};
    peer = open_pair(&probe_options, &probe);
    write_pattern(probe.stream, 0, LARGE_BYTES);
    assert_ok(cay_stream_pause(probe.stream));
    assert_ok(cay_stream_set_idle_timeout(probe.stream, CAY_MS(5)));
    PUMP_UNTIL(probe.close_count);
    assert_status(probe.status, CAY_TIMED_OUT);
    close(peer);
}

static void a_timeout_is_not_extended_by_traffic(void **state) {
    stream_probe probe = {};
    int peer = open_pair(&probe_options, &probe);
    assert_ok(cay_stream_set_timeout(probe.stream, CAY_MS(1)));
    assert_ok(cay_stream_set_timeout(probe.stream, CAY_FOREVER));
    pump_briefly();
    assert_ok(cay_stream_set_timeout(probe.stream, CAY_MS(10)));
    PUMP_UNTIL(probe.close_count || send(peer, "x", 1, MSG_NOSIGNAL) != 1);
    assert_status(probe.status, CAY_TIMED_OUT);
    close(peer);
}

/* A server with no `ended` callback. The request's first byte says how it responds. */
typedef struct responder {
    cay_stream stream;
    int remaining_steps;
} responder;

static void *sleep_briefly(void *) {
    usleep(10000);
    return nullptr;
}

static void send_response(void *context) {
    assert_ok(cay_stream_write(((responder *)context)->stream, "response", 8));
}

static void continue_response(cay_status, void *, void *context) {
    if (((responder *)context)->remaining_steps--)
        assert_ok(cay_offload(sleep_briefly, nullptr, continue_response, context));
    else
        send_response(context);
}

static size_t start_response(cay_stream stream, const char *bytes, size_t length, void *context) {
    cay_port silent_port;
    switch (bytes[0]) {
    case 'j': continue_response(CAY_OK, nullptr, context); break;
    case 'c':
        assert_ok(cay_port_open(nullptr, nullptr, nullptr, &silent_port));
        assert_ok(cay_call(silent_port, nullptr, CAY_MS(10), continue_response, context, nullptr));
        break;
    case 't': assert_ok(cay_after(CAY_MS(10), send_response, context, nullptr)); break;
    default: /* timers that have nothing to do with the response */
        assert_ok(cay_after(CAY_SECONDS(600), do_nothing, nullptr, nullptr));
        assert_ok(cay_every(CAY_SECONDS(600), do_nothing, nullptr, nullptr));
        send_response(context);
    }
    return length;
}

static void a_half_closed_client_gets_its_response(void **state) {
    const char *requests[] = {"job", "call", "timer", "immediate"};
    for (size_t i = 0; i < 4; i++) {
        int fds[2];
        responder server = {.remaining_steps = 2};
        cay_resource *connection;
        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
        assert_ok(cay_descriptor_adopt(fds[0], &connection));
        assert_ok(cay_stream_open(connection, &(cay_stream_options){.received = start_response},
                                  &server, &server.stream));
        write_text(fds[1], requests[i]);
        shutdown(fds[1], SHUT_WR);
        expect_text(fds[1], "response");
        expect_text(fds[1], "");
        close(fds[1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        attached_test(unused_input_is_offered_again_with_more),
        attached_test(input_used_in_random_parts_stays_in_order),
        attached_test(a_paused_stream_is_idle_and_loses_nothing),
        attached_test(input_past_the_bound_closes_the_stream),
        attached_test(writes_queue_up_to_the_bound_and_drain),
        attached_test(written_objects_outlast_collection),
        attached_test(detaching_keeps_input_and_output),
        attached_test(each_direction_ends_by_itself),
        attached_test(finishing_flushes_and_discards_input),
        attached_test(finishing_times_out_if_the_peer_stays_open),
        attached_test(pipes_carry_a_stream),
        attached_test(a_file_reads_as_a_stream),
        attached_test(a_lost_reader_is_an_error_and_no_signal),
        attached_test(a_stream_may_be_closed_in_its_callback),
        attached_test(stale_and_foreign_handles_are_errors),
        attached_test(vectors_are_written_in_order_or_not_at_all),
        attached_test(an_idle_stream_times_out),
        attached_test(a_timeout_is_not_extended_by_traffic),
        attached_test(a_half_closed_client_gets_its_response),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
