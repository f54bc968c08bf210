/* Replies, and writing them to a client in RESP2 or RESP3. */
#ifndef CACHE_REPLY_H
#define CACHE_REPLY_H

#include "protocol.h"
#include <cay/cay.h>
#include <string.h>

typedef enum reply_kind : uint8_t {
    REPLY_NIL,
    REPLY_STATUS,
    REPLY_ERROR,
    REPLY_NUMBER,
    REPLY_BULK,
    REPLY_VERBATIM, /* plain text; in RESP2 a bulk string */
    REPLY_ARRAY,    /* only the header: `number` replies follow */
    REPLY_MAP       /* likewise, with `number` pairs; in RESP2 an array */
} reply_kind;

typedef struct reply {
    reply_kind kind;
    int64_t number;
    slice text;
    const void *owner; /* the object that `text` points into, if any */
} reply;

static inline reply reply_number(int64_t number) {
    return (reply){.kind = REPLY_NUMBER, .number = number};
}
static inline reply reply_text(reply_kind kind, const char *text) {
    return (reply){.kind = kind, .text = {text, strlen(text)}};
}
static inline reply reply_error(const char *text) { return reply_text(REPLY_ERROR, text); }
static inline reply reply_ok(void) { return reply_text(REPLY_STATUS, "OK"); }

#define NOT_AN_INTEGER "ERR value is not an integer or out of range"
#define OUT_OF_MEMORY "OOM not enough memory for this value"

static inline slice to_slice(const cay_string *string) {
    return string ? (slice){cay_chars(string), cay_length(string)} : SLICE("");
}
static inline reply reply_string(reply_kind kind, const cay_string *string) {
    return (reply){.kind = kind, .text = to_slice(string), .owner = string};
}

enum { WRITER_BYTES = 64 << 10 };

/* Batches replies into few writes. A shard has one, which its current client uses. */
typedef struct writer {
    cay_stream stream;
    bool is_congested; /* 1 MiB of replies is queued, or the stream has failed */
    size_t length;
    char bytes[WRITER_BYTES];
} writer;

void writer_begin(writer *out, cay_stream stream);
void writer_add(writer *out, const reply *result, bool is_resp3);
void writer_flush(writer *out);

#endif
