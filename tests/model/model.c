/* Runs the random model of bench/stress in short rounds with fixed seeds. A mismatch exits the
 * process with its seed; these tests assert that the rounds reached the hard cases. */
#include "bench/stress/stress.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <uv.h>

#include <cmocka.h>

#define ROUND_TIME CAY_MS(250)

enum { MIN_ROUNDS = 2, MAX_ROUNDS = 120 };

/* A slow or busy machine needs more rounds. `expected` ends with COUNTER_COUNT. */
static void run_until_counters_rise(round_kind kind, const counter_id *expected) {
    uint64_t before[COUNTER_COUNT];
    for (counter_id id = 0; id < COUNTER_COUNT; id++) before[id] = counter_get(id);
    for (uint64_t round = 1; round <= MAX_ROUNDS; round++) {
        stress_run_round(kind, round, ROUND_TIME * (1 + round / 8));
        stress_check_resource_usage();
        while (*expected != COUNTER_COUNT && counter_get(*expected) > before[*expected]) expected++;
        if (*expected == COUNTER_COUNT && round >= MIN_ROUNDS) return;
    }
    counters_print(stderr);
    fail_msg("counter %d never increased", (int)*expected);
}

static void isolates_mutate_heaps_and_exchange_graphs(void **state) {
    run_until_counters_rise(
        ROUND_SMALL_HEAPS,
        (counter_id[]){COUNTER_YOUNG_COLLECTIONS, COUNTER_OLD_COLLECTIONS, COUNTER_WEAK_CLEARED,
                       COUNTER_NATIVES_DESTROYED, COUNTER_FOREIGN_RELEASES, COUNTER_DELIVERED,
                       COUNTER_TRANSFERS, COUNTER_COMPLETIONS, COUNTER_STREAMED, COUNTER_COUNT});
}

static void lightweight_isolates_keep_their_graphs_when_packed(void **state) {
    run_until_counters_rise(ROUND_SMALL_HEAPS, (counter_id[]){COUNTER_PACKED, COUNTER_COUNT});
}

static void a_large_heap_uses_gc_workers_and_pretenuring(void **state) {
    if (getenv("CAY_DEBUG"))
        run_until_counters_rise(ROUND_LARGE_HEAP,
                                (counter_id[]){COUNTER_OLD_COLLECTIONS, COUNTER_COUNT});
    else if (uv_available_parallelism() == 1)
        run_until_counters_rise(ROUND_LARGE_HEAP,
                                (counter_id[]){COUNTER_PRETENURED, COUNTER_COUNT});
    else
        run_until_counters_rise(
            ROUND_LARGE_HEAP,
            (counter_id[]){COUNTER_PRETENURED, COUNTER_GC_WORKER_BYTES, COUNTER_COUNT});
}

static void kills_and_failures_lose_nothing_elsewhere(void **state) {
    run_until_counters_rise(ROUND_FAILURES,
                            (counter_id[]){COUNTER_RESTARTS, COUNTER_DROPPED, COUNTER_COUNT});
}

static void no_wake_up_is_lost(void **state) {
    run_until_counters_rise(ROUND_PING_PONG, (counter_id[]){COUNTER_ROUND_TRIPS, COUNTER_COUNT});
}

/* An argument is a pattern for the tests to run. */
int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(isolates_mutate_heaps_and_exchange_graphs),
        cmocka_unit_test(lightweight_isolates_keep_their_graphs_when_packed),
        cmocka_unit_test(a_large_heap_uses_gc_workers_and_pretenuring),
        cmocka_unit_test(kills_and_failures_lose_nothing_elsewhere),
        cmocka_unit_test(no_wake_up_is_lost),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
