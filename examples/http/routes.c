/* Maps each request to the index, a file, the metrics, a session or the database. */
#include "http.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define JSON_TYPE "application/json"

constexpr size_t MAX_PATH_BYTES = 1024;
constexpr uint64_t SERVICE_TIMEOUT = CAY_SECONDS(5);
constexpr uint64_t RETRY_DELAY = CAY_MS(5);

cay_string *encode_json(json_t *value) {
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    json_decref(value);
    cay_string *string = text ? cay_try_string_from(text, strlen(text)) : nullptr;
    free(text);
    if (!string) cay_fail("cannot encode a JSON value");
    return string;
}

static void respond_with_json(connection *self, enum http_status status, const cay_string *json) {
    respond(self, status, JSON_TYPE, cay_chars(json), cay_length(json));
}

void respond_with_error(connection *self, enum http_status status, const char *message) {
    json_t *error = json_pack("{ss}", "error", message ? message : http_status_str(status));
    respond_with_json(self, status, encode_json(error));
}

/* Sessions and the database. */

static void reply_with_failure(void *request) {
    cay_reply_error(request, CAY_FAILED, "%s failed", cay_isolate_name());
}

void serve_command(void *message, void *handler) {
    const cay_request *request = message;
    if (!cay_request_get_timeout(request)) return;
    require_ok(cay_defer(reply_with_failure, message));
    if (((command *)request->body)->should_fail) cay_fail("a debug route asked for this failure");
    ((command_handler *)handler)(request, request->body);
    cay_undefer(false);
}

static void call_service(void *context);

static void on_service_reply(cay_status status, void *json, void *context) {
    connection *self = context;
    bool is_restarting = status == CAY_CLOSED && cay_now() + RETRY_DELAY < self->deadline;
    if (is_restarting && cay_after(RETRY_DELAY, call_service, self, nullptr) == CAY_OK) return;
    cay_set(self, command, nullptr);
    switch (status) {
    case CAY_OK: respond_with_json(self, HTTP_STATUS_OK, json); break;
    case CAY_INVALID: respond_with_error(self, HTTP_STATUS_BAD_REQUEST, cay_error_detail()); break;
    case CAY_NOT_FOUND: respond_with_error(self, HTTP_STATUS_NOT_FOUND, nullptr); break;
    case CAY_FAILED: respond_with_error(self, HTTP_STATUS_INTERNAL_SERVER_ERROR, nullptr); break;
    default: respond_with_error(self, HTTP_STATUS_SERVICE_UNAVAILABLE, cay_strerror(status));
    }
}

/* Calls the session named by `service`, spawning it if need be, or else the database. */
static void call_service(void *context) {
    static const cay_isolate_options session_options = {.name = "session", .lightweight = true};
    connection *self = context;
    uint64_t now = cay_now(), timeout = self->deadline > now ? self->deadline - now : 0;
    cay_port database;
    cay_status status = CAY_CLOSED;
    if (self->service)
        status = cay_call_named(cay_chars(self->service), run_session, &session_options,
                                self->command, timeout, on_service_reply, self, nullptr);
    else if (cay_lookup("database", &database) == CAY_OK)
        status = cay_call(database, self->command, timeout, on_service_reply, self, nullptr);
    if (status != CAY_OK) on_service_reply(status, nullptr, self);
}

static void send_command(connection *self, bool is_session, const char *key, bool should_fail) {
    command *message = cay_new(command);
    if (!is_session) cay_set(message, key, cay_string_new(key));
    if (self->body) cay_set(message, body, cay_builder_to_string(self->body));
    message->method = self->method;
    message->should_fail = should_fail;
    cay_set(self, command, message);
    cay_set(self, service, is_session ? cay_string_format("session/%s", key) : nullptr);
    self->deadline = cay_now() + SERVICE_TIMEOUT;
    call_service(self);
}

static void use_session(connection *self, const char *id) { send_command(self, true, id, false); }
static void use_note(connection *self, const char *key) { send_command(self, false, key, false); }
static void fail_session(connection *self, const char *id) { send_command(self, true, id, true); }
static void fail_database(connection *self, const char *) { send_command(self, false, "", true); }

/* The routes that the connection's own isolate serves. */

static void get_index_entry(connection *self, const char *key) {
    void *index, *json = nullptr;
    if (cay_get_published("index", &index) == CAY_OK)
        json = cay_map_get_chars(index, key, strlen(key));
    if (json)
        respond_with_json(self, HTTP_STATUS_OK, json);
    else
        respond_with_error(self, HTTP_STATUS_NOT_FOUND, nullptr);
}

static const char *get_content_type(const char *path) {
    static const char *const types[][2] = {{".html", "text/html; charset=utf-8"},
                                           {".txt", "text/plain; charset=utf-8"},
                                           {".css", "text/css"},
                                           {".js", "text/javascript"},
                                           {".json", JSON_TYPE},
                                           {".png", "image/png"},
                                           {".jpg", "image/jpeg"},
                                           {".svg", "image/svg+xml"}};
    const char *extension = strrchr(path, '.');
    for (size_t i = 0; extension && i < sizeof types / sizeof *types; i++)
        if (!strcasecmp(extension, types[i][0])) return types[i][1];
    return "application/octet-stream";
}

static void on_file_open(cay_status status, void *file, void *context) {
    connection *self = context;
    uint64_t size;
    if (status == CAY_OK) status = cay_file_get_size(file, &size);
    if (status == CAY_OK)
        respond_with_file(self, get_content_type(cay_chars(self->service)), file, size);
    else if (status == CAY_NOT_FOUND || status == CAY_INVALID || status == CAY_IO_ERROR)
        respond_with_error(self, HTTP_STATUS_NOT_FOUND, nullptr);
    else
        respond_with_error(self, HTTP_STATUS_SERVICE_UNAVAILABLE, cay_strerror(status));
    if (file) cay_dispose(file);
}

static void get_static_file(connection *self, const char *path) {
    bool is_directory = !*path || path[strlen(path) - 1] == '/';
    cay_set(self, service, cay_string_format("%s%s", path, is_directory ? "index.html" : ""));
    cay_file_options options = {.directory = settings.static_directory};
    cay_status status = CAY_NOT_FOUND;
    if (options.directory)
        status = cay_file_open(cay_chars(self->service), &options, on_file_open, self, nullptr);
    if (status != CAY_OK) on_file_open(status, nullptr, self);
}

static void get_metrics(connection *self, const char *) {
    cay_string *text = cay_string_format(
        "http_responses_total{code=\"2xx\"} %lu\nhttp_responses_total{code=\"4xx\"} %lu\n"
        "http_responses_total{code=\"5xx\"} %lu\nhttp_connections %lu\nhttp_sessions %lu\n"
        "index_loads_total %lu\ndatabase_restarts_total %lu\n",
        metrics.responses[2], metrics.responses[4], metrics.responses[5], metrics.connections,
        metrics.sessions, metrics.index_loads, metrics.database_restarts);
    respond(self, HTTP_STATUS_OK, "text/plain; version=0.0.4", cay_chars(text), cay_length(text));
}

/* Routing. */

static const struct route {
    const char *prefix; /* the whole path, unless it ends in a slash */
    void (*handle)(connection *, const char *suffix);
    enum http_method method; /* accepted in addition to GET and HEAD; a debug route's only one */
    bool is_debug;
} routes[] = {{"/index/", get_index_entry, HTTP_GET, false},
              {"/sessions/", use_session, HTTP_POST, false},
              {"/notes/", use_note, HTTP_PUT, false},
              {"/static/", get_static_file, HTTP_GET, false},
              {"/metrics", get_metrics, HTTP_GET, false},
              {"/debug/fail-session/", fail_session, HTTP_POST, true},
              {"/debug/fail-database", fail_database, HTTP_POST, true}};

/* Extracts and percent-decodes the path. Rejects a bad escape, a NUL or an excessive length. */
static bool decode_path(const cay_string *url, char path[static MAX_PATH_BYTES]) {
    struct http_parser_url parts = {};
    if (http_parser_parse_url(cay_chars(url), cay_length(url), false, &parts)) return false;
    const char *next = cay_chars(url) + parts.field_data[UF_PATH].off;
    const char *end = next + parts.field_data[UF_PATH].len;
    if ((size_t)(end - next) >= MAX_PATH_BYTES) return false;
    for (; next < end; path++) {
        if ((*path = *next++) != '%') continue;
        if (end - next < 2 || !isxdigit((uint8_t)next[0]) || !isxdigit((uint8_t)next[1]))
            return false;
        if (!(*path = (char)strtol((char[]){next[0], next[1], '\0'}, nullptr, 16))) return false;
        next += 2;
    }
    *path = '\0';
    return true;
}

void route_request(connection *self) {
    char path[MAX_PATH_BYTES];
    enum http_status status =
        decode_path(self->url, path) ? HTTP_STATUS_NOT_FOUND : HTTP_STATUS_BAD_REQUEST;
    for (size_t i = 0; status == HTTP_STATUS_NOT_FOUND && i < sizeof routes / sizeof *routes; i++) {
        const struct route *route = &routes[i];
        size_t length = strlen(route->prefix);
        if (strncmp(path, route->prefix, length + (route->prefix[length - 1] != '/')) != 0)
            continue;
        if (route->is_debug && !settings.has_debug_routes) continue;
        bool is_read = self->method == HTTP_GET || self->method == HTTP_HEAD;
        if (self->method == route->method || (is_read && !route->is_debug)) {
            route->handle(self, path + length);
            return;
        }
        status = HTTP_STATUS_METHOD_NOT_ALLOWED;
    }
    respond_with_error(self, status, nullptr);
}
