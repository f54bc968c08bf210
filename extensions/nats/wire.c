/* Encodes and decodes the envelopes around messages. */
#include "extensions/nats/wire.h"

#include "extensions/cbor/decoder.h"

static char *store_hex(char *cursor, uint8_t byte) {
    static const char digits[] = "0123456789ABCDEF";
    *cursor++ = digits[byte >> 4];
    *cursor++ = digits[byte & 15];
    return cursor;
}

void wire_format_node_subject(char subject[NODE_SUBJECT_BYTES], const token *node) {
    char *end = stpcpy(subject, WIRE_PREFIX "node.");
    for (size_t i = 0; i < sizeof node->bytes; i++) end = store_hex(end, node->bytes[i]);
    *end = '\0';
}

/* Not isalnum, which depends on the locale. */
static bool needs_escape(char character) {
    return !(character >= 'a' && character <= 'z') && !(character >= 'A' && character <= 'Z') &&
           !(character >= '0' && character <= '9') && character != '-' && character != '_';
}

void wire_format_name_subject(char subject[NAME_SUBJECT_BYTES], const char *name,
                              const char *suffix) {
    char *end = stpcpy(subject, WIRE_PREFIX "name.");
    for (; *name; name++) {
        *end++ = needs_escape(*name) ? '%' : *name;
        if (needs_escape(*name)) end = store_hex(end, (uint8_t)*name);
    }
    stpcpy(stpcpy(end, "."), suffix);
}

size_t wire_store_packet_header(uint8_t destination[MAX_PACKET_HEADER_BYTES],
                                const packet *header) {
    uint8_t *cursor = item_store_head(destination, ITEM_ARRAY, 6);
    cursor = item_store_head(cursor, ITEM_UINT, header->kind);
    cursor = item_store_head(cursor, ITEM_BYTES, sizeof header->source);
    cursor = mempcpy(cursor, &header->source, sizeof header->source);
    for (int i = 0; i < 4; i++) cursor = item_store_head(cursor, ITEM_UINT, header->numbers[i]);
    return (size_t)(cursor - destination);
}

static inline bool read_argument(reader *input, item_head *head, item_kind kind,
                                 uint64_t *argument) {
    item_read(input, head);
    *argument = head->argument;
    return head->kind == kind;
}

bool wire_read_packet(cay_span message, packet *parsed) {
    reader input = {(const uint8_t *)message.bytes,
                    (const uint8_t *)message.bytes + message.length};
    item_head head;
    uint64_t length;
    if (!read_argument(&input, &head, ITEM_ARRAY, &length) || length != 6 ||
        !read_argument(&input, &head, ITEM_UINT, &parsed->kind) ||
        !read_argument(&input, &head, ITEM_BYTES, &length) || length != sizeof parsed->source)
        return false;
    memcpy(&parsed->source, head.data, sizeof parsed->source);
    for (int i = 0; i < 4; i++)
        if (!read_argument(&input, &head, ITEM_UINT, &parsed->numbers[i])) return false;
    parsed->payload = input;
    return true;
}

frame_status wire_read_frame_header(reader *input, frame *parsed) {
    size_t available = reader_get_remaining(input);
    item_head head;
    uint64_t length;
    if (read_argument(input, &head, ITEM_ARRAY, &length) && length == 4 &&
        read_argument(input, &head, ITEM_UINT, &parsed->kind) &&
        read_argument(input, &head, ITEM_UINT, &parsed->channel_id) &&
        read_argument(input, &head, ITEM_UINT, &parsed->call_id) &&
        read_argument(input, &head, ITEM_UINT, &parsed->size))
        return FRAME_OK;
    return head.kind == ITEM_TRUNCATED && available < MAX_FRAME_HEADER_BYTES ? FRAME_INCOMPLETE
                                                                             : FRAME_MALFORMED;
}

/* Statuses travel by name, so that their numbers can change. */
#define STATUS_NAME(code, text) #code,
static const char *const status_names[] = {CAY_STATUSES(STATUS_NAME)};

wire_result wire_make_result(cay_status status, const char *detail) {
    wire_result result = {.status = status};
    text_sanitize(result.detail, sizeof result.detail, detail, strlen(detail));
    return result;
}

void wire_put_status(vector *output, cay_status status) {
    item_put_head(output, ITEM_ARRAY, 2);
    item_put_text(output, status_names[status]);
}

void wire_put_result(vector *output, const wire_result *result) {
    wire_put_status(output, result->status);
    item_put_text(output, result->detail);
}

wire_result wire_read_result(const frame *source) {
    wire_result result = wire_make_result(CAY_FAILED, "the peer sent a malformed result");
    if (!source->body) return result;
    reader input = {source->body, source->body + source->size};
    item_head array, name, detail;
    item_read(&input, &array);
    item_read(&input, &name);
    item_read(&input, &detail);
    if (array.kind != ITEM_ARRAY || detail.kind != ITEM_TEXT) return result;
    for (size_t i = 0; i < sizeof status_names / sizeof *status_names; i++)
        if (item_is_text(&name, status_names[i])) result.status = (cay_status)i;
    text_sanitize(result.detail, sizeof result.detail, detail.data, detail.argument);
    return result;
}

cay_status wire_decode_message(const codec *config, const void *data, size_t size, void **value) {
    cay_status status = codec_decode(config, data, 0, size, value);
    if (status != CAY_INVALID) return status;
    return cay_proxy_error(CAY_UNSENDABLE, "the receiver rejected the message: %s",
                           cay_error_detail());
}
