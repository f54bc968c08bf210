/* `cay-bench WORKLOAD [N] --nats URL`. Cay and bare nats.c each do the whole workload, in
 * alternating rounds, so that a change in the machine's load affects both. */
#include "trial.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    ROUND_COUNT = 10,
    /* Bare nats.c does not split messages and has no backpressure, so it needs these to stay within
     * the server's default limits. */
    MAX_PAYLOAD_BYTES = 1000000,
    MAX_BYTES_PER_ACK = 1600000
};

static void serve(void *run) {
    cay_nats *nats = ports_connect(run);
    /* First, so that it is ready by the time Cay's name is found. */
    cay_set_state(baseline_serve(run));
    ports_serve(nats, run);
}

static pid_t start_responder(benchmark_run *run) {
    pid_t parent = getpid(), child = fork();
    if (child < 0) die("fork: %s", strerror(errno));
    if (child) return child;
    if (!prctl(PR_SET_PDEATHSIG, SIGKILL) && getppid() == parent) MUST(cay_run(serve, run, NULL));
    _exit(0);
}

/* Returns false if the arguments are invalid. */
static bool read_options(int argc, char **argv, benchmark_run *run) {
    static const struct option options[] = {
        {"nats", required_argument, NULL, 'n'}, {"bytes", required_argument, NULL, 'b'}, {0}};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == '?') return false;
        if (option == 'n') {
            run->url = optarg;
            continue;
        }
        char *end;
        run->bytes = strtoul(optarg, &end, 10);
        if (*end || !run->bytes || run->bytes > MAX_PAYLOAD_BYTES) return false;
    }
    run->ack_every = STREAM_ACK_EVERY;
    while (run->ack_every * run->bytes > MAX_BYTES_PER_ACK) run->ack_every /= 10;
    run->max_unacked = run->ack_every * (STREAM_MAX_UNACKED / STREAM_ACK_EVERY);
    return argc - optind == 1 || argc - optind == 2;
}

int nats_main(int argc, char **argv) {
    static const workload workloads[] = {{"pingpong", NULL}, {"stream", NULL}, {0}};
    benchmark_run cay = {0};
    if (!read_options(argc, argv, &cay)) {
        fprintf(stderr, "usage: cay-bench pingpong|stream [N] --nats URL [--bytes 1..%d]\n",
                MAX_PAYLOAD_BYTES);
        return 2;
    }
    const char *name = argv[optind];
    int n;
    cay.is_stream = workload_choose(workloads, name, argv[optind + 1], &n) != workloads;
    snprintf(cay.name, sizeof cay.name, "bench%x", (unsigned)(getpid() ^ now_ns()));
    benchmark_run baseline_run = cay;
    pid_t responder_pid = start_responder(&cay);
    cay_nats *nats = ports_connect(&cay);
    baseline *peer = baseline_connect(&baseline_run);

    int unit = cay.is_stream ? cay.ack_every : 1;
    uint64_t payload_bytes = 0;
    for (int round = 1; round <= ROUND_COUNT; round++) {
        baseline_run.first = cay.first = cay.end;
        baseline_run.end = cay.end = (int)((int64_t)n / unit * round / ROUND_COUNT * unit);
        if (cay.first == cay.end) continue;
        ports_run_round(nats, &cay);
        payload_bytes = cay_nats_stats_of(nats).bytes_sent / (uint64_t)cay.end;
        baseline_run_round(peer, payload_bytes);
    }
    baseline_close(peer);
    MUST(cay_nats_close(nats, CAY_SECONDS(10)));
    kill(responder_pid, SIGKILL);
    waitpid(responder_pid, NULL, 0);

    if (cay.check != baseline_run.check)
        die("Cay's check is %" PRId64 ", and bare nats.c's %" PRId64, cay.check,
            baseline_run.check);
    printf("{\"workload\":\"%s\",\"n\":%d,\"check\":%" PRId64 ",\"seconds\":%.6f,"
           "\"bare_seconds\":%.6f,\"ratio\":%.3f,\"payload_bytes\":%" PRIu64 "}\n",
           name, n, cay.check, (double)cay.nanoseconds / 1e9,
           (double)baseline_run.nanoseconds / 1e9,
           (double)cay.nanoseconds / (double)baseline_run.nanoseconds, payload_bytes);
    return 0;
}
