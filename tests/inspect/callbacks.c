/* cay_inspect and the trace name a callback that has run for long. */
#include "tests/isolate/scenario.h"

#include <stdlib.h>
#include <unistd.h>

static atomic_bool is_released;

static void spin_until_released(void) {
    while (!is_released) usleep(200);
}

static void slow_handler(void *, void *) { spin_until_released(); }

static void slow_timer(void *) {
    spin_until_released();
    log_event('t');
}

static void *slow_job(void *) {
    spin_until_released();
    return nullptr;
}

static void start_handler(void *) {
    OK(cay_listen(cay_self(), slow_handler, nullptr));
    send_int(cay_self(), 1);
}

static void start_timer(void *) { OK(cay_after(0, slow_timer, nullptr, nullptr)); }

static bool is_named(const char *name, const void *callback) {
    cay_inspection *inspection;
    if (!OK(cay_inspect(&inspection))) return true;
    bool found = false;
    for (size_t i = 0; i < inspection->count; i++) {
        const cay_isolate_info *info = &inspection->isolates[i];
        if (strcmp(info->callback_name, name) != 0) continue;
        found = CHECK(info->callback == callback && info->callback_time >= CAY_MS(10));
    }
    char *json = nullptr;
    FILE *stream = open_memstream(&json, &(size_t){});
    OK(cay_inspection_write(inspection, stream));
    CHECK(!found || strstr(json, name));
    cay_inspection_free(inspection);
    fclose(stream);
    free(json);
    return found;
}

static void wait_for_name(const char *name, const void *callback) {
    uint64_t deadline = cay_now() + TIMEOUT;
    while (!is_named(name, callback) && CHECK(cay_now() < deadline)) usleep(2000);
}

SCENARIO(test_inspection_names_long_callbacks, "t") {
    spawn_isolate_with(start_handler, nullptr,
                       (cay_isolate_options){.lightweight = true, .bond = CAY_DEPENDENT});
    spawn_isolate(start_timer, nullptr);
    OK(cay_offload(slow_job, nullptr, nullptr, nullptr));
    wait_for_name("slow_handler", (const void *)slow_handler);
    wait_for_name("slow_timer", (const void *)slow_timer);
    wait_for_name("slow_job", (const void *)slow_job);
    is_released = true;
}

static void sleep_in_timer(void *) { usleep(3000); }

static void start_sleeping_timer(void *) { OK(cay_after(0, sleep_in_timer, nullptr, nullptr)); }

static void test_trace_names_long_callback(void **) {
    char path[] = "/tmp/cay-callbacks-XXXXXX", trace[1 << 16] = "";
    int fd = mkstemp(path);
    assert_true(fd >= 0);
    setenv("CAY_TRACE", path, 1);
    scenario_run(start_sleeping_timer, nullptr, CAY_OK, "");
    unsetenv("CAY_TRACE");
    assert_true(read(fd, trace, sizeof trace - 1) > 0);
    close(fd);
    unlink(path);
    assert_non_null(strstr(trace, "\"sleep_in_timer\",\"cat\":\"callback\""));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_trace_names_long_callback),
                                       cmocka_unit_test(test_inspection_names_long_callbacks)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
