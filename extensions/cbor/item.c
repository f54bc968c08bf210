/* The less common item heads, and text for error messages. */
#include "extensions/cbor/item.h"

#include "base/utf8.h"
#include <math.h>

static uint64_t load_big_endian(const uint8_t *bytes, size_t size) {
    uint64_t word = 0;
    switch (size) { /* a constant size compiles to one load */
    case 1: return *bytes;
    case 2: memcpy(&word, bytes, 2); break;
    case 4: memcpy(&word, bytes, 4); break;
    default: memcpy(&word, bytes, 8);
    }
    return be64toh(word) >> (64 - 8 * size);
}

static double convert_float16(uint64_t bits) {
    int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    double magnitude = exponent == 31 ? (fraction ? NAN : INFINITY)
                       : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                      : ldexp(fraction, -24);
    return bits >> 15 ? -magnitude : magnitude;
}

/* Major type 7, other than a break. */
static item_kind classify_simple(uint8_t initial_byte, item_head *next) {
    float single;
    switch (initial_byte) {
    case BYTE_FALSE:
    case BYTE_TRUE: next->argument = initial_byte == BYTE_TRUE; return ITEM_BOOL;
    case BYTE_NULL:
    case BYTE_UNDEFINED: return ITEM_NULL;
    case BYTE_SIMPLE: return next->argument < 32 ? ITEM_MALFORMED : ITEM_SIMPLE;
    case BYTE_FLOAT16: next->real = convert_float16(next->argument); return ITEM_FLOAT;
    case BYTE_FLOAT32:
        memcpy(&single, &(uint32_t){(uint32_t)next->argument}, sizeof single);
        next->real = single;
        return ITEM_FLOAT;
    case BYTE_FLOAT64: memcpy(&next->real, &next->argument, sizeof next->real); return ITEM_FLOAT;
    default: return ITEM_SIMPLE;
    }
}

void item_read_slow(reader *input, item_head *next) {
    *next = (item_head){.kind = ITEM_TRUNCATED};
    if (input->cursor == input->end) return;
    uint8_t initial_byte = *input->cursor;
    item_kind kind = initial_byte >> 5;
    unsigned additional = initial_byte & 31;
    const uint8_t *cursor = input->cursor + 1;
    if (additional >= 28) {
        bool is_indefinite = additional == 31 && kind >= ITEM_BYTES && kind <= ITEM_MAP;
        next->argument = kind;
        kind = is_indefinite                ? ITEM_INDEFINITE
               : initial_byte == BYTE_BREAK ? ITEM_BREAK
                                            : ITEM_MALFORMED;
    } else {
        size_t size = additional < 24 ? 0 : (size_t)1 << (additional - 24);
        if (size > (size_t)(input->end - cursor)) return;
        next->argument = size ? load_big_endian(cursor, size) : additional;
        next->data = cursor += size;
        if (kind == ITEM_BYTES || kind == ITEM_TEXT) {
            if (next->argument > (size_t)(input->end - cursor)) return;
            cursor += next->argument;
        }
        if (kind > ITEM_TAG) kind = classify_simple(initial_byte, next);
    }
    next->kind = kind;
    if (kind != ITEM_MALFORMED) input->cursor = cursor;
}

const char *item_describe(item_kind kind) {
    static const char *const descriptions[] = {[ITEM_UINT] = "an integer",
                                               [ITEM_NEGATIVE] = "a negative integer",
                                               [ITEM_BYTES] = "bytes",
                                               [ITEM_TEXT] = "text",
                                               [ITEM_ARRAY] = "an array",
                                               [ITEM_MAP] = "a map",
                                               [ITEM_TAG] = "a tag",
                                               [ITEM_FLOAT] = "a float",
                                               [ITEM_BOOL] = "a boolean",
                                               [ITEM_NULL] = "null",
                                               [ITEM_SIMPLE] = "an unassigned simple value",
                                               [ITEM_INDEFINITE] = "an indefinite length",
                                               [ITEM_BREAK] = "a break code",
                                               [ITEM_TRUNCATED] = "truncated input",
                                               [ITEM_MALFORMED] = "malformed CBOR"};
    return descriptions[kind];
}

char *text_sanitize(char *destination, size_t capacity, const void *text, size_t size) {
    size = utf8_truncate(text, size, capacity - 1);
    destination[size] = '\0';
    if (!size) return destination;
    uint8_t *copy = memcpy(destination, text, size);
    for (const uint8_t *cursor = copy, *end = copy + size; cursor < end;) {
        size_t offset = (size_t)(cursor - copy);
        uint32_t code_point = utf8_decode(&cursor, end);
        if (code_point < ' ' || code_point == 0x7F || code_point == UTF8_INVALID)
            memset(copy + offset, '?', (size_t)(cursor - copy) - offset);
    }
    return destination;
}
