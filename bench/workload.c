/* Implements the command line, the clock and the JSON report of workload.h. */
#include "workload.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The upper bounds keep every count within an int. */
static const struct sizes {
    const char *name;
    int default_n, max_n, multiple;
} sizes[] = {
    {"trees", 20, 28, 1},
    {"window", 200000, 200000000, 1},
    {"cache", 1000000, 200000000, 1},
    {"neighbour", 1000000, 200000000, 1},
    {"pingpong", 200000, 2000000000, 1},
    {"pingpong-sleeping", 200000, 2000000000, 1},
    {"stream", 5000000, 2000000000, STREAM_ACK_EVERY},
    {"graph", 100000, 200000000, 1},
    {"spawn", 5000, 2000000000, 1},
    {"swarm", 2000, 1000000, 1},
    {"ring", 10000000, 2000000000, 1},
    {"skynet", 500000, 100000000, 1},
    {"big", 20000, 100000000, 1},
    {"sessions", 500000, 10000000, 1},
    {"crowded-neighbour", 300000, 200000000, 1},
    {"timers", 1000000, 10000000, 1},
    {"state", 4096, 100000000, 1},
    {"connections", 10000, 1000000, 1},
    {"lookup", 1000000, 100000000, 1},
    {"fanin", 4000000, 2000000000, FANIN_SENDERS},
    {"offload", 500000, 2000000000, 1},
    {"crowd-pingpong", 160000, 2000000000, CROWD_PAIRS},
    {"crowd-stream", 3200000, 2000000000, (CROWD_PAIRS * STREAM_ACK_EVERY)},
    {"idle", 100, 1000000, 1},
    {"splay", 100000, 50000000, 1},
    {"interpreter", 400, 1000000, 1},
    {"rewire", 300000, 50000000, 1},
};

static struct {
    const char *name;
    int n;
    int64_t start, end;
    int figure_count;
    struct {
        const char *name;
        double value;
    } figures[8];
} report;

void die(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: ", program_invocation_short_name);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(1);
}

static int parse_size(const char *name, const char *text) {
    const struct sizes *size = sizes;
    while (strcmp(size->name, name) != 0)
        if (++size == sizes + sizeof sizes / sizeof *sizes) die("%s has no default N", name);
    if (!text) return size->default_n;
    char *end;
    long n = strtol(text, &end, 10);
    if (!*end && n >= 1 && n <= size->max_n && n % size->multiple == 0) return (int)n;
    fprintf(stderr, "%s: N for %s is a number from %d to %d in steps of %d, not '%s'\n",
            program_invocation_short_name, name, size->multiple, size->max_n, size->multiple, text);
    exit(2);
}

const workload *workload_choose(const workload *table, const char *name, const char *size, int *n) {
    for (const workload *entry = table; entry->name; entry++) {
        if (strcmp(entry->name, name) != 0) continue;
        report.name = entry->name;
        report.n = *n = parse_size(name, size);
        return entry;
    }
    fprintf(stderr, "%s: there is no workload '%s'; choose from:", program_invocation_short_name,
            name);
    for (; table->name; table++) fprintf(stderr, " %s", table->name);
    fputc('\n', stderr);
    exit(2);
}

int workload_main(const workload *table, int argc, char **argv) {
    if (argc < 2 || argc > 3) {
        fprintf(stderr, "usage: %s WORKLOAD [N]\n", argv[0]);
        return 2;
    }
    int n;
    const workload *selected = workload_choose(table, argv[1], argv[2], &n);
    workload_start();
    selected->run(n);
    return 0;
}

void workload_start(void) { report.start = now_ns(); }

void workload_stop(void) { report.end = now_ns(); }

void workload_figure(const char *name, double value) {
    if (report.figure_count == sizeof report.figures / sizeof *report.figures)
        die("too many figures");
    report.figures[report.figure_count].name = name;
    report.figures[report.figure_count++].value = value;
}

void (*workload_finished)(const void *data);

void workload_finish(int64_t check) { workload_finish_with(check, NULL); }

void workload_finish_with(int64_t check, const void *data) {
    if (!report.end) workload_stop();
    double seconds = (double)(report.end - report.start) / 1e9;
    printf("{\"workload\":\"%s\",\"n\":%d,\"check\":%" PRId64 ",\"seconds\":%.6f", report.name,
           report.n, check, seconds);
    for (int i = 0; i < report.figure_count; i++)
        printf(",\"%s\":%.12g", report.figures[i].name, report.figures[i].value);
    if (puts("}") < 0 || fflush(stdout)) die("standard output: %s", strerror(errno));
    if (workload_finished) workload_finished(data);
}
