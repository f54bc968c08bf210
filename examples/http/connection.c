/* The acceptor, and the isolate of one connection: HTTP/1.1 framing, limits and timeouts. */
#include "http.h"

#include <cay/tls.h>
#include <string.h>
#include <time.h>

constexpr size_t MAX_HEADER_BYTES = 16 << 10;
constexpr size_t MAX_HEAD_BYTES = 256; /* of a response */
constexpr size_t MAX_BODY_BYTES = 1 << 20;
constexpr size_t HEAP_LIMIT_BYTES = 32 << 20;
constexpr uint64_t IDLE_TIMEOUT = CAY_SECONDS(60);
constexpr uint64_t CLOSE_TIMEOUT = CAY_SECONDS(2);
/* At shutdown an idle connection stays open this long, for a request that is already in transit. */
constexpr uint64_t STOP_LINGER = CAY_MS(250);

/* Responding. */

static char *append_number(char *end, uint64_t number) {
    if (number >= 10) end = append_number(end, number / 10);
    *end = (char)('0' + number % 10);
    return end + 1;
}

static const char *get_date(void) {
    static thread_local time_t formatted_at;
    static thread_local char text[32];
    time_t now = time(nullptr);
    if (now != formatted_at)
        strftime(text, sizeof text, "%a, %d %b %Y %T GMT", gmtime_r(&now, &(struct tm){}));
    formatted_at = now;
    return text;
}

/* `head` has space for MAX_HEAD_BYTES. This is on every request's path, where printf is slow. */
static cay_span format_head(connection *self, char *head, enum http_status status, const char *type,
                            uint64_t length) {
    if (cay_stopping()) self->is_keep_alive = false;
    metrics.responses[status / 100]++;
    char *end = append_number(stpcpy(head, "HTTP/1.1 "), status);
    end = stpcpy(stpcpy(end, " "), http_status_str(status));
    end = stpcpy(stpcpy(end, "\r\nDate: "), get_date());
    end = stpcpy(stpcpy(end, "\r\nContent-Type: "), type);
    end = append_number(stpcpy(end, "\r\nContent-Length: "), length);
    end = stpcpy(stpcpy(end, "\r\nConnection: "), self->is_keep_alive ? "keep-alive" : "close");
    return (cay_span){head, (size_t)(stpcpy(end, "\r\n\r\n") - head)};
}

/* The next request is read only once this response is written, which is the backpressure. */
static void on_drained(cay_stream stream, void *context) {
    connection *self = context;
    if (self->is_responding) return;
    if (!self->is_keep_alive) {
        cay_stream_finish(stream, CLOSE_TIMEOUT);
        return;
    }
    if (cay_stopping() && !self->is_reading) cay_stream_set_idle_timeout(stream, STOP_LINGER);
    cay_stream_resume(stream);
}

static void end_response(connection *self, cay_status status) {
    self->is_responding = false;
    if (status != CAY_OK)
        cay_stream_close(self->stream);
    else if (!cay_stream_queued(self->stream))
        on_drained(self->stream, self);
}

void respond(connection *self, enum http_status status, const char *type, const char *body,
             size_t length) {
    char head[MAX_HEAD_BYTES];
    cay_span spans[] = {format_head(self, head, status, type, length), {body, length}};
    end_response(self,
                 cay_stream_write_vector(self->stream, spans, self->method == HTTP_HEAD ? 1 : 2));
}

void respond_with_file(connection *self, const char *type, const cay_resource *file,
                       uint64_t size) {
    char head[MAX_HEAD_BYTES];
    cay_span span = format_head(self, head, HTTP_STATUS_OK, type, size);
    end_response(self, cay_stream_write_file(self->stream, span, file, 0,
                                             self->method == HTTP_HEAD ? 0 : size));
}

/* Parsing. A callback may get any fragment of its field. */

static int on_url(http_parser *parser, const char *bytes, size_t length) {
    connection *self = parser->data;
    cay_set(self, url,
            self->url ? cay_string_format("%s%.*s", cay_chars(self->url), (int)length, bytes)
                      : cay_string_from(bytes, length));
    return 0;
}

static int on_header_field(http_parser *parser, const char *bytes, size_t length) {
    if (length == 6 && !strncasecmp(bytes, "expect", 6))
        ((connection *)parser->data)->expects_continue = true;
    return 0;
}

static int check_body_size(connection *self, uint64_t size) {
    if (size <= MAX_BODY_BYTES) return 0;
    self->rejection = HTTP_STATUS_PAYLOAD_TOO_LARGE;
    return -1;
}

static int on_headers_complete(http_parser *parser) {
    static const char interim[] = "HTTP/1.1 100 Continue\r\n\r\n";
    connection *self = parser->data;
    parser->upgrade = false; /* a server may ignore an Upgrade header */
    if (parser->flags & F_CONTENTLENGTH && check_body_size(self, parser->content_length)) return -1;
    if (!self->expects_continue || !parser->http_minor) return 0;
    return cay_stream_write(self->stream, interim, sizeof interim - 1) == CAY_OK ? 0 : -1;
}

static int on_body(http_parser *parser, const char *bytes, size_t length) {
    connection *self = parser->data;
    if (!self->body) cay_set(self, body, cay_builder_new());
    cay_builder_append(self->body, bytes, length);
    return check_body_size(self, cay_length(self->body));
}

static int on_message_complete(http_parser *parser) {
    ((connection *)parser->data)->is_keep_alive = http_should_keep_alive(parser);
    http_parser_pause(parser, 1);
    return 0;
}

static const http_parser_settings parser_settings = {.on_url = on_url,
                                                     .on_header_field = on_header_field,
                                                     .on_headers_complete = on_headers_complete,
                                                     .on_body = on_body,
                                                     .on_message_complete = on_message_complete};

/* Parses at most one request, and pauses the stream until that has its response. */
static size_t on_received(cay_stream stream, const char *bytes, size_t length, void *context) {
    connection *self = context;
    if (cay_stopping()) cay_stream_set_idle_timeout(stream, IDLE_TIMEOUT);
    http_parser *parser = &cay_raw(self, parser);
    parser->data = self; /* it may have moved since the last callback */
    size_t used = http_parser_execute(parser, &parser_settings, bytes, length);
    enum http_errno error = HTTP_PARSER_ERRNO(parser);
    if (error == HPE_OK) {
        if (!self->is_reading) cay_stream_set_timeout(stream, settings.request_timeout);
        self->is_reading = true;
        return used;
    }
    cay_stream_set_timeout(stream, CAY_FOREVER);
    cay_stream_pause(stream);
    self->is_reading = self->expects_continue = false;
    self->is_responding = true;
    self->method = parser->method;
    if (error == HPE_PAUSED) {
        http_parser_pause(parser, 0);
        route_request(self);
    } else {
        self->is_keep_alive = false;
        if (error == HPE_HEADER_OVERFLOW)
            self->rejection = HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE;
        respond_with_error(self, self->rejection ? self->rejection : HTTP_STATUS_BAD_REQUEST,
                           self->rejection ? nullptr : http_errno_description(error));
    }
    cay_set(self, url, nullptr);
    cay_set(self, body, nullptr);
    return used;
}

/* Lifecycle. */

static void on_stop(void *context) {
    connection *self = context;
    if (!self->is_responding && !cay_stream_queued(self->stream)) on_drained(self->stream, self);
}

static void on_connection_exit(void *) { metrics.connections--; }

CAY_RECORD(endpoint, CAY_REF(cay_resource, socket), CAY_REF(cay_resource, tls_context));

static void run_connection(void *message) {
    const endpoint *client = message;
    connection *self = cay_new(connection);
    self->is_keep_alive = true;
    http_parser_init(&cay_raw(self, parser), HTTP_REQUEST);
    require_ok(cay_at_exit(on_connection_exit, nullptr));
    metrics.connections++;
    cay_stream_options options = {
        .received = on_received, .drained = on_drained, .idle_timeout = IDLE_TIMEOUT};
    require_ok(cay_stream_open(client->socket, &options, self, &self->stream));
    if (client->tls_context)
        require_ok(
            cay_tls_start(self->stream, client->tls_context,
                          &(cay_tls_options){.handshake_timeout = settings.request_timeout}));
    require_ok(cay_on_stop(on_stop, self));
}

static cay_status spawn_with_socket(cay_entry *entry, const char *name, const cay_resource *socket,
                                    const cay_resource *tls_context) {
    endpoint *message = cay_new(endpoint);
    cay_set(message, socket, (cay_resource *)socket);
    cay_set(message, tls_context, (cay_resource *)tls_context);
    cay_isolate_options options = {
        .name = name, .lightweight = true, .heap.limit_bytes = HEAP_LIMIT_BYTES};
    cay_status status = cay_spawn(entry, message, &options, nullptr);
    cay_dispose(message->socket);
    return status;
}

static void on_accepted(cay_status status, cay_resource *socket, void *tls_context) {
    if (status == CAY_OK)
        status = spawn_with_socket(run_connection, "connection", socket, tls_context);
    if (status != CAY_OK) fprintf(stderr, "cay-http: %s\n", cay_error_detail());
}

static void run_acceptor(void *message) {
    const endpoint *server = message;
    require_ok(cay_accept(server->socket, on_accepted, server->tls_context, nullptr));
    cay_dispose(server->socket); /* so that the listener closes when accepting stops */
}

void start_acceptor(const cay_resource *listener, const cay_resource *tls_context) {
    http_parser_set_max_header_size(MAX_HEADER_BYTES);
    require_ok(spawn_with_socket(run_acceptor, "acceptor", listener, tls_context));
}
