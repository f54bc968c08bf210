/* Decodes and validates UTF-8. Header-only, so that extensions can use it. */
#ifndef BASE_UTF8_H
#define BASE_UTF8_H

#include <cay/base.h>

enum { UTF8_INVALID = 0x110000 }; /* above every code point */

static inline bool utf8_is_continuation(uint8_t byte) { return (byte & 0xC0) == 0x80; }

/* Returns the code point at `*text`, which is below `end`, and advances past it. For ill-formed
 * input it returns UTF8_INVALID and advances past the maximal subpart (Unicode, section 3.9). */
static inline uint32_t utf8_decode(const uint8_t **text, const uint8_t *end) {
    uint32_t lead = *(*text)++;
    if (lead < 0x80) return lead;
    if (lead < 0xC2 || lead > 0xF4) return UTF8_INVALID;
    int remaining = lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
    uint32_t code_point = lead & 0x3Fu >> remaining;
    /* The second byte's range excludes overlong forms, surrogates and values above U+10FFFF. */
    unsigned min = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    unsigned max = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    for (; remaining; remaining--, min = 0x80, max = 0xBF) {
        if (*text == end || **text < min || **text > max) return UTF8_INVALID;
        code_point = code_point << 6 | (*(*text)++ & 0x3F);
    }
    return code_point;
}

static inline bool utf8_is_valid(const void *bytes, size_t length) {
    if (!length) return true;
    for (const uint8_t *text = bytes, *end = text + length; text < end;) {
        uint64_t word = UINT64_MAX;
        if (end - text >= (ptrdiff_t)sizeof word) __builtin_memcpy(&word, text, sizeof word);
        if (!(word & UINT64_C(0x8080808080808080)))
            text += sizeof word;
        else if (utf8_decode(&text, end) == UTF8_INVALID)
            return false;
    }
    return true;
}

/* The length of the longest prefix of at most `max_length` bytes that splits no character. */
static inline size_t utf8_truncate(const void *bytes, size_t length, size_t max_length) {
    if (length <= max_length) return length;
    const uint8_t *text = bytes;
    length = max_length;
    while (length && max_length - length < 3 && utf8_is_continuation(text[length])) length--;
    return length;
}

#endif
