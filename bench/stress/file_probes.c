/* A probe of files and processes: random bytes are written to a file, sent from there through a
 * child process, and compared both with its output and with the file's contents. */
#include "api_probe.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_FILE_BYTES = 256 * KIB };

typedef struct file_state {
    char directory[32], path[40];
    size_t length, received;
    char bytes[MAX_FILE_BYTES];
} file_state;

static size_t on_output(cay_stream, const char *bytes, size_t length, void *context) {
    api_probe *self = context;
    file_state *state = self->state;
    mutator_run_steps(self->mutator, random_size(self->rng, 8));
    if (length > state->length - state->received ||
        memcmp(bytes, state->bytes + state->received, length) != 0)
        report_mismatch("a child's output differs after byte %zu", state->received);
    state->received += length;
    return length;
}

static void on_output_closed(cay_status status, void *context) {
    const file_state *state = ((api_probe *)context)->state;
    EXPECT_OK(status);
    EXPECT(state->received == state->length);
    record_callback(context);
}

static void on_child_exit(cay_status status, void *code, void *context) {
    EXPECT_OK(status);
    EXPECT(cay_to_int(code) == 0);
    record_callback(context);
}

static void on_open(cay_status status, void *file, void *context) {
    EXPECT_OK(status);
    cay_process child;
    cay_stream input;
    cay_process_options options = {
        .input = CAY_STDIO_PIPE, .output = CAY_STDIO_PIPE, .error = CAY_STDIO_NULL};
    EXPECT_OK(cay_process_start((const char *[]){"cat", nullptr}, &options, on_child_exit, context,
                                &child));
    cay_stream_options reading = {.received = on_output, .closed = on_output_closed};
    EXPECT_OK(cay_stream_open(child.output, &reading, context, nullptr));
    EXPECT_OK(cay_stream_open(child.input, nullptr, nullptr, &input));
    EXPECT_OK(cay_stream_write_file(input, (cay_span){}, file, 0,
                                    ((file_state *)((api_probe *)context)->state)->length));
    EXPECT_OK(cay_stream_end(input));
}

static void on_read(cay_status status, void *contents, void *context) {
    const file_state *state = ((api_probe *)context)->state;
    EXPECT_OK(status);
    EXPECT(cay_length(contents) == state->length);
    EXPECT(!memcmp(cay_data(contents), state->bytes, state->length));
    record_callback(context);
}

static void on_written(cay_status status, void *, void *context) {
    const file_state *state = ((api_probe *)context)->state;
    EXPECT_OK(status);
    EXPECT_OK(cay_file_open(state->path, nullptr, on_open, context, nullptr));
    EXPECT_OK(cay_file_read(state->path, nullptr, on_read, context, nullptr));
}

static void remove_directory(void *context) {
    const file_state *state = context;
    do unlink(state->path);
    while (rmdir(state->directory) && errno == ENOTEMPTY);
}

void probe_files(api_probe *self) {
    file_state *state = self->state = allocate_zeroed(sizeof *state);
    state->length = 1 + random_size(self->rng, MAX_FILE_BYTES - 1);
    for (size_t i = 0; i < state->length; i++) state->bytes[i] = (char)random_below(self->rng, 256);
    /* A killed probe's write may run later. With the directory gone, it then creates nothing. */
    EXPECT(mkdtemp(strcpy(state->directory, "/tmp/cay-stress-XXXXXX")));
    snprintf(state->path, sizeof state->path, "%s/file", state->directory);
    EXPECT_OK(cay_at_exit(remove_directory, state));
    for (int i = 0; i < 3; i++) expect_callback(self);
    EXPECT_OK(cay_file_write(state->path, state->bytes, state->length, nullptr, on_written, self,
                             nullptr));
}
