/* The report as JSON, and the page, which is a template that draws that JSON and its series. */
#include "load.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const char page_template[] = {
#embed "page.html" suffix(, 0)
};
static const char placeholder[] = "/*REPORT*/";

static void write_string(FILE *to, const char *before, const char *value) {
    fputs(before, to);
    cay_write_json_string(to, value, strlen(value));
}

/* An infinite value is written as null. */
static void write_number(FILE *to, const char *name, double value) {
    fprintf(to, ",\"%s\":", name);
    if (isfinite(value))
        fprintf(to, "%.15g", value);
    else
        fputs("null", to);
}

static void write_rounded(FILE *to, const char *name, double value) {
    write_number(to, name, round(value * 1e4) / 1e4);
}

static void write_options(FILE *to, const load_options *o) {
    fprintf(to, ",\"options\":{\"helpers\":%s", o->no_helpers ? "false" : "true");
    write_number(to, "isolates", o->isolates);
    write_number(to, "live_bytes", o->live);
    write_number(to, "least_object_bytes", o->sizes[0]);
    write_number(to, "most_object_bytes", o->sizes[1]);
    write_number(to, "survival_percent", o->survival);
    write_number(to, "bytes_per_second", o->allocation);
    write_number(to, "mutations_per_second", o->mutations);
    write_number(to, "messages_per_second", o->messages);
    write_number(to, "pause_aim_ms", o->pause_aim * 1e3);
    write_number(to, "limit_bytes", o->limit ? o->limit : INFINITY);
    write_number(to, "seconds", o->duration);
    write_number(to, "seed", o->seed);
    fputc('}', to);
}

static void write_times(FILE *to, const char *name, const distribution *d) {
    fprintf(to, ",\"%s\":{\"count\":%" PRIu64, name, d->count);
    write_number(to, "total_ms", to_ms(d->total));
    write_number(to, "p50_ms", to_ms(distribution_percentile(d, 0.5)));
    write_number(to, "p90_ms", to_ms(distribution_percentile(d, 0.9)));
    write_number(to, "p99_ms", to_ms(distribution_percentile(d, 0.99)));
    write_number(to, "p999_ms", to_ms(distribution_percentile(d, 0.999)));
    write_number(to, "max_ms", to_ms(d->longest));
    fputc('}', to);
}

static void write_causes(FILE *to, const cause_total *causes) {
    fputs(",\"pause_causes\":[", to);
    for (size_t i = 0; i < MAX_CAUSES && causes[i].cause; i++) {
        write_string(to, i ? ",{\"cause\":" : "{\"cause\":", causes[i].cause);
        write_number(to, "count", (double)causes[i].count);
        write_number(to, "total_ms", to_ms(causes[i].total));
        write_number(to, "max_ms", to_ms(causes[i].longest));
        fputc('}', to);
    }
    fputc(']', to);
}

static void write_block_map(FILE *to, const char *name, const block_map *map) {
    fprintf(to, ",\"%s\":{\"block_bytes\":%zu", name, map->blocks * CAY_BLOCK_BYTES);
    write_rounded(to, "fragmentation", block_map_fragmentation(map));
    fputc('}', to);
}

static void write_result(FILE *to, const load_result *r) {
    fprintf(to, "{\"seconds\":%.6f", load_seconds(r));
    write_rounded(to, "cpu_seconds", to_ms(r->cpu_time) / 1e3);
    write_rounded(to, "bytes_per_second", load_rate(r, r->bytes));
    write_rounded(to, "objects_per_second", load_rate(r, r->objects));
    write_rounded(to, "mutations_per_second", load_rate(r, r->mutations));
    write_rounded(to, "messages_per_second", load_rate(r, r->sent));
    write_number(to, "messages_refused", (double)r->rejected);
    write_times(to, "message_delays", &r->latencies);
    write_times(to, "pauses", &r->pauses);
    write_causes(to, r->causes);
    write_number(to, "young_collections", (double)r->young_collections);
    write_number(to, "old_collections", (double)r->old_collections);
    write_number(to, "live_bytes", (double)r->before.used_bytes);
    write_number(to, "peak_bytes", (double)r->peak_bytes);
    write_block_map(to, "before_compaction", &r->before);
    write_block_map(to, "after_compaction", &r->after);
    write_number(to, "compaction_ms", to_ms(r->compaction_time));
    fputc('}', to);
}

void report_json(const load_report *report, FILE *to) {
    write_string(to, "{\"title\":", report->options->title);
    write_options(to, report->options);
    write_rounded(to, "cpu_seconds", report->cpu_seconds);
    write_number(to, "peak_resident_bytes", (double)report->peak_resident_bytes);
    fputs(",\"all\":", to);
    write_result(to, &report->all);
    for (size_t i = 0; i < report->count; i++) {
        fputs(i ? "," : ",\"isolates\":[", to);
        write_result(to, &report->results[i]);
    }
    fputs("]}\n", to);
}

/* The series are arrays of rows. Each row ends in a comma, which a script allows. */

static void write_cells(FILE *to, const char *name, const block_map *map) {
    fprintf(to, "%s:[", name);
    for (size_t i = 0; i < map->cell_count; i++) fprintf(to, "%d,", map->cells[i]);
    fputs("],", to);
}

static void write_series(FILE *to, const load_result *r, double duration) {
    fputs("{slices:[", to);
    for (size_t i = 0; i < TIME_SLICES; i++)
        if (r->slices[i].max_bytes)
            fprintf(to, "[%.7g,%zu,%zu],", duration * (double)i / (TIME_SLICES - 1),
                    r->slices[i].max_bytes, r->slices[i].old);
    fputs("],closeUp:[", to);
    for (const cay_pause_info *p = r->close_up; p < r->close_up + r->close_up_count; p++)
        fprintf(to, "[%.6f,%zu],[%.6f,%zu],", to_ms(p->start - r->close_up->start),
                sizes_total(p->before), to_ms(p->end - r->close_up->start), sizes_total(p->after));
    fputs("],", to);
    write_cells(to, "before", &r->before);
    write_cells(to, "after", &r->after);
    fprintf(to, "cellBytes:%zu},\n", r->blocks_per_cell * CAY_BLOCK_BYTES);
}

void report_page(const load_report *report, FILE *to) {
    const char *position = strstr(page_template, placeholder);
    fprintf(to, "%.*sconst report = ", (int)(position - page_template), page_template);
    report_json(report, to);
    fputs(";\nconst series = [\n", to);
    for (size_t i = 0; i < report->count; i++)
        write_series(to, &report->results[i], report->options->duration);
    fputs("];\nconst pauseBuckets = [", to);
    const uint64_t *buckets = report->all.pauses.buckets;
    for (size_t i = 0; i < DISTRIBUTION_BUCKETS; i++)
        if (buckets[i])
            fprintf(to, "[%.6f,%" PRIu64 "],", to_ms(distribution_bucket_start(i)), buckets[i]);
    fprintf(to, "];%s", position + strlen(placeholder));
}
