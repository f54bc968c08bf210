/* The libFuzzer target for what a server sends: operations, the JSON of INFO, and the packets and
 * frames in a MSG. The input is also parsed as a list of URLs. */
#include "extensions/nats/client/parser.h"
#include "extensions/nats/wire.h"

enum { MAX_PAYLOAD = 256 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition) {
    if (!condition) abort();
}

static void check_inside(cay_span span, const char *start, size_t size) {
    require(!span.length || (span.bytes >= start && span.bytes + span.length <= start + size));
}

static void check_packet(cay_span payload) {
    packet parsed;
    if (!wire_read_packet(payload, &parsed)) return;
    frame next;
    while (wire_read_frame_header(&parsed.payload, &next) == FRAME_OK &&
           next.size <= reader_get_remaining(&parsed.payload)) {
        next.body = parsed.payload.cursor;
        parsed.payload.cursor += next.size;
        wire_result result = wire_read_result(&next);
        require(strnlen(result.detail, sizeof result.detail) < sizeof result.detail);
    }
}

static void check_urls(const char *bytes, size_t size) {
    char *text = strndup(bytes, size);
    server_list list;
    if (!server_list_parse(&list, text))
        for (size_t i = 0; i < list.count; i++) require(*list.urls[i].host && list.urls[i].port);
    server_list_free(&list);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *bytes = (const char *)data;
    check_urls(bytes, size);
    check_packet((cay_span){bytes, size});
    for (operation next, again; parser_read(bytes, size, MAX_PAYLOAD, &next) == PARSE_OK;
         bytes += next.size, size -= next.size) {
        require(next.size && next.size <= size);
        check_inside(next.subject, bytes, next.size);
        check_inside(next.reply, bytes, next.size);
        check_inside(next.payload, bytes, next.size);
        /* How the input is split into reads must not matter. */
        require(parser_read(bytes, size % next.size, MAX_PAYLOAD, &again) == PARSE_INCOMPLETE);
        require(parser_read(bytes, next.size, MAX_PAYLOAD, &again) == PARSE_OK &&
                again.size == next.size);
        server_info info;
        if (next.kind == OP_INFO && !handshake_parse_info(next.payload, &info))
            require(info.max_payload >= MIN_MAX_PAYLOAD);
        if (next.kind == OP_MSG) check_packet(next.payload);
    }
    return 0;
}
