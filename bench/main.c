/* cay-bench: selects a workload or a subcommand. */
#include "bench.h"
#include "programs/entries.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const workload workloads[] = {
    {"trees", run_trees},
    {"window", run_window},
    {"cache", run_cache},
    {"neighbour", run_neighbour},
    {"pingpong", run_pingpong},
    {"stream", run_stream},
    {"graph", run_graph},
    {"spawn", run_spawn},
    {"swarm", run_swarm},
    {"ring", run_ring},
    {"skynet", run_skynet},
    {"big", run_big},
    {"sessions", run_sessions},
    {"crowded-neighbour", run_crowded_neighbour},
    {"timers", run_timers},
    {"state", run_state},
    {"connections", run_connections},
    {"lookup", run_lookup},
    {"fanin", run_fanin},
    {"offload", run_offload},
    {"crowd-pingpong", run_crowd_pingpong},
    {"crowd-stream", run_crowd_stream},
    {"idle", run_idle},
    {"splay", splay},
    {"interpreter", interpreter},
    {"rewire", rewire},
    {0},
};

/* What --threads selects. */
static const workload thread_workloads[] = {
    {"pingpong", run_pingpong_on_threads},
    {"spawn", run_spawn_on_threads},
    {"swarm", run_swarm_on_threads},
    {0},
};

static const struct subcommand {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} subcommands[] = {
    {"load", load_main, "run a load of your own, and report throughput, pauses and memory"},
#ifdef BENCH_HAS_GLIB
    {"features", features_main, "time each feature beside the obvious alternative"},
#endif
    {"collector", collector_main, "time pauses, idle work and parallel marking on large heaps"},
    {"sweep", sweep_main, "vary one parameter at a time, and compare with mimalloc"},
    {"stress", stress_main, "drive the API at random against a model"},
    {0},
};

static void print_usage(FILE *to) {
    fputs("usage: cay-bench WORKLOAD [N] [--snapshot FILE]\n"
          "       cay-bench pingpong|spawn|swarm [N] --threads\n"
#ifdef BENCH_HAS_NATS
          "       cay-bench pingpong|stream [N] --nats URL [--bytes B]\n"
#endif
          "       cay-bench SUBCOMMAND [OPTION...]\n\n"
          "A workload prints one line of JSON. With --snapshot it also writes its heap as a\n"
          ".heapsnapshot for Chrome DevTools. --threads uses thread isolates in place of "
          "lightweight\n"
          "ones. The workloads:\n ",
          to);
    for (const workload *entry = workloads; entry->name; entry++) fprintf(to, " %s", entry->name);
    fputs("\n\nThe subcommands:\n", to);
    for (const struct subcommand *entry = subcommands; entry->name; entry++)
        fprintf(to, "  %-10s %s\n", entry->name, entry->summary);
}

static const char *snapshot_path;

void write_requested_snapshot(const void *data) {
    if (!snapshot_path) return;
    if (cay_write_snapshot(snapshot_path)) die("--snapshot: %s", cay_error_detail());
    snapshot_path = NULL;
    cay_keep(data);
}

typedef struct {
    const workload *selected;
    int n;
} workload_run;

static void start_workload(void *argument) {
    const workload_run *run = argument;
    workload_start();
    run->selected->run(run->n);
}

int main(int argc, char **argv) {
    for (const struct subcommand *entry = subcommands; argc > 1 && entry->name; entry++)
        if (strcmp(argv[1], entry->name) == 0) return entry->run(argc - 1, argv + 1);
#ifdef BENCH_HAS_NATS
    for (int i = 1; i < argc; i++)
        if (strncmp(argv[i], "--nats", strlen("--nats")) == 0) return nats_main(argc, argv);
#endif
    static const struct option options[] = {{"snapshot", required_argument, nullptr, 's'},
                                            {"threads", no_argument, nullptr, 't'},
                                            {"help", no_argument, nullptr, 'h'},
                                            {}};
    const workload *table = workloads;
    for (int option; (option = getopt_long(argc, argv, "h", options, nullptr)) != -1;) {
        switch (option) {
        case 's': snapshot_path = optarg; break;
        case 't': table = thread_workloads; break;
        case 'h': print_usage(stdout); return 0;
        default: return 2; /* getopt_long has named the option */
        }
    }
    char **operands = argv + optind;
    int operand_count = argc - optind;
    if (operand_count < 1 || operand_count > 2) {
        if (operand_count) fprintf(stderr, "cay-bench: unexpected argument '%s'\n", operands[2]);
        print_usage(stderr);
        return 2;
    }
    workload_run run;
    run.selected = workload_choose(table, operands[0], operands[1], &run.n);
    workload_finished = write_requested_snapshot;
    MUST(cay_run(start_workload, &run, nullptr));
    return 0;
}
