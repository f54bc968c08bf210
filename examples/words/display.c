/* Draws the progress bar, measures the lateness of each tick, and prints the summary. */
#include "display.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define TICK (CAY_SECONDS(1) / 120)
#define MIB (1024.0 * 1024.0)
#define ERASE_LINE "\r\033[K"

CAY_RECORD(display, CAY_REF(progress, totals), CAY_REF(cay_map, bad_paths),
           CAY_FIELD(bool, has_bar), CAY_FIELD(uint64_t, started), CAY_FIELD(uint64_t, ticks),
           CAY_FIELD(uint64_t, tick_due), CAY_FIELD(uint64_t, worst_delay));

static void draw_bar(const progress *totals) {
    static const char filled[] = "##############################";
    int width = sizeof filled - 1;
    double found = (double)totals->bytes_found, read = (double)totals->bytes_read;
    double fraction = read < found ? read / found : found > 0;
    fprintf(stderr, "\r[%-*.*s] %.0f of %.0f MiB\033[K", width, (int)(fraction * width), filled,
            read / MIB, found / MIB);
}

/* A skipped tick counts as late by all the time until the next one that ran. */
static uint64_t record_delay(display *self) {
    uint64_t now = cay_now();
    if (now > self->tick_due + self->worst_delay) self->worst_delay = now - self->tick_due;
    return now;
}

static void on_tick(void *context) {
    display *self = context;
    uint64_t now = record_delay(self);
    self->tick_due = now - (now - self->started) % TICK + TICK;
    self->ticks++;
    if (self->has_bar) draw_bar(self->totals);
}

display *display_new(void) {
    display *self = cay_new(display);
    cay_set(self, totals, cay_new(progress));
    cay_set(self, bad_paths, cay_map_new());
    self->has_bar = isatty(STDERR_FILENO);
    self->started = cay_now();
    self->tick_due = self->started + TICK;
    cay_task timer;
    require_ok(cay_every(TICK, on_tick, self, &timer));
    require_ok(cay_task_keep_alive(timer, false));
    return self;
}

void display_progress(display *self, const progress *increment) {
    self->totals->files_found += increment->files_found;
    self->totals->bytes_found += increment->bytes_found;
    self->totals->bytes_read += increment->bytes_read;
}

void display_path_error(display *self, const path_error *error) {
    if (cay_map_has(self->bad_paths, error->path)) return;
    cay_map_set(self->bad_paths, error->path, NULL);
    /* A file's name must not be able to control the terminal. */
    size_t length = cay_length(error->path);
    char *name = (char *)cay_data(cay_bytes_new(4 * length + 1)), *end = name;
    for (const char *c = cay_chars(error->path); *c; c++)
        end += sprintf(end, (uint8_t)*c < ' ' || *c == 0x7f ? "\\x%02x" : "%c", *c);
    fprintf(stderr, "%scay-words: %s: %s\n", self->has_bar ? ERASE_LINE : "", name,
            cay_chars(error->reason));
}

void display_hide_bar(display *self) {
    if (self->has_bar) fputs(ERASE_LINE, stderr);
    self->has_bar = false;
}

void display_summary(display *self, const cay_list *final_stats, uint64_t words, size_t distinct) {
    double seconds = (double)(record_delay(self) - self->started) / 1e9;
    double mib = (double)self->totals->bytes_read / MIB;
    fprintf(stderr, "%" PRIu64 " words, %zu distinct, in %" PRIu64 " file%s\n", words, distinct,
            self->totals->files_found, self->totals->files_found == 1 ? "" : "s");
    fprintf(stderr, "throughput: %.1f MiB/s (%.1f MiB in %.3f s)\n", mib / seconds, mib, seconds);
    fprintf(stderr, "latest tick: %.2f ms late (%" PRIu64 " ticks at 120 Hz)\n",
            (double)self->worst_delay / 1e6, self->ticks);
    for (size_t i = 0; i < cay_length(final_stats); i++) {
        const isolate_stats *stats = cay_list_get(final_stats, i);
        fprintf(stderr,
                "%s: %" PRIu64 " young and %" PRIu64 " old collections, longest pause %.2f ms\n",
                cay_chars(stats->name), stats->young_collections, stats->old_collections,
                (double)stats->longest_pause / 1e6);
    }
}
