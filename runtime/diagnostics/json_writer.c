#include "runtime/diagnostics/json_writer.h"

#include "base/utf8.h"

enum { REPLACEMENT = 0xFFFD };

void json_number(FILE *to, const char *before, uint64_t number) {
    char digits[20], *first = digits + sizeof digits;
    do *--first = (char)('0' + number % 10);
    while (number /= 10);
    for (; *before; before++) putc_unlocked(*before, to);
    for (; first < digits + sizeof digits; first++) putc_unlocked(*first, to);
}

static void put_escaped(FILE *to, uint32_t unit) {
    json_put(to, "\\u");
    for (int shift = 12; shift >= 0; shift -= 4)
        putc_unlocked("0123456789abcdef"[unit >> shift & 15], to);
}

static bool is_plain(uint32_t code) {
    switch (code) {
    case '"':
    case '\\':
    case '\'':
    case '<':
    case '>':
    case '&': return false;
    default: return code >= ' ' && code <= '~';
    }
}

void cay_write_json_string(FILE *to, const void *bytes, size_t length) {
    const uint8_t *text = length ? bytes : "", *end = text + length;
    flockfile(to);
    putc_unlocked('"', to);
    while (text < end) {
        uint32_t code = utf8_decode(&text, end);
        if (code == UTF8_INVALID) code = REPLACEMENT;
        if (is_plain(code)) {
            putc_unlocked((int)code, to);
        } else if (code > 0xFFFF) {
            put_escaped(to, 0xD800 | (code - 0x10000) >> 10);
            put_escaped(to, 0xDC00 | (code & 0x3FF));
        } else {
            put_escaped(to, code);
        }
    }
    putc_unlocked('"', to);
    funlockfile(to);
}
