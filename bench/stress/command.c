/* The command line of `cay-bench stress`, and its loop over rounds. */
#include "../bench.h"
#include "check.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>

#define MIN_ROUND_TIME CAY_MS(100)
#define MAX_ROUND_TIME CAY_SECONDS(5)
#define MAX_REPORT_INTERVAL CAY_SECONDS(60)

enum { REPORT_COUNT = 10 };

static const char usage[] =
    "usage: cay-bench stress [--seconds S] [--seed X]\n\n"
    "Drives the API at random against a model for S seconds (default 10), and exits with status 1\n"
    "at the first mismatch. Rounds have the seeds X, X + 1 and so on, so a run can begin at the\n"
    "round that failed. CAY_DEBUG applies.\n";

static bool parse_number(const char *option, const char *text, uint64_t max, uint64_t *number) {
    char *end = NULL;
    errno = 0;
    if (isdigit((unsigned char)*text)) *number = strtoull(text, &end, 10);
    if (end && !*end && !errno && *number <= max) return true;
    fprintf(stderr, "cay-bench stress: %s takes a whole number up to %" PRIu64 ", not '%s'\n",
            option, max, text);
    return false;
}

static void run_rounds(uint64_t seed, uint64_t seconds) {
    static const round_kind kinds[] = {ROUND_SMALL_HEAPS, ROUND_LARGE_HEAP, ROUND_FAILURES,
                                       ROUND_SMALL_HEAPS, ROUND_FAILURES,   ROUND_LARGE_HEAP,
                                       ROUND_PING_PONG};
    uint64_t start = cay_now(), end = start + CAY_SECONDS(seconds), rounds = 0;
    uint64_t report_interval = min_size(CAY_SECONDS(seconds) / REPORT_COUNT, MAX_REPORT_INTERVAL),
             next_report = start;
    do {
        round_kind kind = kinds[(seed + rounds) % COUNT_OF(kinds)];
        rng_state rng = {~(seed + rounds)};
        uint64_t duration =
            MIN_ROUND_TIME + (kind == ROUND_LARGE_HEAP ? random_below(&rng, MAX_ROUND_TIME)
                                                       : random_size(&rng, MAX_ROUND_TIME) +
                                                             random_below(&rng, CAY_SECONDS(1)));
        stress_run_round(kind, seed + rounds++,
                         min_size(duration, MIN_ROUND_TIME + (end - start) / 8));
        stress_check_resource_usage();
        if (cay_now() < next_report) continue;
        next_report = cay_now() + report_interval;
        printf("%5.0f s, after round %" PRIu64 ": ", (double)(cay_now() - start) / 1e9, rounds);
        resource_usage_print_latest(stdout);
        fflush(stdout);
    } while (cay_now() < end);
    counters_print(stdout);
    resource_usage_print_summary(stdout);
    printf("no mismatch in %" PRIu64 " rounds and %.0f s\n", rounds,
           (double)(cay_now() - start) / 1e9);
}

int stress_main(int argc, char **argv) {
    uint64_t seconds = 10, seed = random_u64(&(rng_state){cay_now()}) >> 24;
    static const struct option options[] = {{"seconds", required_argument, nullptr, 't'},
                                            {"seed", required_argument, nullptr, 's'},
                                            {"help", no_argument, nullptr, 'h'},
                                            {}};
    for (int option; (option = getopt_long(argc, argv, "h", options, nullptr)) != -1;) {
        if (option == 'h') {
            fputs(usage, stdout);
            return 0;
        }
        if (option == '?') return 2; /* getopt_long has named the option */
        if (option == 't' && !parse_number("--seconds", optarg, UINT32_MAX, &seconds)) return 2;
        if (option == 's' && !parse_number("--seed", optarg, UINT64_MAX, &seed)) return 2;
    }
    if (optind < argc) {
        fprintf(stderr, "cay-bench stress: unexpected argument '%s'\n%s", argv[optind], usage);
        return 2;
    }
    printf("seed %" PRIu64 "\n", seed);
    fflush(stdout);
    run_rounds(seed, seconds);
    return 0;
}
