/* The main isolate. No callback here runs for long: long work is cut into steps, one for each loop
 * iteration, so that the tick can come between any two. */
#include "display.h"
#include "ranking.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { BATCH_WORDS = 32, STEP_BATCHES = 32 };

CAY_RECORD(merger, CAY_RAW(words_run *, run), CAY_REF(display, display), CAY_REF(cay_map, counts),
           CAY_FIELD(uint64_t, words), CAY_REF(cay_map, incoming), /* the map being merged */
           CAY_FIELD(uint64_t, cursor), CAY_REF(cay_list, final_stats), CAY_REF(ranking, ranking),
           CAY_RAW(cay_task, steps));

/* Printing. */

/* Runs as a job. Returns 0 or an errno. */
static void *print_chunk(void *chunk) {
    size_t length = cay_length(chunk);
    int error = fwrite(cay_data(chunk), 1, length, stdout) < length || fflush(stdout) ? errno : 0;
    cay_dispose(chunk);
    return cay_from_int(error);
}

static void print_more(cay_status status, void *result, void *context) {
    require_ok(status);
    merger *self = context;
    int error = (int)cay_to_int(result);
    if (error) {
        self->run->incomplete = true;
        self->run->broken_pipe = error == EPIPE;
        if (error == EPIPE) return;
        fprintf(stderr, "cay-words: standard output: %s\n", strerror(error));
    }
    cay_buffer *chunk = error ? NULL : ranking_next(self->ranking);
    if (chunk) {
        require_ok(cay_offload(print_chunk, chunk, print_more, self));
        return;
    }
    cay_list_push(self->final_stats, isolate_stats_new());
    display_summary(self->display, self->final_stats, self->words, cay_length(self->counts));
}

/* Ranking. */

static void sort_step(void *context) {
    merger *self = context;
    if (ranking_sort(self->ranking)) return;
    require_ok(cay_cancel(self->steps));
    display_hide_bar(self->display);
    print_more(CAY_OK, cay_from_int(0), self);
}

/* Merging. */

static void on_message(void *message, void *context);

/* Leaves messages in the inbox, whose bound applies backpressure, and takes steps instead. */
static void start_steps(merger *self, cay_callback *step) {
    require_ok(cay_listen(cay_self(), NULL, NULL));
    require_ok(cay_every(0, step, self, &self->steps));
}

/* The whole map is too large for the cache, so a batch of words is prefetched before the
 * lookups. Returns false once the map that arrived is merged. */
static bool merge_batch(merger *self) {
    void *words[BATCH_WORDS], *counts[BATCH_WORDS];
    cay_span spans[BATCH_WORDS];
    size_t batch_size = 0;
    while (batch_size < BATCH_WORDS &&
           cay_map_next(self->incoming, &self->cursor, &words[batch_size], &counts[batch_size]))
        batch_size++;
    for (size_t i = 0; i < batch_size; i++) spans[i] = to_span(words[i]);
    cay_map_prefetch(self->counts, spans, batch_size);
    for (size_t i = 0; i < batch_size; i++) {
        const void *previous = cay_map_get(self->counts, words[i]);
        int64_t count = cay_to_int(counts[i]);
        self->words += count;
        cay_map_set(self->counts, words[i],
                    cay_from_int(count + (previous ? cay_to_int(previous) : 0)));
    }
    return batch_size == BATCH_WORDS;
}

static void merge_step(void *context) {
    merger *self = context;
    for (int i = 0; i < STEP_BATCHES; i++) {
        if (merge_batch(self)) continue;
        cay_set(self, incoming, NULL);
        require_ok(cay_cancel(self->steps));
        require_ok(cay_listen(cay_self(), on_message, self));
        return;
    }
}

static void on_message(void *message, void *context) {
    merger *self = context;
    if (cay_as(progress, message)) {
        display_progress(self->display, message);
    } else if (cay_as(path_error, message)) {
        self->run->incomplete = true;
        display_path_error(self->display, message);
    } else if (cay_as(cay_map, message)) {
        cay_set(self, incoming, message);
        self->cursor = 0;
        start_steps(self, merge_step);
    } else {
        cay_list_push(self->final_stats, message);
        if (cay_length(self->final_stats) < self->run->workers + 1) return;
        cay_set(self, ranking, ranking_new(self->counts, self->run->top));
        start_steps(self, sort_step);
    }
}

/* Starting. */

/* Counts without one of the isolates would be wrong, so its failure is the program's. */
static void on_child_exit(cay_status reason, void *result, void *context) { require_ok(reason); }

static cay_port start_child(cay_entry *entry, const void *message, const char *name) {
    cay_port child;
    require_ok(cay_spawn(entry, message, &(cay_isolate_options){.name = name}, &child));
    require_ok(cay_watch(child, on_child_exit, NULL, NULL));
    return child;
}

void merger_start(void *run) {
    merger *self = cay_new(merger);
    self->run = run;
    cay_set(self, counts, cay_map_new());
    cay_set(self, final_stats, cay_list_new());
    cay_set(self, display, display_new());
    require_ok(cay_listen(cay_self(), on_message, self));

    cay_list *paths = cay_list_new();
    for (char **path = self->run->paths; *path; path++) cay_list_push(paths, cay_string_new(*path));
    worker_arguments *arguments = cay_new(worker_arguments);
    arguments->walker = start_child(walker_start, paths, "walker");
    for (unsigned i = 1; i <= self->run->workers; i++)
        start_child(worker_start, arguments, cay_chars(cay_string_format("worker %u", i)));
}
