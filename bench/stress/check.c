/* Implements the counters and mismatch reports of check.h. */
#include "check.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

static round_kind current_kind;
static uint64_t current_seed;
static uint64_t counters[COUNTER_COUNT];

void check_begin_round(round_kind kind, uint64_t seed) {
    current_kind = kind;
    current_seed = seed;
}

void report_mismatch(const char *format, ...) {
    static const char *const kinds[ROUND_KIND_COUNT] = {"small-heaps", "large-heap", "failures",
                                                        "ping-pong"};
    flockfile(stderr);
    fprintf(stderr,
            "stress: MISMATCH in the %s round with seed %" PRIu64 ", on %s: ", kinds[current_kind],
            current_seed, cay_self().id ? cay_isolate_name() : "a foreign thread");
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _exit(1); /* other threads are still running */
}

void expect_status(cay_status actual, cay_status expected, const char *file, int line) {
    if (actual == expected) return;
    report_mismatch("%s:%d: expected \"%s\" but got \"%s\" (latest detail: %s)", file, line,
                    cay_strerror(expected), cay_strerror(actual), cay_error_detail());
}

void counter_add(counter_id id, uint64_t amount) { ADD_RELAXED(&counters[id], amount); }

uint64_t counter_get(counter_id id) { return LOAD_RELAXED(&counters[id]); }

void counters_print(FILE *to) {
#define COUNTER_TEXT(name, text) text,
    static const char *const texts[] = {STRESS_COUNTERS(COUNTER_TEXT)};
    for (counter_id id = 0; id < COUNTER_COUNT; id++)
        fprintf(to, "%14" PRIu64 " %s\n", counter_get(id), texts[id]);
}

void *allocate_zeroed(size_t bytes) {
    void *memory = calloc(1, bytes);
    if (!memory) report_mismatch("calloc of %zu bytes failed in the model", bytes);
    return memory;
}
