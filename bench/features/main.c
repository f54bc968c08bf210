/* Selects, times and prints the features. */
#include "trial.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 3, ROUND_NS = 20000000 };

const feature_scale scale_items = {"items", {1000, 100000, 1000000}};
const feature_scale scale_once = {"", {1}};

static const feature *const groups[] = {
    map_features,      object_features,  value_features,
    lifetime_features, message_features, service_features,
    loop_features,     stream_features,  NULL,
};

static bool quick, json;
static int64_t start_time, elapsed;
static size_t operation_count;

void timing_start(void) { start_time = now_ns(); }

void timing_stop(size_t operations) {
    elapsed += now_ns() - start_time;
    operation_count += operations;
}

void run_child(cay_entry *entry, size_t size) {
    cay_port child;
    MUST(cay_spawn(entry, cay_from_int((int64_t)size), NULL, &child));
    MUST(cay_join(child, CAY_FOREVER, NULL));
}

typedef struct {
    trial *run;
    size_t size;
} round_arguments;

static void repeat_trial(void *argument) {
    const round_arguments *arguments = argument;
    if (!quick)
        arguments->run(arguments->size); /* malloc keeps pages between rounds, and a heap cannot */
    elapsed = 0;
    operation_count = 0;
    int64_t end = now_ns() + (quick ? 0 : ROUND_NS);
    do arguments->run(arguments->size);
    while (now_ns() < end);
}

/* Nanoseconds for each operation. */
static double time_round(trial *run, size_t size, bool in_isolate) {
    round_arguments arguments = {run, size};
    if (in_isolate)
        MUST(cay_run(repeat_trial, &arguments, NULL));
    else
        repeat_trial(&arguments);
    return (double)elapsed / (double)operation_count;
}

static void time_feature(const feature *timed, size_t size) {
    double cay_times[ROUNDS], alternative_times[ROUNDS];
    size_t rounds = quick ? 1 : ROUNDS;
    for (size_t i = 0; i < rounds; i++) {
        cay_times[i] = time_round(timed->cay, size, !timed->runs_outside_isolate);
        alternative_times[i] = time_round(timed->alternative, size, false);
    }
    double cay = get_median(cay_times, rounds), other = get_median(alternative_times, rounds);
    printf(json ? "{\"feature\":\"%s\",\"size\":%zu,\"unit\":\"%s\",\"cay_ns\":%.2f,"
                  "\"alternative_ns\":%.2f,\"ratio\":%.3f,\"alternative\":\"%s\"}\n"
                : "%-18s %9zu %-7s %12.1f %12.1f %7.2f  %s\n",
           timed->name, size, timed->scale->unit, cay, other, cay / other, timed->alternative_name);
    fflush(stdout);
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_feature_prefix(const char *prefix) {
    for (const feature *const *group = groups; *group; group++)
        for (const feature *entry = *group; entry->name; entry++)
            if (starts_with(entry->name, prefix)) return true;
    return false;
}

static void print_usage(FILE *to) {
    fputs("usage: cay-bench features [--quick] [--json] [NAME...]\n"
          "A NAME selects the features that start with it. --quick runs the small size, once.\n",
          to);
    for (const feature *const *group = groups; *group; group++) {
        for (const feature *entry = *group; entry->name; entry++) fprintf(to, " %s", entry->name);
        fputc('\n', to);
    }
}

int features_main(int argc, char **argv) {
    static const struct option options[] = {{"quick", no_argument, nullptr, 'q'},
                                            {"json", no_argument, nullptr, 'j'},
                                            {"help", no_argument, nullptr, 'h'},
                                            {}};
    for (int option; (option = getopt_long(argc, argv, "h", options, nullptr)) != -1;) {
        switch (option) {
        case 'q': quick = true; break;
        case 'j': json = true; break;
        case 'h': print_usage(stdout); return 0;
        default: return 2; /* getopt_long has named the option */
        }
    }
    for (int i = optind; i < argc; i++) {
        if (is_feature_prefix(argv[i])) continue;
        fprintf(stderr, "cay-bench features: there is no feature '%s'\n", argv[i]);
        print_usage(stderr);
        return 2;
    }
    if (!json)
        printf("%-18s %9s %-7s %12s %12s %7s  %s\n", "ns per operation", "size", "", "Cay", "other",
               "ratio", "the other");
    for (const feature *const *group = groups; *group; group++) {
        for (const feature *entry = *group; entry->name; entry++) {
            bool is_selected = optind == argc;
            for (int i = optind; i < argc; i++) is_selected |= starts_with(entry->name, argv[i]);
            for (int i = 0; is_selected && i < (quick ? 1 : 3) && entry->scale->sizes[i]; i++)
                time_feature(entry, entry->scale->sizes[i]);
        }
    }
    return 0;
}
