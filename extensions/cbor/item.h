/* Reads and writes CBOR (RFC 8949) one data item head at a time, without allocating.
 * libcbor is not used: it rejects some well-formed items, and costs a callback for each. */
#ifndef CBOR_ITEM_H
#define CBOR_ITEM_H

#include "base/vector.h"
#include <endian.h>

enum { ITEM_HEAD_MAX_BYTES = 9 };

typedef enum item_kind {
    /* The values of the first seven are their major types. */
    ITEM_UINT,
    ITEM_NEGATIVE, /* -1 - argument */
    ITEM_BYTES,
    ITEM_TEXT,
    ITEM_ARRAY,
    ITEM_MAP,
    ITEM_TAG,
    ITEM_FLOAT,
    ITEM_BOOL,
    ITEM_NULL,       /* null or undefined */
    ITEM_SIMPLE,     /* an unassigned simple value */
    ITEM_INDEFINITE, /* the start of an indefinite-length item; argument is its major type */
    ITEM_BREAK,
    /* Errors, after which the reader has not moved. */
    ITEM_TRUNCATED,
    ITEM_MALFORMED
} item_kind;

enum {
    BYTE_FALSE = 0xF4,
    BYTE_TRUE = 0xF5,
    BYTE_NULL = 0xF6,
    BYTE_UNDEFINED = 0xF7,
    BYTE_SIMPLE = 0xF8,
    BYTE_FLOAT16 = 0xF9,
    BYTE_FLOAT32 = 0xFA,
    BYTE_FLOAT64 = 0xFB,
    BYTE_BREAK = 0xFF
};

typedef struct item_head {
    item_kind kind;
    uint64_t argument; /* a value, a length or a tag number */
    union {
        const uint8_t *data; /* of bytes and text; all `argument` bytes are within the input */
        double real;
    };
} item_head;

typedef struct reader {
    const uint8_t *cursor, *end;
} reader;

static inline size_t reader_get_remaining(const reader *input) {
    return (size_t)(input->end - input->cursor);
}

void item_read_slow(reader *input, item_head *next);

/* Reads one head and, for definite-length bytes and text, their content. */
static inline void item_read(reader *input, item_head *next) {
    const uint8_t *cursor = input->cursor;
    if (cursor == input->end || (*cursor & 31) >= 24 || *cursor >> 5 > ITEM_TAG) {
        item_read_slow(input, next);
        return;
    }
    *next = (item_head){*cursor >> 5, *cursor & 31, {.data = cursor + 1}};
    size_t size = 1 + (next->kind == ITEM_BYTES || next->kind == ITEM_TEXT ? next->argument : 0);
    if (size <= reader_get_remaining(input))
        input->cursor = cursor + size;
    else
        next->kind = ITEM_TRUNCATED;
}

/* For error messages: "an array", "the end of the input". */
const char *item_describe(item_kind kind);

static inline bool item_is_text(const item_head *actual, const char *text) {
    return actual->kind == ITEM_TEXT && actual->argument == strlen(text) &&
           !memcmp(actual->data, text, actual->argument);
}

/* The `store` functions need ITEM_HEAD_MAX_BYTES at `cursor`, and return the end of the item. */

static inline uint8_t *item_store_argument(uint8_t *cursor, unsigned initial_byte, uint64_t bits,
                                           unsigned size) {
    *cursor = (uint8_t)initial_byte;
    memcpy(cursor + 1, &(uint64_t){htobe64(bits << (64 - 8 * size))}, sizeof bits);
    return cursor + 1 + size;
}

static inline uint8_t *item_store_head(uint8_t *cursor, item_kind kind, uint64_t argument) {
    if (argument < 24) {
        *cursor = (uint8_t)(kind << 5 | argument);
        return cursor + 1;
    }
    unsigned log_size = (argument > UINT8_MAX) + (argument > UINT16_MAX) + (argument > UINT32_MAX);
    return item_store_argument(cursor, kind << 5 | (24 + log_size), argument, 1U << log_size);
}

static inline uint8_t *item_store_int(uint8_t *cursor, int64_t number) {
    return item_store_head(cursor, number < 0 ? ITEM_NEGATIVE : ITEM_UINT,
                           (uint64_t)(number < 0 ? ~number : number));
}

/* The `put` functions append to `output`, whose `failed` flag reports exhausted memory. */

static inline void item_put_head(vector *output, item_kind kind, uint64_t argument) {
    if (!vector_ensure(output, ITEM_HEAD_MAX_BYTES)) return;
    output->size =
        (size_t)(item_store_head(output->data + output->size, kind, argument) - output->data);
}

/* `kind` is ITEM_BYTES or ITEM_TEXT. */
static inline void item_put_string(vector *output, item_kind kind, const void *data, size_t size) {
    if (!vector_ensure(output, ITEM_HEAD_MAX_BYTES + size)) return;
    uint8_t *content = item_store_head(output->data + output->size, kind, size);
    output->size = (size_t)(content + size - output->data);
    if (size) memcpy(content, data, size);
}

static inline void item_put_text(vector *output, const char *text) {
    item_put_string(output, ITEM_TEXT, text, strlen(text));
}

/* Copies untrusted text for an error message: truncated, NUL-terminated, and with '?' for each
 * control character and each byte that is not UTF-8. Returns `destination`. */
char *text_sanitize(char *destination, size_t capacity, const void *text, size_t size);

#endif
