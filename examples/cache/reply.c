/* Implements the writer that encodes and batches replies. */
#include "reply.h"

enum {
    CONGESTED_BYTES = 1 << 20,
    MAX_FRAMING_BYTES = 32 /* a marker, a number and two line ends */
};

void writer_begin(writer *out, cay_stream stream) {
    out->stream = stream;
    out->is_congested = cay_stream_queued(stream) >= CONGESTED_BYTES;
}

/* A stream reports a failure in its `closed` callback. */
static void write_out(writer *out, const char *bytes, size_t length) {
    out->is_congested = cay_stream_write(out->stream, bytes, length) != CAY_OK ||
                        cay_stream_queued(out->stream) >= CONGESTED_BYTES;
}

void writer_flush(writer *out) {
    if (out->length) write_out(out, out->bytes, out->length);
    out->length = 0;
}

/* These three rely on the space that writer_add reserves for framing. */

static inline void add_framing(writer *out, slice text) {
    memcpy(out->bytes + out->length, text.bytes, text.length);
    out->length += text.length;
}

static void add_header(writer *out, char marker, int64_t number) {
    char *at = out->bytes + out->length;
    *at++ = marker;
    if (number < 0) *at++ = '-';
    uint64_t magnitude = number < 0 ? -(uint64_t)number : (uint64_t)number;
    for (uint64_t rest = magnitude; rest >= 10; rest /= 10) at++;
    out->length = (size_t)(at + 1 - out->bytes);
    do *at-- = (char)('0' + magnitude % 10);
    while (magnitude /= 10);
    add_framing(out, SLICE("\r\n"));
}

static void add_line(writer *out, slice text) {
    if (out->length + text.length + 2 <= WRITER_BYTES) {
        add_framing(out, text);
    } else {
        writer_flush(out);
        write_out(out, text.bytes, text.length);
    }
    add_framing(out, SLICE("\r\n"));
}

void writer_add(writer *out, const reply *result, bool is_resp3) {
    if (out->length + result->text.length + MAX_FRAMING_BYTES > WRITER_BYTES) writer_flush(out);
    switch (result->kind) {
    case REPLY_NIL: add_framing(out, is_resp3 ? SLICE("_\r\n") : SLICE("$-1\r\n")); return;
    case REPLY_NUMBER: add_header(out, ':', result->number); return;
    case REPLY_ARRAY: add_header(out, '*', result->number); return;
    case REPLY_MAP:
        add_header(out, is_resp3 ? '%' : '*', result->number * (is_resp3 ? 1 : 2));
        return;
    case REPLY_VERBATIM:
        add_header(out, is_resp3 ? '=' : '$', (int64_t)result->text.length + (is_resp3 ? 4 : 0));
        if (is_resp3) add_framing(out, SLICE("txt:"));
        break;
    case REPLY_BULK: add_header(out, '$', (int64_t)result->text.length); break;
    case REPLY_STATUS: add_framing(out, SLICE("+")); break;
    case REPLY_ERROR: add_framing(out, SLICE("-")); break;
    }
    add_line(out, result->text);
    cay_keep(result->owner);
}
