/* What the parts of cay-http share.
 *
 *   main ─┬─ database            supervised; a thread of its own, since SQLite blocks
 *         ├─ session, one per id lightweight; ends when idle
 *         └─ acceptor ── connection, one per client; lightweight
 */
#ifndef HTTP_H
#define HTTP_H

#include <cay/cay.h>
#include <http_parser.h>
#include <jansson.h>
#include <stdatomic.h>

/* Constant once the first isolate starts. */
extern struct settings {
    const char *address, *index_path, *database_path, *static_directory;
    const char *certificate_file, *key_file;
    uint64_t request_timeout, session_timeout;
    bool has_debug_routes;
} settings;

extern struct metrics {
    atomic_ulong responses[6]; /* by the first digit of the status */
    atomic_ulong connections, sessions, index_loads, database_restarts;
} metrics;

/* The message to a session or the database. The reply is a string of JSON. */
CAY_RECORD(command, CAY_REF(cay_string, key), CAY_REF(cay_string, body),
           CAY_FIELD(enum http_method, method), CAY_FIELD(bool, should_fail));

CAY_RECORD(connection, CAY_REF(cay_string, url), CAY_REF(cay_builder, body),
           CAY_REF(command, command), CAY_REF(cay_string, service), CAY_RAW(cay_stream, stream),
           CAY_RAW(http_parser, parser), CAY_FIELD(uint64_t, deadline),
           CAY_FIELD(enum http_method, method), CAY_FIELD(enum http_status, rejection),
           CAY_FIELD(bool, is_reading), CAY_FIELD(bool, is_responding),
           CAY_FIELD(bool, expects_continue), CAY_FIELD(bool, is_keep_alive));

static inline void require_ok(cay_status status) {
    if (status != CAY_OK) cay_fail("%s", cay_error_detail());
}

/* connection.c. Each request gets one call of a respond_ function, at once or later. */
void start_acceptor(const cay_resource *listener, const cay_resource *tls_context);
void respond(connection *, enum http_status, const char *type, const char *body, size_t length);
void respond_with_file(connection *, const char *type, const cay_resource *file, uint64_t size);

/* routes.c */
void route_request(connection *);
void respond_with_error(connection *, enum http_status, const char *message);

/* Serializes and releases `value`. */
cay_string *encode_json(json_t *value);

/* The handler of a service's inbox. `handler` is its command_handler. If that fails the isolate,
 * the request gets CAY_FAILED. So a caller that gets CAY_CLOSED knows that its request was not
 * started, and can retry it. */
typedef void command_handler(const cay_request *, const command *);
void serve_command(void *message, void *handler);

/* index.c: publishes a frozen map from keys to JSON as "index", and calls `on_ready` once. */
typedef void index_callback(void);
void start_index(index_callback *on_ready);

/* The entry functions in session.c and database.c. */
void run_session(void *);
void run_database(void *);

#endif
