/* The parts of cay-bench. To add a workload or a subcommand, declare it here and give it a line in
 * one of main.c's tables. */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include "workload.h"

#include <cay/cay.h>
#include <stdlib.h>
#include <uv.h>

/* Workloads. Each runs as the main isolate's entry function. */
typedef void workload_function(int n);
workload_function run_trees, run_window, run_cache, run_neighbour, run_crowded_neighbour;
workload_function run_spawn, run_swarm, run_ring, run_skynet, run_big, run_sessions;
workload_function run_spawn_on_threads, run_swarm_on_threads, run_idle, run_offload;
workload_function run_pingpong, run_pingpong_on_threads, run_stream, run_fanin, run_graph;
workload_function run_crowd_pingpong, run_crowd_stream, run_lookup;
workload_function run_timers, run_state, run_connections;

/* Subcommands. Each is a main function, with its own name as argv[0]. */
int load_main(int argc, char **argv);
int features_main(int argc, char **argv);
int stress_main(int argc, char **argv);
int collector_main(int argc, char **argv);
int sweep_main(int argc, char **argv);

/* Writes the file that --snapshot named, the first time only. `data` is kept alive meanwhile. */
void write_requested_snapshot(const void *data);

int nats_main(int argc, char **argv);

/* Exits unless the call succeeds. */
#define MUST(call) check_status((call), #call)

static inline void check_status(cay_status status, const char *call) {
    if (status != CAY_OK) die("%s: %s: %s", call, cay_strerror(status), cay_error_detail());
}

/* The next message in this isolate's inbox. */
static inline void *receive_message(void) {
    void *message;
    MUST(cay_receive(cay_self(), CAY_FOREVER, &message));
    return message;
}

static inline int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Leaves the values sorted. */
static inline double get_median(double *values, size_t count) {
    qsort(values, count, sizeof *values, compare_doubles);
    return values[count / 2];
}

static inline double get_rss_kib(void) {
    size_t bytes;
    if (uv_resident_set_memory(&bytes)) die("cannot read the resident set size");
    return (double)bytes / 1024;
}

/* Starts the lightweight isolate that drives a workload. Every member may reply before it returns
 * to its loop, so its inbox is unbounded, like an Erlang mailbox. */
static inline void start_driver(cay_entry *entry, int n) {
    cay_isolate_options options = {
        .name = "driver", .inbox_bound = CAY_UNBOUNDED, .lightweight = true};
    MUST(cay_spawn(entry, cay_from_int(n), &options, NULL));
}

/* text(i) of docs/workloads.md. */
static inline cay_string *make_text(int i) { return cay_string_format("%0*d", TEXT_LENGTH, i); }

#endif
