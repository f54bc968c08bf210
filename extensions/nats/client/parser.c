/* The server's half of the NATS text protocol. Operation names ignore case, and arguments are
 * separated by any number of spaces and tabs. */
#include "extensions/nats/client/parser.h"

#include "base/arithmetic.h"
#include "extensions/cbor/item.h"
#include <cay/proxy.h>
#include <stdckdint.h>

static bool is_separator(char character) { return character == ' ' || character == '\t'; }

static void skip_separators(cay_span *line) {
    for (; line->length && is_separator(*line->bytes); line->length--) line->bytes++;
}

/* Removes and returns the first argument, which is empty at the end of the line. */
static cay_span take_argument(cay_span *line) {
    cay_span argument = {line->bytes, 0};
    while (argument.length < line->length && !is_separator(line->bytes[argument.length]))
        argument.length++;
    *line = (cay_span){line->bytes + argument.length, line->length - argument.length};
    skip_separators(line);
    return argument;
}

/* Not strncasecmp, which depends on the locale. */
static bool is_named(cay_span name, const char *upper_case) {
    if (name.length != strlen(upper_case)) return false;
    for (size_t i = 0; i < name.length; i++) {
        char character = name.bytes[i];
        if (character >= 'a' && character <= 'z') character -= 'a' - 'A';
        if (character != upper_case[i]) return false;
    }
    return true;
}

static bool parse_decimal(cay_span digits, uint64_t *number) {
    *number = 0;
    for (size_t i = 0; i < digits.length; i++) {
        unsigned digit = (unsigned)(digits.bytes[i] - '0');
        if (digit > 9 || ckd_mul(number, *number, 10) || ckd_add(number, *number, digit))
            return false;
    }
    return digits.length;
}

static parse_result reject(const char *problem, const char *bytes, size_t length) {
    char excerpt[48];
    (void)cay_proxy_error(CAY_DISCONNECTED, "the server sent %s: \"%s\"", problem,
                          text_sanitize(excerpt, sizeof excerpt, bytes, length));
    return PARSE_ERROR;
}

/* MSG SUBJECT SID [REPLY] SIZE. On entry `parsed->size` is that of the control line. */
static parse_result parse_message(const char *bytes, size_t length, cay_span arguments,
                                  size_t max_payload, operation *parsed) {
    size_t line_size = parsed->size;
    parsed->subject = take_argument(&arguments);
    cay_span id = take_argument(&arguments), size_digits = take_argument(&arguments);
    if (arguments.length) {
        parsed->reply = size_digits;
        size_digits = take_argument(&arguments);
    }
    uint64_t size;
    if (arguments.length || !parse_decimal(id, &parsed->subscription_id) ||
        !parse_decimal(size_digits, &size))
        return reject("a malformed MSG", bytes, line_size);
    if (size > max_payload) return reject("a MSG above the size limit", bytes, line_size);
    parsed->payload = (cay_span){bytes + line_size, size};
    parsed->size = line_size + size + 2;
    if (length < parsed->size) return PARSE_INCOMPLETE;
    if (memcmp(bytes + line_size + size, "\r\n", 2) != 0)
        return reject("a MSG of another size than declared", bytes, line_size);
    return PARSE_OK;
}

static cay_span unquote(cay_span text) {
    bool is_quoted = text.length >= 2 && *text.bytes == '\'' && text.bytes[text.length - 1] == '\'';
    return is_quoted ? (cay_span){text.bytes + 1, text.length - 2} : text;
}

parse_result parser_read(const char *bytes, size_t length, size_t max_payload, operation *parsed) {
    if (!length) return PARSE_INCOMPLETE;
    const char *newline = memchr(bytes, '\n', min_u64(length, MAX_CONTROL_LINE_BYTES));
    if (!newline)
        return length < MAX_CONTROL_LINE_BYTES ? PARSE_INCOMPLETE
                                               : reject("an overlong line", bytes, length);
    cay_span line = {bytes, (size_t)(newline - bytes)};
    *parsed = (operation){.kind = OP_MSG, .size = line.length + 1};
    line.length -= line.length && newline[-1] == '\r';
    cay_span name = take_argument(&line);
    if (is_named(name, "MSG")) return parse_message(bytes, length, line, max_payload, parsed);

    static const char *const names[] = {[OP_PING] = "PING",
                                        [OP_PONG] = "PONG",
                                        [OP_OK] = "+OK",
                                        [OP_ERR] = "-ERR",
                                        [OP_INFO] = "INFO"};
    for (parsed->kind = OP_PING; parsed->kind <= OP_INFO; parsed->kind++) {
        if (!is_named(name, names[parsed->kind])) continue;
        parsed->payload = unquote(line);
        return PARSE_OK;
    }
    return reject("an unknown operation", bytes, parsed->size);
}
