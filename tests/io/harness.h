/* Most I/O tests attach the main thread, so that they read from top to bottom. They sleep on the
 * host's descriptor, so a missed wake-up fails them. */
#ifndef TESTS_IO_HARNESS_H
#define TESTS_IO_HARNESS_H

#include <cay/cay.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#define TIMEOUT CAY_SECONDS(30)

#define assert_status(call, expected)                                                              \
    assert_string_equal(cay_strerror(call), cay_strerror(expected))
#define assert_ok(call) assert_status(call, CAY_OK)

/* The teardown checks that the test left no descriptor open. */
int attach_isolate(void **state);
int detach_isolate(void **state);
#define attached_test(name) cmocka_unit_test_setup_teardown(name, attach_isolate, detach_isolate)

int count_open_descriptors(void);

/* Sleeps until a pump is due and pumps, unless `deadline` comes first. Returns which. */
bool pump_once(uint64_t deadline);

static inline bool needs_pump(bool done, uint64_t deadline) {
    if (!done) assert_true(pump_once(deadline));
    return !done;
}

#define PUMP_UNTIL(condition)                                                                      \
    for (uint64_t pump_deadline = cay_now() + TIMEOUT; needs_pump(condition, pump_deadline);)      \
    continue

/* Pumps for 30 ms, and returns how often there was cause to. */
unsigned pump_briefly(void);

/* Records what a stream's callbacks are told. */
typedef struct stream_probe {
    cay_stream stream;
    char text[256]; /* the start of what `received` was last offered */
    size_t offered_length, used_bytes;
    size_t unused_bytes; /* `received` leaves this many bytes unused */
    unsigned receive_count, end_count, drain_count, close_count;
    cay_status status;
    char detail[256];
} stream_probe;

extern const cay_stream_options probe_options;

void open_stream(int fd, const cay_stream_options *options, stream_probe *probe);

/* Opens a stream on one of a pair of sockets, and returns the other. */
int open_pair(const cay_stream_options *options, stream_probe *probe);

/* Records a task's completion. It lives on the stack, where its value is a root. */
typedef struct task_probe {
    unsigned count;
    cay_status status;
    void *value;
    char detail[256];
} task_probe;

void record_result(cay_status status, void *value, void *context);

/* Pumps until the task has completed, resets the probe's count, and returns the status. */
cay_status await_result(task_probe *probe);

/* A cay_callback that increments an int. */
void increment_count(void *count);

/* In another isolate, fails it on an error, which its reason for ending then shows. */
void require_ok(cay_status status);

#define assert_contains(text, part) assert_string_equal(strstr(text, part) ? (part) : (text), part)

/* A path in a temporary directory that detach_isolate removes. Valid for the next 7 calls. */
const char *get_temporary_path(const char *name);

/* A blocking TCP socket. */
int open_tcp_socket(void);

/* The same sequence in every run. */
size_t get_random_below(size_t limit);

void write_file(const char *path, const void *bytes, size_t length);

/* Writes `length` bytes of the pattern from `position` to the stream. */
void write_pattern(cay_stream stream, size_t position, size_t length);

void write_text(int fd, const char *text);

/* Bytes that depend on their position, so that loss and disorder show. */
void fill_pattern(void *bytes, size_t position, size_t length);

/* Pumps while it reads `length` bytes of the pattern from the descriptor. */
void expect_pattern(int fd, size_t length);

/* Pumps until the descriptor has this text to read, or with "" its end. */
void expect_text(int fd, const char *text);

#endif
