/* A libFuzzer target for cay-cache's parser. Besides memory errors, it checks that input which
 * comes in pieces parses as it does whole, and that words survive being encoded again. */
#include "examples/cache/protocol.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static request whole, other;

static void check(bool condition) {
    if (!condition) abort();
}

static void check_same_arguments(void) {
    check(whole.count == other.count);
    for (size_t i = 0; i < whole.count; i++)
        check(whole.args[i].length == other.args[i].length &&
              !memcmp(whole.args[i].bytes, other.args[i].bytes, whole.args[i].length));
}

/* Each piece is in a block of its own size, so that reading past it is caught. */
static void check_in_pieces(slice input, size_t step, parse_status expected) {
    parse_progress progress = {0};
    parse_status status = INCOMPLETE;
    for (size_t length = 0; status == INCOMPLETE && length < input.length;) {
        length += step + length / 16;
        if (length > input.length) length = input.length;
        char *prefix = malloc(length);
        check(prefix);
        memcpy(prefix, input.bytes, length);
        status = parse_request((slice){prefix, length}, &progress, &other);
        if (status == PARSED) check_same_arguments();
        free(prefix);
    }
    check(status == expected);
    if (status == PARSED) check(whole.length == other.length && !progress.offset);
    if (status == MALFORMED) check(!strcmp(whole.error, other.error));
}

static void check_encoded_again(void) {
    char *encoded;
    size_t length;
    FILE *out = open_memstream(&encoded, &length);
    fprintf(out, "*%zu\r\n", whole.count);
    for (size_t i = 0; i < whole.count; i++) {
        fprintf(out, "$%zu\r\n", whole.args[i].length);
        fwrite(whole.args[i].bytes, 1, whole.args[i].length, out);
        fputs("\r\n", out);
    }
    fclose(out);
    check(parse_request((slice){encoded, length}, &(parse_progress){0}, &other) == PARSED);
    check(other.length == length);
    check_same_arguments();
    free(encoded);
}

/* A word is an integer exactly if printing what strtoll reads gives it back. */
static void check_integer(slice arg) {
    char text[32] = "", printed[32];
    if (arg.length < sizeof text) memcpy(text, arg.bytes, arg.length);
    int64_t expected = strtoll(text, NULL, 10), actual;
    size_t length = (size_t)snprintf(printed, sizeof printed, "%" PRId64, expected);
    bool valid = length == arg.length && !memcmp(printed, arg.bytes, length);
    check(parse_integer(arg, &actual) == valid && (!valid || actual == expected));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    for (slice rest = {(const char *)data, size}; rest.length;) {
        parse_status status = parse_request(rest, &(parse_progress){0}, &whole);
        check_in_pieces(rest, 1 + size % 5, status);
        if (status != PARSED) break;
        check(whole.length && whole.length <= rest.length);
        check_encoded_again();
        for (size_t i = 0; i < whole.count; i++) check_integer(whole.args[i]);
        rest = (slice){rest.bytes + whole.length, rest.length - whole.length};
    }
    return 0;
}
