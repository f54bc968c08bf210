/* `cay-bench load`: isolates that run a load which the user describes, and a report of it.
 *
 * The main isolate starts the others, which each fill a live set and say so. It then tells them
 * all when to start, and waits for their ends. Each writes its own load_result, which the main
 * isolate reads only once that isolate has ended. */
#ifndef BENCH_LOAD_H
#define BENCH_LOAD_H

#include "bench.h"

enum { MIN_OBJECT_BYTES = 32 };

/* Sizes are bytes, times are seconds, and rates are for each second and isolate. A rate may be
 * infinite. */
typedef struct load_options {
    double isolates, live, sizes[2], survival, allocation, mutations, messages;
    double pause_aim, limit, duration, seed;
    bool no_helpers, json, quiet;
    const char *html, *title;
} load_options;

/* Exits with status 2 if an option is wrong, and 0 after --help. */
load_options load_options_parse(int argc, char **argv);

/* Times, counted in buckets about 3% wide. */
enum { BUCKETS_PER_DOUBLING = 32, DISTRIBUTION_BUCKETS = 40 * BUCKETS_PER_DOUBLING };

typedef struct distribution {
    uint64_t count, total, longest;
    uint64_t buckets[DISTRIBUTION_BUCKETS];
} distribution;

void distribution_add(distribution *, uint64_t nanoseconds);
void distribution_merge(distribution *into, const distribution *from);
uint64_t distribution_bucket_start(size_t bucket);

/* The time that `quantile` of them did not exceed, rounded up to its bucket's end. 0 if empty. */
uint64_t distribution_percentile(const distribution *, double quantile);

/* The heap over one slice of the run. All zero if the isolate was stopped throughout. */
enum { TIME_SLICES = 400, CLOSE_UP_PAUSES = 40, MAP_CELLS = 960, MAX_CAUSES = 8 };

typedef struct heap_slice {
    size_t max_bytes, old;
} heap_slice;

typedef struct cause_total {
    const char *cause;
    uint64_t count, total, longest;
} cause_total;

typedef struct block_map {
    size_t blocks, used_bytes;
    size_t cell_count;
    uint8_t cells[MAP_CELLS]; /* per cent full, in address order */
} block_map;

typedef struct load_result {
    uint64_t start, elapsed, cpu_time;
    uint64_t objects, bytes, mutations, sent, rejected;
    uint64_t young_collections, old_collections;
    size_t peak_bytes;
    distribution pauses, latencies;
    cause_total causes[MAX_CAUSES];
    heap_slice slices[TIME_SLICES];
    cay_pause_info close_up[CLOSE_UP_PAUSES]; /* the first pauses of the run's second half */
    size_t close_up_count;

    /* After the run: a full collection, then a compaction. */
    size_t blocks_per_cell;
    block_map before, after;
    uint64_t compaction_time;
} load_result;

/* An isolate's spawn message, and the reply to its readiness call. */
CAY_RECORD(load_arguments, CAY_RAW(const load_options *, options), CAY_RAW(load_result *, result),
           CAY_FIELD(int, index), CAY_FIELD(uint32_t, seed));
CAY_RECORD(load_signal, CAY_FIELD(cay_port, next), CAY_FIELD(uint64_t, start));

void run_load_isolate(void *message);

/* Fills an isolate's load_result. */
typedef struct recorder {
    load_result *result;
    uint64_t duration, cpu_at_start;
    size_t sampled_slice;
    cay_heap_stats at_start;
} recorder;

void recorder_start(recorder *, load_result *, uint64_t start, uint64_t duration);
void recorder_sample(recorder *, uint64_t now);
void recorder_finish(recorder *);

typedef struct load_report {
    const load_options *options;
    const load_result *results;
    size_t count;
    load_result all; /* the sums; only counters, distributions and causes mean anything */
    size_t peak_resident_bytes;
    double cpu_seconds;
} load_report;

/* Adds to the entry for that cause. */
void causes_add(cause_total *causes, cause_total added);

static inline double to_ms(uint64_t nanoseconds) { return (double)nanoseconds / 1e6; }

static inline size_t sizes_total(cay_heap_sizes s) {
    return s.young_bytes + s.old_bytes + s.native_bytes;
}

static inline double load_seconds(const load_result *result) {
    return (double)result->elapsed / 1e9;
}

static inline double load_rate(const load_result *result, uint64_t count) {
    return result->elapsed ? (double)count / load_seconds(result) : 0;
}

static inline double block_map_fragmentation(const block_map *map) {
    if (!map->blocks) return 0;
    return 1 - (double)map->used_bytes / (double)(map->blocks * CAY_BLOCK_BYTES);
}

void report_table(const load_report *, FILE *);
void report_json(const load_report *, FILE *);
void report_page(const load_report *, FILE *);

#endif
