/* cay-words counts the words of files.
 *
 *   the walker    finds the files and cuts them into ranges, which the workers request
 *   the workers   count the ranges' words in maps, and send each map when it is large
 *   main          merges the maps and ranks the words, in slices so short that its tick is on time
 *   a job         prints the result, since writing may block
 *
 * This header holds the messages between them. */
#ifndef WORDS_H
#define WORDS_H

#include <cay/cay.h>

/* Worker to the main isolate: a map of counts, from each word to a tagged integer. */

/* Walker to worker, as a chain: the words that begin in [start, end) of a file. A file's last range
 * has no end, for its size may have changed or, as in /proc, be unknown. */
CAY_RECORD(file_range, CAY_REF(file_range, next), CAY_REF(cay_string, path),
           CAY_FIELD(int64_t, start), CAY_FIELD(int64_t, end));

/* To the main isolate: what to add to its totals. */
CAY_RECORD(progress, CAY_FIELD(uint64_t, files_found), CAY_FIELD(uint64_t, bytes_found),
           CAY_FIELD(uint64_t, bytes_read));

/* To the main isolate: a path that cannot be read. */
CAY_RECORD(path_error, CAY_REF(cay_string, path), CAY_REF(cay_string, reason));

/* To the main isolate: an isolate's statistics, as its last message. */
CAY_RECORD(isolate_stats, CAY_REF(cay_string, name), CAY_FIELD(uint64_t, young_collections),
           CAY_FIELD(uint64_t, old_collections), CAY_FIELD(uint64_t, longest_pause));

CAY_RECORD(worker_arguments, CAY_FIELD(cay_port, walker));

/* Entry functions. The walker takes a list of paths, a worker a worker_arguments, and the main
 * isolate a `words_run *`. */
void walker_start(void *paths);
void worker_start(void *arguments);
void merger_start(void *run);

typedef struct {
    uint64_t top; /* how many words to print */
    unsigned workers;
    char **paths;     /* ends with NULL */
    bool incomplete;  /* out: something could not be read or written */
    bool broken_pipe; /* out: the reader of standard output has closed it */
} words_run;

/* Fails the isolate unless the call succeeded. */
static inline void require_ok(cay_status status) {
    if (status != CAY_OK) cay_fail("%s: %s", cay_strerror(status), cay_error_detail());
}

/* The caller keeps `word`, or the span, on its stack until it has finished with the span. */
static inline cay_span to_span(const cay_string *word) {
    return (cay_span){cay_chars(word), cay_length(word)};
}

/* Sends to the main isolate, and waits while it is behind. */
void send_to_main(const void *message);
void report_path_error(cay_string *path, const char *reason);

isolate_stats *isolate_stats_new(void);

/* open(2) for a path of any length. */
int open_path(const cay_string *path, int flags);

#endif
