/* Implements the incremental request parser. */
#include "protocol.h"

#include <ctype.h>
#include <stdckdint.h>
#include <string.h>

enum { MAX_LENGTH_DIGITS = 18 };

static parse_status reject_request(request *parsed, const char *error) {
    parsed->error = error;
    return MALFORMED;
}

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

/* Reads the digits and the CRLF after the marker at `*offset`, and moves past them. */
static inline parse_status parse_length(slice input, size_t *offset, uint64_t *length) {
    size_t first = *offset + 1, at = first;
    uint64_t value = 0;
    for (; at < input.length && is_digit(input.bytes[at]); at++) {
        if (at - first == MAX_LENGTH_DIGITS) return MALFORMED;
        value = value * 10 + (uint64_t)(input.bytes[at] - '0');
    }
    if (at == input.length) return INCOMPLETE;
    if (at == first || input.bytes[at] != '\r') return MALFORMED;
    if (at + 1 == input.length) return INCOMPLETE;
    if (input.bytes[at + 1] != '\n') return MALFORMED;
    *offset = at + 2;
    *length = value;
    return PARSED;
}

static inline parse_status parse_bulk(slice input, size_t *offset, request *parsed, slice *arg) {
    size_t at = *offset;
    uint64_t length;
    if (at == input.length) return INCOMPLETE;
    if (input.bytes[at] != '$') return reject_request(parsed, "ERR Protocol error: expected '$'");
    parse_status status = parse_length(input, &at, &length);
    if (status == MALFORMED)
        return reject_request(parsed, "ERR Protocol error: invalid bulk length");
    if (status == INCOMPLETE) return INCOMPLETE;
    if (at + length + 2 > MAX_REQUEST_BYTES)
        return reject_request(parsed, "ERR Protocol error: a request may have at most 8 MiB");
    if (at + length + 2 > input.length) return INCOMPLETE;
    if (memcmp(input.bytes + at + length, "\r\n", 2) != 0)
        return reject_request(parsed, "ERR Protocol error: a bulk string must end with CRLF");
    *arg = (slice){input.bytes + at, length};
    *offset = at + length + 2;
    return PARSED;
}

/* Parses from `*progress` to the array's end, and stores the arguments that it passes. */
static parse_status parse_arguments(slice input, parse_progress *progress, request *parsed) {
    size_t offset = progress->offset, count = progress->remaining_args;
    for (size_t i = 0; i < count; i++) {
        parse_status status = parse_bulk(input, &offset, parsed, &parsed->args[i]);
        if (status == PARSED) continue;
        *progress = (parse_progress){offset, count - i};
        return status;
    }
    parsed->count = count;
    parsed->length = offset;
    *progress = (parse_progress){0};
    return PARSED;
}

static parse_status parse_array(slice input, parse_progress *progress, request *parsed) {
    parse_status status = progress->offset ? parse_arguments(input, progress, parsed) : PARSED;
    if (status != PARSED) return status;
    size_t offset = 0;
    uint64_t count;
    status = parse_length(input, &offset, &count);
    if (status == MALFORMED)
        return reject_request(parsed, "ERR Protocol error: invalid array length");
    if (status == INCOMPLETE) return INCOMPLETE;
    if (count > MAX_ARGUMENTS)
        return reject_request(parsed,
                              "ERR Protocol error: a request may have at most 65536 arguments");
    *progress = (parse_progress){offset, count};
    return parse_arguments(input, progress, parsed);
}

static bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

static int get_hex_value(char c) { return is_digit(c) ? c - '0' : (c | 0x20) - 'a' + 10; }

/* The character that an escape in double quotes stands for. `*at` is just past the backslash. */
static char unescape(const char **at, const char *end) {
    const char *next = *at + 1;
    char c = *(*at)++;
    switch (c) {
    case 'n': return '\n';
    case 'r': return '\r';
    case 't': return '\t';
    case 'b': return '\b';
    case 'a': return '\a';
    case 'x':
        if (end - next < 2 || !isxdigit((uint8_t)next[0]) || !isxdigit((uint8_t)next[1])) return c;
        *at += 2;
        return (char)(get_hex_value(next[0]) * 16 + get_hex_value(next[1]));
    default: return c;
    }
}

/* Copies one argument to `*out`. Returns its end, or NULL if its quotes do not close at its end. */
static const char *unquote_argument(const char *at, const char *end, char **out) {
    while (at < end && !is_space(*at) && *at != '"' && *at != '\'') *(*out)++ = *at++;
    if (at == end || is_space(*at)) return at;
    char quote = *at++;
    while (at < end && *at != quote) {
        char c = *at++;
        if (c == '\\' && at < end && (quote == '"' || *at == quote)) c = unescape(&at, end);
        *(*out)++ = c;
    }
    return at < end && (at + 1 == end || is_space(at[1])) ? at + 1 : NULL;
}

static parse_status parse_inline(slice input, parse_progress *progress, request *parsed) {
    size_t searched = input.length < MAX_INLINE_BYTES ? input.length : MAX_INLINE_BYTES;
    const char *end = memchr(input.bytes + progress->offset, '\n', searched - progress->offset);
    if (!end && searched == MAX_INLINE_BYTES)
        return reject_request(parsed,
                              "ERR Protocol error: an inline request may have at most 64 KiB");
    progress->offset = end ? 0 : searched;
    if (!end) return INCOMPLETE;
    parsed->count = 0;
    parsed->length = (size_t)(end - input.bytes) + 1;
    char *out = parsed->unquoted;
    for (const char *at = input.bytes;;) {
        while (at < end && is_space(*at)) at++;
        if (at == end) return PARSED;
        const char *arg = out;
        at = unquote_argument(at, end, &out);
        if (!at) return reject_request(parsed, "ERR Protocol error: unbalanced quotes in request");
        parsed->args[parsed->count++] = (slice){arg, (size_t)(out - arg)};
    }
}

parse_status parse_request(slice input, parse_progress *progress, request *parsed) {
    if (!input.length) return INCOMPLETE;
    return input.bytes[0] == '*' ? parse_array(input, progress, parsed)
                                 : parse_inline(input, progress, parsed);
}

bool parse_integer(slice text, int64_t *number) {
    bool negative = text.length && text.bytes[0] == '-';
    size_t at = negative;
    if (at == text.length || (text.bytes[at] == '0' && text.length > 1)) return false;
    int64_t value = 0;
    for (; at < text.length; at++) {
        int digit = text.bytes[at] - '0';
        if (!is_digit(text.bytes[at]) || ckd_mul(&value, value, 10) ||
            ckd_add(&value, value, negative ? -digit : digit))
            return false;
    }
    *number = value;
    return true;
}
