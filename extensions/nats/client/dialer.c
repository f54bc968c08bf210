/* The connection handshake, as callbacks on the current isolate. */
#include "extensions/nats/client/dialer.h"

#include "extensions/cbor/codec.h"
#include "extensions/cbor/item.h"
#include "extensions/nats/client/parser.h"
#include <arpa/inet.h>
#include <cay/tls.h>
#include <stdio.h>

/* For a TCP connection, and for each silence in the handshake. */
static constexpr uint64_t STEP_TIMEOUT = CAY_SECONDS(2);
/* For name resolution, and for a whole handshake that keeps making progress. */
static constexpr uint64_t TOTAL_TIMEOUT = CAY_SECONDS(30);
/* A server that is silent this long may be waiting for TLS (`handshake_first`). */
static constexpr uint64_t TLS_PROBE_DELAY = CAY_MS(500);

enum { ADDRESS_BYTES = MAX_HOST_BYTES + sizeof "[]:65535" };

static cay_status copy_strings(dialer *self) {
    cay_nats_options *options = &self->options;
    const char **fields[] = {
        &options->name,     &options->user,          &options->password,
        &options->token,    &options->ca_file,       &options->certificate_file,
        &options->key_file, &options->tls_host_name, &options->credentials_file};
    size_t size = 1;
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        if (*fields[i]) size += strlen(*fields[i]) + 1;
    char *end = self->strings = malloc(size);
    if (!end) return report_no_memory("`options`");
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        const char *text = *fields[i];
        *fields[i] = text && *text ? end : nullptr;
        if (text) end = stpcpy(end, text) + 1;
    }
    return CAY_OK;
}

cay_status dialer_init(dialer *self, const char *url, const cay_nats_options *options,
                       const char *inbox_subject) {
    *self = (dialer){.options = *options, .inbox_subject = inbox_subject};
    cay_status status = server_list_parse(&self->servers, url);
    if (status) return status;
    if (!options->certificate_file != !options->key_file)
        return cay_proxy_error(CAY_INVALID, "only one of `certificate_file` and `key_file` is set");
    if (options->password && !options->user)
        return cay_proxy_error(CAY_INVALID, "`password` is set, but `user` is NULL");
    if ((options->ca_file && !*options->ca_file) || (options->key_file && !*options->key_file) ||
        (options->certificate_file && !*options->certificate_file))
        return cay_proxy_error(CAY_INVALID, "`ca_file`, `certificate_file` or `key_file` is empty");
    self->requires_tls = self->servers.requires_tls || options->ca_file ||
                         options->certificate_file || options->tls_host_name ||
                         options->tls_handshake_first;
    return copy_strings(self);
}

void dialer_free(dialer *self) {
    server_list_free(&self->servers);
    free(self->strings);
}

static cay_status ensure_tls_context(dialer *self) {
    if (self->roots.tls_context) return CAY_OK;
    cay_tls_context_options options = {.ca_file = self->options.ca_file,
                                       .certificate_file = self->options.certificate_file,
                                       .key_file = self->options.key_file};
    return cay_tls_context_new(&options, &self->roots.tls_context);
}

cay_status dialer_attach(dialer *self, dial_done *done, void *context) {
    self->done = done;
    self->context = context;
    cay_status status = cay_roots_add((void **)&self->roots, sizeof self->roots / sizeof(void *));
    return !status && self->requires_tls ? ensure_tls_context(self) : status;
}

static const server_url *get_current_url(const dialer *self) {
    return &self->servers.urls[(self->first_index + self->tried_count - 1) % self->servers.count];
}

static const char *format_address(const server_url *url, char address[ADDRESS_BYTES]) {
    /* "unix:PORT" would be the path of a Unix socket, and host names ignore case. */
    const char *host = strcmp(url->host, "unix") ? url->host : "UNIX";
    (void)snprintf(address, ADDRESS_BYTES, strchr(host, ':') ? "[%s]:%u" : "%s:%u", host,
                   url->port);
    return address;
}

static void record_error(dialer *self, bool is_from_server) {
    if (self->is_error_from_server && !is_from_server) return;
    const server_url *url = get_current_url(self);
    char address[ADDRESS_BYTES];
    (void)cay_proxy_error(
        CAY_DISCONNECTED, "cannot connect to the NATS server at %.80s: %s",
        url->may_be_secret ? "a URL that has a comma before an @" : format_address(url, address),
        url->may_be_secret && !is_from_server ? "no response" : cay_error_detail());
    text_sanitize(self->error, sizeof self->error, cay_error_detail(), strlen(cay_error_detail()));
    self->is_error_from_server = is_from_server;
}

static bool is_resource_error(cay_status status) {
    return status == CAY_NO_MEMORY || status == CAY_NO_DESCRIPTORS || status == CAY_NO_THREADS;
}

static cay_done on_resolved, on_connected;

static bool is_numeric(const char *host) {
    return strchr(host, ':') || inet_pton(AF_INET, host, &(struct in_addr){}) == 1;
}

static cay_status connect_to_address(dialer *self) {
    char numeric[ADDRESS_BYTES];
    const cay_string *resolved =
        self->roots.addresses ? cay_array_get(self->roots.addresses, self->next_address - 1) : NULL;
    return cay_connect(resolved ? cay_chars(resolved)
                                : format_address(get_current_url(self), numeric),
                       STEP_TIMEOUT, on_connected, self, nullptr);
}

static cay_status start_next_server(dialer *self) {
    self->tried_count++;
    self->roots.addresses = nullptr;
    self->next_address = 0;
    const server_url *url = get_current_url(self);
    if (is_numeric(url->host)) return connect_to_address(self);
    char address[ADDRESS_BYTES];
    return cay_resolve(format_address(url, address), TOTAL_TIMEOUT, on_resolved, self, nullptr);
}

/* Continues after a step that ended with `status` and got no response from a server. */
static void try_next_address(dialer *self, cay_status status) {
    do {
        if (is_resource_error(status)) break;
        if (status) record_error(self, false);
        self->attempt = (dial_attempt){};
        if (self->roots.addresses && self->next_address < cay_length(self->roots.addresses)) {
            self->next_address++;
            status = connect_to_address(self);
        } else if (self->tried_count < self->servers.count) {
            status = start_next_server(self);
        } else {
            status = cay_proxy_error(CAY_DISCONNECTED, "%s", self->error);
            break;
        }
    } while (status);
    if (status) self->done(status, nullptr, self->context);
}

static void cancel_probe(dialer *self) {
    if (self->attempt.probe_timer.id) cay_cancel(self->attempt.probe_timer);
    self->attempt.probe_timer = (cay_task){};
}

static void fail_attempt(dialer *self, cay_status status, bool is_from_server) {
    char detail[DETAIL_BYTES];
    (void)snprintf(detail, sizeof detail, "%s",
                   status == CAY_TIMED_OUT ? "the handshake timed out" : cay_error_detail());
    cancel_probe(self);
    cay_stream_close(self->attempt.stream);
    (void)cay_proxy_error(status, "%s", detail);
    if (is_resource_error(status)) {
        self->done(status, nullptr, self->context);
        return;
    }
    record_error(self, is_from_server);
    /* The probe may have met the INFO of a server that was only slow. */
    bool must_repeat =
        self->attempt.is_probing && !self->attempt.has_info && status != CAY_TIMED_OUT;
    self->attempt = (dial_attempt){.probe_failed = true};
    status = must_repeat ? connect_to_address(self) : CAY_OK;
    if (status || !must_repeat) try_next_address(self, status);
}

static cay_status start_tls(dialer *self, size_t used) {
    const char *host = self->options.tls_host_name;
    cay_tls_options options = {.host = host ? host : get_current_url(self)->host,
                               .used = used,
                               .handshake_timeout = TOTAL_TIMEOUT};
    cay_status status = ensure_tls_context(self);
    if (!status) status = cay_tls_start(self->attempt.stream, self->roots.tls_context, &options);
    self->attempt.is_encrypted = !status;
    return status;
}

static void on_probe_timer(void *context) {
    dialer *self = context;
    self->attempt.probe_timer = (cay_task){};
    self->attempt.is_probing = true;
    cay_status status = start_tls(self, 0);
    if (status) fail_attempt(self, status, false);
}

/* The server rejects a subscription only by a later -ERR, so the PONG confirms the SUB too. */
static cay_status send_login(dialer *self) {
    vector request = {};
    cay_status status = handshake_put_connect(&request, &self->options, get_current_url(self),
                                              &self->info, self->attempt.is_encrypted);
    static_assert(INBOX_SUBSCRIPTION_ID == 0);
    const char *parts[] = {"SUB ", self->inbox_subject, " 0\r\nPING\r\n"};
    for (size_t i = 0; !status && i < sizeof parts / sizeof *parts; i++)
        if (!vector_append(&request, parts[i], strlen(parts[i]))) status = report_no_memory("SUB");
    if (!status) status = cay_stream_write(self->attempt.stream, request.data, request.size);
    vector_free(&request);
    return status;
}

/* `used` is the input up to the end of the INFO. */
static cay_status handle_first_info(dialer *self, const operation *info, size_t used) {
    if (info->kind != OP_INFO)
        return cay_proxy_error(CAY_DISCONNECTED, "the server did not start with INFO");
    self->attempt.has_info = true;
    cay_status status = handshake_parse_info(info->payload, &self->info);
    if (!status && !self->attempt.is_encrypted && (self->requires_tls || self->info.requires_tls))
        status = self->info.requires_tls || self->info.offers_tls
                     ? start_tls(self, used)
                     : cay_proxy_error(CAY_DISCONNECTED, "the server does not offer TLS");
    return status ? status : send_login(self);
}

static cay_status hand_over_stream(dialer *self, size_t used) {
    cay_resource *connection;
    cay_status status = cay_stream_detach(self->attempt.stream, used, &connection);
    if (!status) self->done(CAY_OK, connection, self->context);
    return status;
}

static size_t on_received(cay_stream stream, const char *bytes, size_t length, void *context) {
    dialer *self = context;
    cancel_probe(self);
    cay_status status = CAY_OK;
    for (size_t used = 0; !status;) {
        operation next;
        parse_result result = parser_read(bytes + used, length - used, MAX_INCOMING_PAYLOAD, &next);
        if (result == PARSE_INCOMPLETE) return used;
        if (result == PARSE_ERROR) {
            status = CAY_DISCONNECTED;
            break;
        }
        used += next.size;
        bool was_encrypted = self->attempt.is_encrypted;
        if (next.kind == OP_ERR) {
            status = cay_proxy_error(CAY_DISCONNECTED, "%.*s", (int)next.payload.length,
                                     next.payload.bytes);
        } else if (!self->attempt.has_info) {
            status = handle_first_info(self, &next, used);
            /* Any input after the INFO now belongs to TLS. */
            if (!status && self->attempt.is_encrypted != was_encrypted) return used;
        } else if (next.kind == OP_INFO) {
            status = handshake_parse_info(next.payload, &self->info);
        } else if (next.kind == OP_PING) {
            status = cay_stream_write(stream, "PONG\r\n", strlen("PONG\r\n"));
        } else if (next.kind == OP_PONG && !(status = hand_over_stream(self, used))) {
            return used;
        }
    }
    fail_attempt(self, status, true);
    return 0;
}

static void on_closed(cay_status status, void *context) {
    dialer *self = context;
    bool is_tls_error = status == CAY_IO_ERROR && self->attempt.is_encrypted;
    fail_attempt(self, status, self->attempt.has_info || is_tls_error);
}

static void on_ended(cay_stream stream, void *self) {
    on_closed(cay_proxy_error(CAY_DISCONNECTED, "the server closed the connection"), self);
}

static void on_connected(cay_status status, void *connection, void *context) {
    dialer *self = context;
    if (status) {
        try_next_address(self, status);
        return;
    }
    cay_stream_options options = {.received = on_received,
                                  .ended = on_ended,
                                  .closed = on_closed,
                                  .idle_timeout = STEP_TIMEOUT};
    status = cay_stream_open(connection, &options, self, &self->attempt.stream);
    cay_dispose(connection);
    if (!status) status = cay_stream_set_timeout(self->attempt.stream, TOTAL_TIMEOUT);
    if (!status && self->options.tls_handshake_first)
        status = start_tls(self, 0);
    else if (!status && self->requires_tls && !self->attempt.probe_failed)
        status = cay_after(TLS_PROBE_DELAY, on_probe_timer, self, &self->attempt.probe_timer);
    if (status) fail_attempt(self, status, false);
}

static void on_resolved(cay_status status, void *addresses, void *context) {
    dialer *self = context;
    self->roots.addresses = addresses;
    try_next_address(self, status);
}

void dialer_start(dialer *self) {
    self->first_index = cay_now() / CAY_US(1) % self->servers.count;
    self->tried_count = 0;
    self->roots.addresses = nullptr;
    self->is_error_from_server = false;
    try_next_address(self, CAY_OK);
}
