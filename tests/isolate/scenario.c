/* Implements the checks, event log and wrappers of scenario.h. */
#include "tests/isolate/scenario.h"

#include <dirent.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static atomic_int failure_count;
static pthread_mutex_t event_log_lock = PTHREAD_MUTEX_INITIALIZER;
static char event_log[256];

bool scenario_check(bool passed, const char *text, const char *file, int line) {
    if (!passed && failure_count++ < 10)
        printf("%s:%d: check failed: %s (latest error: %s)\n", file, line, text,
               cay_error_detail());
    if (!passed) fflush(stdout);
    return passed;
}

void log_event(char event) {
    pthread_mutex_lock(&event_log_lock);
    size_t length = strlen(event_log);
    if (length < sizeof event_log - 1) event_log[length] = event;
    pthread_mutex_unlock(&event_log_lock);
}

bool has_event(char event) {
    pthread_mutex_lock(&event_log_lock);
    bool is_logged = strchr(event_log, event);
    pthread_mutex_unlock(&event_log_lock);
    return is_logged;
}

void log_event_callback(void *event) { log_event((char)(uintptr_t)event); }

void log_event_handler(void *message, void *event) { log_event_callback(event); }

void check_completion(cay_status status, void *result, void *expectation) {
    cay_status expected = (cay_status)((uintptr_t)expectation >> 8);
    if (!CHECK(status == expected))
        printf("  event %c: %s\n", (char)(uintptr_t)expectation, cay_strerror(status));
    CHECK(status == CAY_OK || !result);
    log_event_callback(expectation);
}

void wait_for_event(char event) {
    uint64_t deadline = cay_now() + TIMEOUT;
    while (!has_event(event) && CHECK(cay_now() < deadline)) usleep(200);
}

void scenario_assert_result(const char *expected_events) {
    char actual[sizeof event_log];
    memcpy(actual, event_log, sizeof event_log);
    memset(event_log, 0, sizeof event_log);
    assert_int_equal(atomic_exchange(&failure_count, 0), 0);
    assert_string_equal(actual, expected_events);
}

typedef struct delegated_scenario {
    cay_entry *entry;
    cay_isolate_options options;
    cay_status status;
} delegated_scenario;

static void run_in_child(void *argument) {
    delegated_scenario *scenario = argument;
    cay_port child;
    scenario->status = cay_spawn(scenario->entry, NULL, &scenario->options, &child);
    if (!scenario->status) scenario->status = cay_join(child, CAY_FOREVER, NULL);
}

/* Under CAY_DEBUG=lightweight only spawned isolates are lightweight, so the scenario becomes one.
 */
void scenario_run(cay_entry *entry, const cay_run_options *options, cay_status expected,
                  const char *expected_events) {
    const char *modes = getenv("CAY_DEBUG");
    delegated_scenario scenario = {.entry = entry};
    if (options) scenario.options = options->main;
    if (!scenario.options.name) scenario.options.name = "main";
    bool delegates = modes && strstr(modes, "lightweight");
    cay_status status =
        delegates ? cay_run(run_in_child, &scenario, options) : cay_run(entry, NULL, options);
    CHECK((status ? status : scenario.status) == expected);
    scenario_assert_result(expected_events);
}

cay_port spawn_isolate_with(cay_entry *entry, const void *message, cay_isolate_options options) {
    cay_port isolate = {0};
    OK(cay_spawn(entry, message, &options, &isolate));
    return isolate;
}

cay_port spawn_isolate(cay_entry *entry, const void *message) {
    return spawn_isolate_with(entry, message, (cay_isolate_options){0});
}

cay_port open_port(cay_handler *handler, void *context, size_t bound) {
    cay_port port = {0};
    OK(cay_port_open(handler, context, &(cay_port_options){.bound = bound}, &port));
    return port;
}

void *receive_message(cay_port port) {
    void *message;
    OK(cay_receive(port, TIMEOUT, &message));
    return message;
}

int64_t receive_int(cay_port port) { return cay_to_int(receive_message(port)); }

void send_int(cay_port port, int64_t number) {
    OK(cay_send_wait(port, cay_from_int(number), TIMEOUT));
}

int fill_port(cay_port port) {
    int count = 0;
    cay_status status;
    while ((status = cay_send(port, cay_from_int(count))) == CAY_OK) count++;
    CHECK(status == CAY_FULL);
    return count;
}

static void ignore_message(void *message, void *context) {}

void listen_forever(void *unused) { OK(cay_listen(cay_self(), ignore_message, NULL)); }

void block_forever(void *unused) {
    void *message;
    CHECK(cay_receive(open_port(NULL, NULL, 0), CAY_FOREVER, &message) == CAY_STOPPED);
}

void allocate_forever(void *unused) {
    for (;;) cay_bytes_new(100);
}

void poll_forever(void *unused) {
    for (;;) cay_poll();
}

void exhaust_memory(void *unused) {
    for (cay_list *retained = cay_list_new();;) cay_list_push(retained, cay_bytes_new(1000));
}

static int saved_stderr, capture_fd;

void start_stderr_capture(void) {
    saved_stderr = dup(STDERR_FILENO);
    capture_fd = memfd_create("errors", 0);
    CHECK(dup2(capture_fd, STDERR_FILENO) >= 0);
}

const char *finish_stderr_capture(void) {
    static char text[4096];
    ssize_t length = pread(capture_fd, text, sizeof text - 1, 0);
    text[length > 0 ? length : 0] = '\0';
    dup2(saved_stderr, STDERR_FILENO);
    close(saved_stderr);
    close(capture_fd);
    return text;
}

int count_directory_entries(const char *directory) {
    int count = 0;
    DIR *entries = opendir(directory);
    if (!entries) return -1;
    while (readdir(entries)) count++;
    closedir(entries);
    return count;
}

port_message *port_message_new(cay_port port, int number) {
    port_message *message = cay_new(port_message);
    message->port = port;
    message->number = number;
    return message;
}
