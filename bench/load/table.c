/* The report as text: three short tables with a row for each isolate. */
#include "load.h"

#include <inttypes.h>

static double to_mib(double bytes) { return bytes / 0x1p20; }

static void print_throughput_row(const load_result *r, size_t isolates, FILE *to) {
    fprintf(to, " %11.1f %11.0f %11.0f %11.0f %9" PRIu64 " %14.3f\n",
            to_mib(load_rate(r, r->bytes)), load_rate(r, r->objects), load_rate(r, r->mutations),
            load_rate(r, r->sent), r->rejected,
            to_ms(distribution_percentile(&r->latencies, 0.99)));
}

static void print_pause_row(const load_result *r, size_t isolates, FILE *to) {
    static const double quantiles[] = {0.5, 0.9, 0.99, 0.999, 1};
    fprintf(to, " %11" PRIu64, r->pauses.count);
    for (size_t i = 0; i < sizeof quantiles / sizeof *quantiles; i++)
        fprintf(to, " %9.3f", to_ms(distribution_percentile(&r->pauses, quantiles[i])));
    fprintf(to, " %7.1f%% %7.1f%%\n", load_rate(r, r->pauses.total) / 1e7 / (double)isolates,
            load_rate(r, r->cpu_time) / 1e7 / (double)isolates);
}

static void print_memory_row(const load_result *r, size_t isolates, FILE *to) {
    fprintf(to, " %11.1f %9.1f %9" PRIu64 " %9" PRIu64 " %13.1f%% %13.1f%%\n",
            to_mib((double)r->before.used_bytes), to_mib((double)r->peak_bytes),
            r->young_collections, r->old_collections, 100 * block_map_fragmentation(&r->before),
            100 * block_map_fragmentation(&r->after));
}

static void print_rows(const load_report *report, FILE *to,
                       void (*row)(const load_result *, size_t isolates, FILE *)) {
    for (size_t i = 0; i < report->count; i++) {
        fprintf(to, "isolate %-4zu", i + 1);
        row(&report->results[i], 1, to);
    }
    if (report->count > 1) {
        fprintf(to, "%-12s", "all");
        row(&report->all, report->count, to);
    }
    fputc('\n', to);
}

void report_table(const load_report *report, FILE *to) {
    fprintf(to, "%-12s %11s %11s %11s %11s %9s %14s\n", "throughput", "MiB/s", "objects/s",
            "mutations/s", "messages/s", "refused", "p99 delay ms");
    print_rows(report, to, print_throughput_row);
    fprintf(to, "%-12s %11s %9s %9s %9s %9s %9s %8s %8s\n", "pauses, ms", "count", "p50", "p90",
            "p99", "p99.9", "max", "paused", "on CPU");
    print_rows(report, to, print_pause_row);
    fprintf(to, "%-12s %11s %9s %9s %9s %14s %14s\n", "memory", "live MiB", "peak MiB", "young GCs",
            "old GCs", "fragmentation", "compacted");
    print_rows(report, to, print_memory_row);
    fprintf(to, "%.2f s, %.2f s of CPU, %.1f MiB resident at the peak\n",
            load_seconds(&report->all), report->cpu_seconds,
            to_mib((double)report->peak_resident_bytes));
}
