/* A libFuzzer target for a whole cay-cache shard, which serves the input over a socket pair.
 * Besides memory errors, it checks that the output is well-formed RESP with one reply for each
 * request. */
#include "examples/cache/shard.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { MAX_INPUT_BYTES = 4096 }; /* fits the socket's buffer */

static void check(bool condition) {
    if (!condition) abort();
}

/* Returns the end of the reply at `start`. */
static const char *skip_reply(const char *start, const char *end) {
    const char *line_end = start < end ? memchr(start, '\r', (size_t)(end - start)) : NULL;
    check(line_end && end - line_end >= 2 && line_end[1] == '\n');
    check(!memchr(start, '\n', (size_t)(line_end - start)));
    const char *next = line_end + 2;
    if (*start == '+' || *start == '-' || *start == '_') return next;
    int64_t number;
    check(parse_integer((slice){start + 1, (size_t)(line_end - start - 1)}, &number));
    if (*start == ':' || (*start == '$' && number == -1)) return next;
    check(number >= 0);
    if (*start == '$' || *start == '=') {
        check(end - next >= number + 2 && !memcmp(next + number, "\r\n", 2));
        return next + number + 2;
    }
    check(*start == '*' || *start == '%');
    for (int64_t i = 0; i < number * (*start == '%' ? 2 : 1); i++) next = skip_reply(next, end);
    return next;
}

/* Counts the requests up to the first that closes the connection. */
static size_t count_requests(slice input) {
    static request parsed;
    for (size_t count = 0;;) {
        parse_status status = parse_request(input, &(parse_progress){}, &parsed);
        if (status != PARSED) return count + (status == MALFORMED);
        input = (slice){input.bytes + parsed.length, input.length - parsed.length};
        if (!parsed.count) continue;
        count++;
        slice name = parsed.args[0];
        if (matches_keyword(name, SLICE("quit")) || matches_keyword(name, SLICE("post")) ||
            matches_keyword(name, SLICE("host:")))
            return count;
    }
}

static void start_shard_with_client(void *descriptor) {
    static const settings options = {
        .shard_count = 1, .memory_bytes = 1 << 20, .max_backlog_bytes = 1 << 20};
    shard_arguments *arguments = cay_new(shard_arguments);
    arguments->settings = &options;
    shard_start(arguments);
    connection *state = cay_new(connection);
    cay_resource *resource;
    check(cay_descriptor_adopt(*(int *)descriptor, &resource) == CAY_OK);
    cay_set(state, descriptor, resource);
    client_open(cay_state(), state);
}

static void serve_input(slice input, FILE *output) {
    int fds[2];
    check(socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0);
    check(write(fds[0], input.bytes, input.length) == (ssize_t)input.length);
    check(shutdown(fds[0], SHUT_WR) == 0);
    check(cay_attach(NULL) == CAY_OK && cay_guarded(start_shard_with_client, &fds[1]) == CAY_OK);
    static char buffer[64 << 10];
    for (ssize_t length; (length = recv(fds[0], buffer, sizeof buffer, MSG_DONTWAIT)) != 0;) {
        if (length > 0) fwrite(buffer, 1, (size_t)length, output);
        check(cay_pump(CAY_MS(1)) == CAY_OK);
    }
    check(cay_detach() == CAY_OK);
    close(fds[0]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size > MAX_INPUT_BYTES) return -1;
    slice input = {(const char *)data, size};
    char *output;
    size_t length, reply_count = 0;
    FILE *stream = open_memstream(&output, &length);
    serve_input(input, stream);
    fclose(stream);
    for (const char *next = output; next < output + length; reply_count++)
        next = skip_reply(next, output + length);
    check(reply_count == count_requests(input));
    free(output);
    return 0;
}
