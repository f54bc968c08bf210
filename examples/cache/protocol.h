/* Parses requests of the Redis protocol: arrays of bulk strings, and inline lines. */
#ifndef CACHE_PROTOCOL_H
#define CACHE_PROTOCOL_H

#include <cay/cay.h>

enum {
    MAX_REQUEST_BYTES = 8 << 20,
    MAX_INLINE_BYTES = 64 << 10,
    MAX_ARGUMENTS = 64 << 10,
    /* No incomplete request is this long: the limit, and the header that shows it to be exceeded.
     */
    MAX_UNPARSED_BYTES = MAX_REQUEST_BYTES + 32
};

typedef cay_span slice;

#define SLICE(literal) ((slice){literal, sizeof(literal) - 1})

/* Arguments point into the input or into `unquoted`. A blank line or an empty array has none. */
typedef struct request {
    size_t length; /* of the input that it consumed */
    size_t count;
    const char *error;
    slice args[MAX_ARGUMENTS];
    char unquoted[MAX_INLINE_BYTES];
} request;

/* How much of an incomplete request has been checked, so that one which comes in many pieces still
 * takes linear time. It starts as zero, and is zero again after each complete request. */
typedef struct parse_progress {
    size_t offset, remaining_args;
} parse_progress;

typedef enum parse_status { PARSED, INCOMPLETE, MALFORMED } parse_status;

/* Parses the request at the start of `input`. After INCOMPLETE, call again with the same bytes and
 * more. After MALFORMED, `parsed->error` is the reply. */
parse_status parse_request(slice input, parse_progress *progress, request *parsed);

/* Accepts only the shortest decimal form, as Redis does. */
bool parse_integer(slice text, int64_t *number);

/* Whether `arg` is `name`, which is in lower case, in any letter case. */
static inline bool matches_keyword(slice arg, slice name) {
    if (arg.length != name.length) return false;
    for (size_t i = 0; i < arg.length; i++) {
        char c = arg.bytes[i];
        if ((c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c) != name.bytes[i]) return false;
    }
    return true;
}

#endif
