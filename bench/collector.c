/* `cay-bench collector`: pause times and idle work on heap shapes that no workload has. Each row is
 * the median of several runs, each in a fresh isolate. */
#include "bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MIB ((size_t)1 << 20)

enum { RUNS = 5, TEN_MILLION = 10000000, MILLION = 1000000, PAYLOAD_BYTES = 64 };

CAY_RECORD(pair, CAY_REF(pair, first), CAY_REF(void, second));

static double to_milliseconds(int64_t nanoseconds) { return (double)nanoseconds / 1e6; }

static pair *pair_new(pair *first, void *second) {
    pair *record = cay_new(pair);
    cay_set(record, first, first);
    cay_set(record, second, second);
    return record;
}

/* Replaces random slots until several cycles have run, and returns the longest 100 steps. */
static double measure_max_stall(cay_array *slots) {
    uint32_t seed = WORKLOAD_SEED;
    uint64_t target_count = cay_stats().old_collections + 2;
    lap_timer laps = {.last = now_ns()};
    while (cay_stats().old_collections < target_count) {
        for (int i = 0; i < 10000; i++) {
            cay_array_set(slots, xorshift(&seed) % cay_length(slots), cay_bytes_new(PAYLOAD_BYTES));
            lap_step(&laps);
        }
    }
    return to_milliseconds(laps.longest);
}

static double measure_large_array(void) {
    cay_array *slots = cay_array_new(TEN_MILLION);
    for (size_t i = 0; i < TEN_MILLION; i++) cay_array_set(slots, i, cay_new(pair));
    return measure_max_stall(slots);
}

static double measure_long_list(void) {
    for (int i = 0; i < TEN_MILLION; i++) cay_set_state(pair_new(cay_state(), NULL));
    return measure_max_stall(cay_array_new(MILLION));
}

static double measure_retained_objects(void) {
    for (int i = 0; i < MILLION; i++) cay_autorelease(cay_retain(cay_new(pair)));
    return measure_max_stall(cay_array_new(MILLION));
}

static double measure_growing_map(void) {
    cay_map *map = cay_map_new();
    lap_timer laps = {.last = now_ns()};
    for (int i = 0; i < TEN_MILLION; i++) {
        cay_map_set(map, cay_from_int(i), NULL);
        lap_step(&laps);
    }
    return to_milliseconds(laps.longest);
}

static double measure_full_collection(void) {
    cay_list *chains = cay_list_new();
    while (cay_stats().used_bytes < 250 * MIB)
        cay_list_push(chains,
                      pair_new(pair_new(NULL, cay_bytes_new(PAYLOAD_BYTES)), cay_new(pair)));
    cay_collect();
    int64_t start = now_ns();
    cay_collect();
    cay_keep(chains);
    return to_milliseconds(now_ns() - start);
}

static double measure_late_idle_calls(void) {
    size_t count = 1024 * MIB / (PAYLOAD_BYTES + 8), calls = 0, late = 0;
    cay_array *slots = cay_array_new(count);
    for (size_t i = 0; i < count; i++) cay_array_set(slots, i, cay_bytes_new(PAYLOAD_BYTES));
    for (size_t i = 0; i < count; i++)
        if (i % 10) cay_array_set(slots, i, NULL);
    for (bool more = true; more;) {
        uint64_t start = cay_now(), deadline = start + CAY_MS(2);
        more = cay_idle(deadline);
        uint64_t end = cay_now();
        calls += end > start + CAY_US(100); /* not those that only found a GC worker active */
        late += end > deadline;
    }
    if (cay_stats().fragmentation > 0.25) die("idle time did not compact the heap");
    cay_keep(slots);
    return 100 * (double)late / (double)calls;
}

static void send_graph(void *unused) {
    cay_array *graph = cay_array_new(MILLION);
    for (size_t i = 0; i < MILLION; i++) cay_array_set(graph, i, cay_new(pair));
    while (receive_message()) MUST(cay_send(cay_parent(), graph));
}

/* The receiver polls, so the longest poll is its stall. */
static double measure_receive(void) {
    cay_port sender;
    MUST(cay_spawn(send_graph, NULL, NULL, &sender));
    lap_timer polls = {0};
    for (int round = 0; round < 10; round++) {
        MUST(cay_send(sender, cay_from_int(1)));
        polls.last = now_ns();
        for (void *graph = NULL; !graph; lap_end(&polls))
            if (cay_receive(cay_self(), 0, &graph) == CAY_OK) cay_set_state(graph);
    }
    MUST(cay_send(sender, NULL));
    return to_milliseconds(polls.longest);
}

typedef struct trial {
    const char *name, *figure;
    double (*run)(void);
    bool no_helpers;
    double results[RUNS], *next;
} trial;

static void run_trial(void *argument) {
    trial *selected = argument;
    *selected->next++ = selected->run();
}

int collector_main(int argc, char **argv) {
    trial trials[] = {
        {"collect", "ms to collect 250 MiB, with a GC worker", .run = measure_full_collection},
        {"collect", "ms to collect 250 MiB, alone", measure_full_collection, .no_helpers = true},
        {"array", "ms longest stall: 10M slots under random stores", .run = measure_large_array},
        {"list", "ms longest stall: beside a linked list of 10M", .run = measure_long_list},
        {"retained", "ms longest stall: beside 1M retained objects",
         .run = measure_retained_objects},
        {"map", "ms longest stall: adding 10M keys to a map", .run = measure_growing_map},
        {"receive", "ms longest stall: receiving graphs of 1M objects", .run = measure_receive},
        {"idle", "% of 2 ms cay_idle calls that are late, compacting 1 GiB",
         .run = measure_late_idle_calls},
    };
    const trial *end = trials + sizeof trials / sizeof *trials;
    bool found = false;
    for (int round = 0; round < RUNS; round++) {
        for (trial *t = trials; t < end && argc <= 2; t++) {
            if (argc == 2 && strcmp(argv[1], t->name) != 0) continue;
            found = true;
            t->next = &t->results[round];
            MUST(cay_run(run_trial, t, &(cay_run_options){.main.heap.no_helpers = t->no_helpers}));
            if (round < RUNS - 1) continue;
            double median_result = get_median(t->results, RUNS);
            printf("%-9s %7.2f %s (%.2f to %.2f)\n", t->name, median_result, t->figure,
                   t->results[0], t->results[RUNS - 1]);
        }
    }
    if (found) return 0;
    fputs("usage: cay-bench collector [collect|array|list|retained|map|receive|idle]\n", stderr);
    return 2;
}
