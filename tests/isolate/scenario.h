/* Support for the tests of ports and isolates. A scenario is the main isolate's entry function.
 * cmocka cannot fail a test from another thread, so CHECK only records a failure, and the main
 * thread asserts at the end. */
#ifndef TESTS_ISOLATE_SCENARIO_H
#define TESTS_ISOLATE_SCENARIO_H

#include <cay/cay.h>
#include <stdatomic.h>
#include <string.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* The timeout for an event that must happen. Only a failing test reaches it. */
#define TIMEOUT CAY_SECONDS(30)

/* Any thread. */
#define CHECK(condition) scenario_check(!!(condition), #condition, __FILE__, __LINE__)
#define OK(call) CHECK((call) == CAY_OK)
#define NEVER_RETURNS(call) scenario_check(false, cay_strerror(call), __FILE__, __LINE__)
#define DETAIL_HAS(text) CHECK(strstr(cay_error_detail(), text))
bool scenario_check(bool passed, const char *text, const char *file, int line);

/* Any thread. Appends `event` to the event log, which the test compares with the expected
 * events. */
void log_event(char event);
bool has_event(char event);

/* Callbacks whose context is EVENT(character), which they log. */
#define EVENT(character) ((void *)(uintptr_t)(character))
void log_event_callback(void *event);
void log_event_handler(void *message, void *event);

/* A completion callback whose context is EXPECT(status, event): checks the status, logs the
 * event. */
#define EXPECT(status, event) ((void *)((uintptr_t)(status) << 8 | (uintptr_t)(event)))
void check_completion(cay_status status, void *result, void *expectation);

/* Polls, without calling into Cay, until `event` has been logged. */
void wait_for_event(char event);

/* On cmocka's thread: fails the test if a check failed or the event log differs. Resets both. */
void scenario_assert_result(const char *expected_events);

void scenario_run(cay_entry *entry, const cay_run_options *options, cay_status expected,
                  const char *expected_events);

/* Declares a test whose body is the main isolate's entry function. */
#define SCENARIO_WITH(name, options, status, events)                                               \
    static void name##_entry(void *unused);                                                        \
    static void name(void **state) { scenario_run(name##_entry, options, status, events); }        \
    static void name##_entry(void *unused)
#define SCENARIO(name, events) SCENARIO_WITH(name, NULL, CAY_OK, events)

/* Wrappers that check their own status. */
cay_port spawn_isolate(cay_entry *entry, const void *message);
cay_port spawn_isolate_with(cay_entry *entry, const void *message, cay_isolate_options options);
cay_port open_port(cay_handler *handler, void *context, size_t bound);
void *receive_message(cay_port port);
int64_t receive_int(cay_port port);
void send_int(cay_port port, int64_t number);

/* Sends integers from 0 up until `port` is full, and returns how many were queued. */
int fill_port(cay_port port);

/* Entry functions. */
void listen_forever(void *unused);
void block_forever(void *unused);
void allocate_forever(void *unused);
void poll_forever(void *unused);
void exhaust_memory(void *unused);

/* Redirects standard error between the two calls. The second returns the captured text. */
void start_stderr_capture(void);
const char *finish_stderr_capture(void);

/* Counts the entries of a directory such as /proc/self/fd. */
int count_directory_entries(const char *directory);

CAY_RECORD(port_message, CAY_FIELD(cay_port, port), CAY_FIELD(int, number));
port_message *port_message_new(cay_port port, int number);

#endif
