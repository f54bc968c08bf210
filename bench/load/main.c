/* Starts the isolates, shows progress, and assembles the report. */
#include "load.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { BAR_WIDTH = 24 };

typedef struct runner {
    struct run *run;
    char name[32];
    cay_port inbox, reply;
} runner;

typedef struct run {
    load_options options;
    size_t count, ready;
    runner *runners;
    load_result *results;
    uint64_t start; /* 0 while the live sets fill */
    double cpu_at_start;
    bool on_terminal;
} run;

static size_t get_peak_resident_bytes(void) {
    struct rusage used;
    getrusage(RUSAGE_SELF, &used);
    return (size_t)used.ru_maxrss * 1024;
}

static double get_cpu_seconds(void) { return (double)clock() / CLOCKS_PER_SEC; }

static void clear_progress(const run *r) {
    if (r->on_terminal && !r->options.quiet) fputs("\r\033[K", stderr);
}

static void show_progress(void *context) {
    const run *r = context;
    cay_inspection *all;
    MUST(cay_inspect(&all));
    double used = 0;
    for (size_t i = 0; i < all->count; i++) used += (double)all->isolates[i].heap.used_bytes;
    cay_inspection_free(all);

    clear_progress(r);
    double seconds = (double)(cay_now() - r->start) / 1e9, duration = r->options.duration;
    if (!r->start) {
        fputs("filling the live sets", stderr);
    } else if (seconds > duration) {
        fputs("compacting", stderr);
    } else {
        char bar[BAR_WIDTH + 1] = {0};
        for (int i = 0; i < BAR_WIDTH; i++)
            bar[i] = i + 1 <= BAR_WIDTH * seconds / duration ? '#' : '.';
        fprintf(stderr, "[%s] %.1f of %g s", bar, seconds, duration);
    }
    fprintf(stderr, ", %.1f MiB in use%s", used / 0x1p20, r->on_terminal ? "" : "\n");
}

static void on_ready(void *message, void *context) {
    run *r = context;
    const cay_request *request = message;
    r->runners[cay_to_int(request->body)].reply = request->reply;
    if (++r->ready < r->count) return;
    MUST(cay_listen(cay_self(), NULL, NULL));
    r->cpu_at_start = get_cpu_seconds();
    load_signal *signal = cay_new(load_signal);
    signal->start = r->start = cay_now();
    for (size_t i = 0; i < r->count; i++) {
        signal->next = r->runners[(i + 1) % r->count].inbox;
        MUST(cay_send(r->runners[i].reply, signal));
    }
}

/* Failing here ends the other isolates too. */
static void on_runner_exit(cay_status status, void *result, void *context) {
    const runner *ended = context;
    if (status)
        cay_fail("%s failed %s: %s: %s", ended->name,
                 ended->run->start ? "under load" : "while filling its live set",
                 cay_strerror(status), cay_error_detail());
}

static void start_runner(run *r, size_t index) {
    runner *added = &r->runners[index];
    added->run = r;
    (void)snprintf(added->name, sizeof added->name, "isolate %zu", index + 1);
    load_arguments *arguments = cay_new(load_arguments);
    arguments->options = &r->options;
    arguments->result = &r->results[index];
    arguments->index = (int)index;
    /* xorshift needs a seed that is not zero. */
    arguments->seed =
        (uint32_t)(((uint64_t)r->options.seed * r->count + index) * WORKLOAD_SEED) | 1;
    cay_isolate_options options = {.name = added->name,
                                   .heap = {.limit_bytes = (size_t)r->options.limit,
                                            .pause_aim = (uint64_t)(r->options.pause_aim * 1e9),
                                            .no_helpers = r->options.no_helpers}};
    if (cay_spawn(run_load_isolate, arguments, &options, &added->inbox) ||
        cay_watch(added->inbox, on_runner_exit, added, NULL))
        cay_fail("%s cannot start: %s", added->name, cay_error_detail());
}

static void start_run(void *argument) {
    run *r = argument;
    MUST(cay_listen(cay_self(), on_ready, r));
    for (size_t i = 0; i < r->count; i++) start_runner(r, i);
    if (r->options.quiet) return;
    cay_task ticks;
    MUST(cay_every(r->on_terminal ? CAY_MS(100) : CAY_SECONDS(1), show_progress, r, &ticks));
    MUST(cay_task_keep_alive(ticks, false));
}

static void add_block_map(block_map *sum, const block_map *part) {
    sum->blocks += part->blocks;
    sum->used_bytes += part->used_bytes;
}

static void add_result(load_result *sum, const load_result *part) {
    if (part->elapsed > sum->elapsed) sum->elapsed = part->elapsed;
    sum->cpu_time += part->cpu_time;
    sum->objects += part->objects;
    sum->bytes += part->bytes;
    sum->mutations += part->mutations;
    sum->sent += part->sent;
    sum->rejected += part->rejected;
    sum->young_collections += part->young_collections;
    sum->old_collections += part->old_collections;
    sum->peak_bytes += part->peak_bytes;
    sum->compaction_time += part->compaction_time;
    distribution_merge(&sum->pauses, &part->pauses);
    distribution_merge(&sum->latencies, &part->latencies);
    for (size_t i = 0; i < MAX_CAUSES && part->causes[i].cause; i++)
        causes_add(sum->causes, part->causes[i]);
    add_block_map(&sum->before, &part->before);
    add_block_map(&sum->after, &part->after);
}

static FILE *open_page(const char *path, const char *mode) {
    FILE *page = fopen(path, mode);
    if (!page) die("--html %s: %s", path, strerror(errno));
    return page;
}

static void write_reports(const run *r) {
    load_report report = {&r->options, r->results, r->count,
                          .peak_resident_bytes = get_peak_resident_bytes(),
                          .cpu_seconds = get_cpu_seconds() - r->cpu_at_start};
    for (size_t i = 0; i < r->count; i++) add_result(&report.all, &r->results[i]);
    (r->options.json ? report_json : report_table)(&report, stdout);
    if (fflush(stdout) || ferror(stdout)) die("standard output: %s", strerror(errno));
    if (!r->options.html) return;
    FILE *page = open_page(r->options.html, "w");
    report_page(&report, page);
    if (ferror(page) || fclose(page)) die("--html %s: %s", r->options.html, strerror(errno));
}

int load_main(int argc, char **argv) {
    run r = {.options = load_options_parse(argc, argv), .on_terminal = isatty(STDERR_FILENO)};
    /* A wrong path is rejected before the run, and an earlier page stays if the run fails. */
    if (r.options.html) fclose(open_page(r.options.html, "a"));
    r.count = (size_t)r.options.isolates;
    r.runners = check_allocation(calloc(r.count, sizeof *r.runners));
    r.results = check_allocation(calloc(r.count, sizeof *r.results));
    cay_status status = cay_run(start_run, &r, NULL);
    clear_progress(&r);
    if (!status) write_reports(&r);
    free(r.runners);
    free(r.results);
    return status != CAY_OK;
}
