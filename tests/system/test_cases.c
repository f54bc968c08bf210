/* The table of fault-injection test cases, and the functions that they share. */
#include "test_cases.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

const test_case test_cases[] = {
    {.name = "objects", .start = test_objects, .checkpoint_count = 1},
    {.name = "data", .start = test_data, .checkpoint_count = 1},
    {.name = "lifetimes", .start = test_lifetimes, .checkpoint_count = 1},
    {.name = "large_heap", .start = test_large_heap, .checkpoint_count = 1},
    {.name = "inspection", .start = test_inspection, .checkpoint_count = 1},
    {.name = "ports", .start = test_ports, .checkpoint_count = 4},
    {.name = "children", .start = test_children, .checkpoint_count = 4},
    {.name = "jobs", .start = test_jobs, .checkpoint_count = 4},
    {.name = "supervisor", .start = test_supervisor, .checkpoint_count = 1},
    {.name = "proxy", .start = test_proxy, .checkpoint_count = 3},
    {.name = "calls", .start = test_calls, .checkpoint_count = 2},
    {.name = "services", .start = test_services, .checkpoint_count = 1},
    {.name = "lightweight", .start = test_lightweight, .checkpoint_count = 1},
    {.name = "frozen", .start = test_frozen, .checkpoint_count = 1},
    {.name = "parallel", .start = test_parallel, .checkpoint_count = 1},
    {.name = "sockets", .start = test_sockets, .checkpoint_count = 2},
    {.name = "watches", .start = test_watches, .checkpoint_count = 2},
    {.name = "files", .start = test_files, .checkpoint_count = 3},
    {.name = "process", .start = test_process, .checkpoint_count = 2},
    {.name = "cbor", .start = test_cbor, .checkpoint_count = 1},
#ifdef HAS_NATS
    {.name = "nats", .start = test_nats, .checkpoint_count = 1, .set_up = set_up_nats},
#endif
    {.name = "attached_jobs", .start = test_jobs, .checkpoint_count = 4, .is_attached = true},
    {.name = "attached_sockets", .start = test_sockets, .checkpoint_count = 2, .is_attached = true},
    {.name = "traced_children", .start = test_children, .checkpoint_count = 4, .is_traced = true},
};
const size_t test_case_count = sizeof test_cases / sizeof *test_cases;

static int checkpoint_count, live_resources;

void fail_test(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _exit(1);
}

static void expect_resource_error(cay_status status, const char *file, int line) {
    switch (status) {
    case CAY_NO_MEMORY:
    case CAY_NO_THREADS:
    case CAY_NO_DESCRIPTORS:
    case CAY_IO_ERROR: /* a file that cannot be opened */
    case CAY_FAILED:   /* this and the following: the peer isolate has failed */
    case CAY_CLOSED:
    case CAY_DISCONNECTED: return;
    default: fail_test("%s:%d: %s (%s)", file, line, cay_strerror(status), cay_error_detail());
    }
}

void require_status(cay_status actual, cay_status expected, const char *file, int line) {
    if (actual == expected) return;
    expect_resource_error(actual, file, line);
    cay_fail("%s:%d: %s (%s)", file, line, cay_strerror(actual), cay_error_detail());
}

void record_checkpoint(void) { __atomic_fetch_add(&checkpoint_count, 1, __ATOMIC_RELAXED); }

void record_checkpoint_if_ok(cay_status status, void *result, void *context) {
    REQUIRE_OK(status);
    record_checkpoint();
}

void *native_new(void) {
    __atomic_fetch_add(&live_resources, 1, __ATOMIC_RELAXED);
    return &live_resources;
}

void native_destroy(void *native) {
    CHECK(__atomic_fetch_sub(&live_resources, 1, __ATOMIC_RELAXED) > 0);
}

chain *chain_new(int length) {
    chain *first = NULL;
    for (int number = 1; number <= length; number++) {
        chain *link = cay_new(chain);
        link->number = number;
        cay_set(link, next, first);
        if (number == 1)
            cay_set(link, payload, cay_resource_new(native_new(), native_destroy, NULL));
        else if (number == 2)
            cay_set(link, payload, cay_buffer_new(KIB));
        else
            cay_set(link, payload, cay_string_format("%d", number));
        first = link;
    }
    return first;
}

void chain_check(const chain *first, int length) {
    for (const chain *link = first; link; link = link->next, length--) {
        char text[16];
        snprintf(text, sizeof text, "%d", length);
        CHECK(link->number == length);
        if (length == 1) CHECK(cay_native(link->payload) == &live_resources);
        if (length == 2) CHECK(cay_length(link->payload) == KIB);
        if (length > 2) CHECK(strcmp(cay_chars(link->payload), text) == 0);
    }
    CHECK(length == 0);
}

static cay_status run_attached(cay_entry *start, const cay_run_options *options) {
    cay_status status = cay_attach(&(cay_attach_options){.run = *options});
    if (status) return status;
    struct pollfd wake_fd = {.events = POLLIN};
    status = cay_pump_descriptor(&wake_fd.fd);
    if (!status) status = cay_guarded(start, NULL);
    while (!status && cay_has_work()) {
        uint64_t timeout = cay_pump_timeout();
        poll(&wake_fd, 1, timeout == CAY_FOREVER ? -1 : (int)(timeout / CAY_MS(1)));
        status = cay_pump(CAY_MS(1));
    }
    cay_status end = cay_detach();
    return status ? status : end;
}

bool run_test_case(const test_case *test) {
    cay_run_options options = {.workers = 2};
    checkpoint_count = 0;
    cay_status status = test->is_attached ? run_attached(test->start, &options)
                                          : cay_run(test->start, NULL, &options);
    if (live_resources) fail_test("%d destructors never ran", live_resources);
    if (status) expect_resource_error(status, __FILE__, __LINE__);
    if (!status && checkpoint_count != test->checkpoint_count)
        fail_test("the status is CAY_OK, but %d of %d checkpoints were reached", checkpoint_count,
                  test->checkpoint_count);
    return !status;
}
