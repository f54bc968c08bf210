/* cay-bench sweep: varies one parameter of a program at a time, to find where Cay's time or memory
 * departs from mimalloc's. Each run is a new process. */
#include "bench.h"
#include "kernel.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr size_t KIB = 1024;
constexpr size_t MIB = KIB * KIB;
constexpr double MAX_TIME_RATIO = 2;

enum { MAX_AXIS_VALUES = 10, MAX_RUNS = 15 };

/* The values end at the first 0. */
static const struct axis {
    const char *name;
    size_t offset, live_bytes;
    size_t values[MAX_AXIS_VALUES];
} axes[] = {
    {"live-bytes",
     offsetof(sweep_point, live_bytes),
     0,
     {64 * KIB, 512 * KIB, 2 * MIB, 8 * MIB, 32 * MIB, 128 * MIB}},
    {"object-bytes",
     offsetof(sweep_point, object_bytes),
     16 * MIB,
     {8, 256, 1000, 3000, 6000, 11000, 17000, 100000, 1000000}},
    {"lifetime-bytes",
     offsetof(sweep_point, lifetime_bytes),
     16 * MIB,
     {64 * KIB, 512 * KIB, 2 * MIB, 8 * MIB, 32 * MIB}},
    {"limit-percent", offsetof(sweep_point, limit_percent), 16 * MIB, {30, 50, 70, 85}},
    {"stack-depth", offsetof(sweep_point, stack_depth), 16 * MIB, {1000, 10000, 100000}},
    {"contexts", offsetof(sweep_point, context_count), 16 * MIB, {100, 2000, 100000}},
    {"isolates", offsetof(sweep_point, isolate_count), 4 * MIB, {2, 4, 16}},
};

enum { AXIS_COUNT = sizeof axes / sizeof *axes };

typedef struct measurement {
    double seconds, resident_bytes; /* the peak, above that of the process at its start */
    uint64_t checksum;
} measurement;

typedef struct row {
    const char *axis_name;
    size_t value;
    measurement cay, mimalloc;
    double bound_bytes;
} row;

static double get_peak_resident_bytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (double)usage.ru_maxrss * KIB;
}

static measurement measure_once(uint64_t (*run)(const sweep_point *), const sweep_point *point) {
    measurement *shared =
        mmap(nullptr, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = shared == MAP_FAILED ? -1 : fork();
    if (child < 0) die("sweep: cannot start a process: %m");
    if (!child) {
        /* An empty run first loads the code and starts the runtime. */
        run(&(sweep_point){.object_bytes = 8, .isolate_count = 1});
        double baseline_bytes = get_peak_resident_bytes();
        int64_t start = now_ns();
        shared->checksum = run(point);
        shared->seconds = (double)(now_ns() - start) / 1e9;
        shared->resident_bytes = get_peak_resident_bytes() - baseline_bytes;
        _exit(0);
    }
    int status;
    if (waitpid(child, &status, 0) < 0 || status) die("sweep: a run failed");
    measurement result = *shared;
    munmap(shared, sizeof *shared);
    return result;
}

static measurement get_medians(const measurement *runs, size_t run_count) {
    double seconds[MAX_RUNS], resident_bytes[MAX_RUNS];
    for (size_t i = 0; i < run_count; i++) {
        seconds[i] = runs[i].seconds;
        resident_bytes[i] = runs[i].resident_bytes;
    }
    return (measurement){get_median(seconds, run_count), get_median(resident_bytes, run_count),
                         runs[0].checksum};
}

static row measure_point(const struct axis *axis, size_t value, size_t bytes, size_t run_count) {
    sweep_point point = {.live_bytes = axis->live_bytes, .object_bytes = 64, .isolate_count = 1};
    memcpy((char *)&point + axis->offset, &value, sizeof value);
    point.allocated_bytes = bytes;
    measurement cay[MAX_RUNS] = {}, mimalloc[MAX_RUNS] = {};
    for (size_t i = 0; i < run_count; i++) {
        cay[i] = measure_once(sweep_run_on_cay, &point);
        mimalloc[i] = measure_once(sweep_run_on_mimalloc, &point);
        if (cay[i].checksum != mimalloc[i].checksum)
            die("sweep: the checksums differ at %s %zu", axis->name, value);
    }
    size_t bound_bytes = (3 * sweep_get_live_bytes(&point) + 4 * MIB) * point.isolate_count;
    return (row){axis->name, value, get_medians(cay, run_count), get_medians(mimalloc, run_count),
                 (double)bound_bytes};
}

/* Above 1 if the point misses either target. */
static double get_severity(const row *r) {
    double time = r->cay.seconds / r->mimalloc.seconds / MAX_TIME_RATIO;
    double memory = r->cay.resident_bytes / r->bound_bytes;
    return time > memory ? time : memory;
}

static int compare_rows(const void *a, const void *b) {
    return compare_doubles(&(double){get_severity(b)}, &(double){get_severity(a)});
}

static void print_rows(row *rows, size_t count) {
    qsort(rows, count, sizeof *rows, compare_rows);
    printf("%-15s %10s %8s %9s %8s %9s %9s\n", "parameter", "value", "seconds", "/mimalloc", "MiB",
           "/mimalloc", "/bound");
    for (const row *r = rows; r < rows + count; r++)
        printf("%-15s %10zu %8.3f %9.2f %8.1f %9.2f %9.2f%s\n", r->axis_name, r->value,
               r->cay.seconds, r->cay.seconds / r->mimalloc.seconds, r->cay.resident_bytes / MIB,
               r->cay.resident_bytes / (r->mimalloc.resident_bytes + 1),
               r->cay.resident_bytes / r->bound_bytes, get_severity(r) > 1 ? "  over" : "");
}

static int print_usage(FILE *to) {
    fputs(
        "usage: cay-bench sweep [--mebibytes M] [--runs R] [PARAMETER...]\n\n"
        "Runs one program on Cay and on mimalloc while it varies each PARAMETER (default all).\n"
        "A run allocates M MiB (default 1024), and a figure is the median of R runs (default 3).\n"
        "The worst points come first. One is marked `over` if it takes more than twice\n"
        "mimalloc's time, or more than the bound of 3 times its live size plus 4 MiB an "
        "isolate.\n\n"
        "The parameters:",
        to);
    for (size_t i = 0; i < AXIS_COUNT; i++) fprintf(to, " %s", axes[i].name);
    fputc('\n', to);
    return to == stdout ? 0 : 2;
}

static size_t parse_count(const char *option, const char *text, size_t max) {
    char *end;
    size_t count = strtoul(text, &end, 10);
    if (!*end && count >= 1 && count <= max) return count;
    fprintf(stderr, "cay-bench sweep: %s is a number from 1 to %zu, not '%s'\n", option, max, text);
    exit(2);
}

int sweep_main(int argc, char **argv) {
    static const struct option options[] = {{"mebibytes", required_argument, nullptr, 'm'},
                                            {"runs", required_argument, nullptr, 'r'},
                                            {"help", no_argument, nullptr, 'h'},
                                            {}};
    size_t bytes = 1024 * MIB, run_count = 3;
    for (int option; (option = getopt_long(argc, argv, "", options, nullptr)) != -1;) {
        if (option == 'm')
            bytes = parse_count("--mebibytes", optarg, MIB) * MIB;
        else if (option == 'r')
            run_count = parse_count("--runs", optarg, MAX_RUNS);
        else
            return print_usage(option == 'h' ? stdout : stderr);
    }
    bool is_chosen[AXIS_COUNT] = {};
    for (int i = optind; i < argc; i++) {
        size_t index = 0;
        while (index < AXIS_COUNT && strcmp(axes[index].name, argv[i]) != 0) index++;
        if (index == AXIS_COUNT) {
            fprintf(stderr, "cay-bench sweep: there is no parameter '%s'\n", argv[i]);
            return print_usage(stderr);
        }
        is_chosen[index] = true;
    }
    row rows[AXIS_COUNT * MAX_AXIS_VALUES];
    size_t row_count = 0;
    for (size_t i = 0; i < AXIS_COUNT; i++)
        for (const size_t *value = axes[i].values; (is_chosen[i] || optind == argc) && *value;
             value++)
            rows[row_count++] = measure_point(&axes[i], *value, bytes, run_count);
    print_rows(rows, row_count);
    return 0;
}
