/* Idle isolates use no CPU: after their idle work, no thread of the process runs or wakes. */
#include "tests/isolate/scenario.h"

#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { WINDOW_MICROSECONDS = 1200000 };

static void reject_connection(cay_status, cay_resource *, void *) { log_event('c'); }

static void listen_with_a_loop(void *unused) {
    struct uv_loop_s *loop;
    OK(cay_loop(&loop));
    listen_forever(NULL);
}

static void listen_with_a_socket(void *unused) {
    cay_resource *listener;
    OK(cay_socket_listen("127.0.0.1:0", &listener));
    OK(cay_accept(listener, reject_connection, NULL, NULL));
    OK(cay_after(CAY_SECONDS(600), log_event_callback, EVENT('t'), NULL));
}

static void listen_with_a_large_heap(void *unused) {
    enum { SLOTS = 20000 };
    cay_array *table = cay_array_new(SLOTS);
    for (int i = 0; i < 5 * SLOTS; i++) cay_array_set(table, i % SLOTS, cay_bytes_new(1000));
    cay_set_state(table);
    listen_forever(NULL);
}

/* A periodic wake-up shows as a context switch, and spinning as CPU time. This thread's own sleep
 * is one switch. */
static bool is_process_idle(void) {
    struct rusage before, after;
    clock_t cpu_start = clock();
    getrusage(RUSAGE_SELF, &before);
    usleep(WINDOW_MICROSECONDS);
    getrusage(RUSAGE_SELF, &after);
    return after.ru_nvcsw - before.ru_nvcsw <= 1 && clock() - cpu_start < CLOCKS_PER_SEC / 100;
}

static void *do_nothing(void *unused) { return NULL; }

static void wait_until_idle(cay_status status, void *result, void *context) {
    uint64_t deadline = cay_now() + TIMEOUT;
    while (!is_process_idle())
        if (!CHECK(cay_now() < deadline)) return;
    log_event('s');
}

SCENARIO(no_thread_runs_while_all_isolates_are_idle, "s") {
    cay_entry *entries[] = {block_forever, listen_forever, listen_with_a_loop,
                            listen_with_a_large_heap, listen_with_a_socket};
    for (size_t i = 0; i < 2 * sizeof entries / sizeof *entries; i++)
        spawn_isolate_with(entries[i / 2], NULL,
                           (cay_isolate_options){.bond = CAY_DEPENDENT, .lightweight = i % 2});
    OK(cay_offload(do_nothing, NULL, wait_until_idle, NULL));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_thread_runs_while_all_isolates_are_idle)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
