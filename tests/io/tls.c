/* TLS streams: verification, upgrades, bulk transfer, shutdown and detaching. */
#include "harness.h"

#include <cay/tls.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <sys/socket.h>

constexpr size_t LARGE_BYTES = 1 << 20;

/* Writes a self-signed certificate, which is its own authority, and its key to one file. */
static const char *create_identity(const char *name, long expires_in_seconds) {
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    X509_set_version(certificate, X509_VERSION_3);
    X509_gmtime_adj(X509_getm_notBefore(certificate), -7200);
    X509_gmtime_adj(X509_getm_notAfter(certificate), expires_in_seconds);
    X509_set_pubkey(certificate, key);
    X509_NAME *subject = X509_get_subject_name(certificate);
    X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_ASC, (const uint8_t *)name, -1, -1, 0);
    X509_set_issuer_name(certificate, subject);
    X509_EXTENSION *names =
        X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, "DNS:server.test,IP:127.0.0.1");
    X509_add_ext(certificate, names, -1);
    assert_true(X509_sign(certificate, key, EVP_sha256()));
    const char *path = get_temporary_path(name);
    BIO *file = BIO_new_file(path, "w");
    assert_true(PEM_write_bio_X509(file, certificate));
    assert_true(PEM_write_bio_PrivateKey(file, key, nullptr, nullptr, 0, nullptr, nullptr));
    BIO_free(file);
    X509_EXTENSION_free(names);
    X509_free(certificate);
    EVP_PKEY_free(key);
    return path;
}

static cay_resource *create_context(cay_tls_context_options options) {
    cay_resource *context;
    assert_ok(cay_tls_context_new(&options, &context));
    return context;
}

typedef struct tls_pair {
    stream_probe client, server;
    cay_resource *client_context, *server_context;
} tls_pair;

static void init_pair(tls_pair *pair) {
    const char *identity = create_identity("server", 3600);
    *pair =
        (tls_pair){.client_context = create_context((cay_tls_context_options){.ca_file = identity}),
                   .server_context = create_context(
                       (cay_tls_context_options){.server = true, .certificate_file = identity})};
}

static int established_count;

static void on_established(cay_stream, void *) { established_count++; }

static void start_client(tls_pair *pair, const char *host) {
    assert_ok(cay_tls_start(pair->client.stream, pair->client_context,
                            &(cay_tls_options){.host = host, .established = on_established}));
}

static void connect_pair(tls_pair *pair, const char *host) {
    pair->client = pair->server = (stream_probe){};
    established_count = 0;
    open_stream(open_pair(&probe_options, &pair->client), &probe_options, &pair->server);
    assert_ok(cay_tls_start(pair->server.stream, pair->server_context, nullptr));
    start_client(pair, host);
}

/* Returns whether a write that was queued before the handshake reached the server. */
static bool try_connection(tls_pair *pair, const char *host) {
    connect_pair(pair, host);
    assert_ok(cay_stream_write(pair->client.stream, "secret", 6));
    PUMP_UNTIL(pair->server.receive_count ||
               (pair->client.close_count && pair->server.close_count));
    cay_stream_close(pair->client.stream);
    cay_stream_close(pair->server.stream);
    return pair->server.receive_count;
}

static void the_server_is_verified(void **state) {
    tls_pair pair;
    init_pair(&pair);
    assert_true(try_connection(&pair, "server.test"));
    assert_int_equal(established_count, 1);
    assert_true(try_connection(&pair, "127.0.0.1"));
    assert_false(try_connection(&pair, "other.test"));
    assert_status(pair.client.status, CAY_IO_ERROR);
    assert_contains(pair.client.detail, "hostname mismatch");
    assert_int_equal(established_count, 0);
    assert_false(try_connection(&pair, "[::1]"));

    pair.client_context = create_context((cay_tls_context_options){});
    assert_false(try_connection(&pair, "server.test"));
    assert_contains(pair.client.detail, "self-signed");
    pair.client_context = create_context((cay_tls_context_options){.skip_verification = true});
    assert_true(try_connection(&pair, nullptr));

    const char *expired = create_identity("expired", -3600);
    pair.client_context = create_context((cay_tls_context_options){.ca_file = expired});
    pair.server_context =
        create_context((cay_tls_context_options){.server = true, .certificate_file = expired});
    assert_false(try_connection(&pair, "server.test"));
    assert_contains(pair.client.detail, "expired");
}

static void a_ca_file_replaces_the_system_authorities(void **state) {
    tls_pair pair;
    init_pair(&pair);
    setenv("SSL_CERT_FILE", get_temporary_path("server"), 1);
    pair.client_context = create_context((cay_tls_context_options){});
    assert_true(try_connection(&pair, "server.test"));
    pair.client_context =
        create_context((cay_tls_context_options){.ca_file = create_identity("other", 3600)});
    assert_false(try_connection(&pair, "server.test"));
    unsetenv("SSL_CERT_FILE");
}

static void a_server_can_require_client_certificates(void **state) {
    const char *server = create_identity("server", 3600), *client = create_identity("client", 3600);
    tls_pair pair = {.server_context = create_context((cay_tls_context_options){
                         .server = true, .certificate_file = server, .ca_file = client})};
    const char *rejected[] = {nullptr, create_identity("stranger", 3600)};
    for (int i = 0; i < 2; i++) {
        pair.client_context = create_context(
            (cay_tls_context_options){.ca_file = server, .certificate_file = rejected[i]});
        assert_false(try_connection(&pair, "server.test"));
        assert_status(pair.server.status, CAY_IO_ERROR);
    }
    pair.client_context =
        create_context((cay_tls_context_options){.ca_file = server, .certificate_file = client});
    connect_pair(&pair, "server.test");
    cay_string *subject;
    assert_status(cay_tls_get_peer_subject(pair.server.stream, &subject), CAY_NOT_FOUND);
    PUMP_UNTIL(!cay_tls_get_peer_subject(pair.server.stream, &subject));
    assert_string_equal(cay_chars(subject), "CN=client");
}

static void a_silent_peer_gets_sni_and_times_out(void **state) {
    tls_pair pair;
    init_pair(&pair);
    int peer = open_pair(&probe_options, &pair.client);
    assert_ok(
        cay_tls_start(pair.client.stream, pair.client_context,
                      &(cay_tls_options){.host = "sni.test", .handshake_timeout = CAY_MS(20)}));
    PUMP_UNTIL(pair.client.close_count);
    assert_status(pair.client.status, CAY_TIMED_OUT);
    close(peer);

    peer = open_pair(&probe_options, &pair.client);
    start_client(&pair, "sni.test");
    assert_ok(cay_stream_write(pair.client.stream, "secret", 6));
    char hello[8192];
    PUMP_UNTIL(recv(peer, hello, 1, MSG_PEEK | MSG_DONTWAIT) == 1);
    pump_briefly();
    size_t length = (size_t)read(peer, hello, sizeof hello);
    assert_non_null(memmem(hello, length, "sni.test", 8));
    assert_null(memmem(hello, length, "secret", 6));
    close(peer);

    peer = open_pair(&probe_options, &pair.server);
    assert_ok(cay_tls_start(pair.server.stream, pair.server_context, nullptr));
    write_text(peer, "GET / HTTP/1.1\r\n\r\n");
    PUMP_UNTIL(pair.server.close_count);
    assert_status(pair.server.status, CAY_IO_ERROR);
    assert_int_equal(pair.server.receive_count, 0);
    close(peer);
}

static size_t check_pattern(cay_stream, const char *bytes, size_t length, void *context) {
    static char expected[1 << 17];
    stream_probe *probe = context;
    fill_pattern(expected, probe->used_bytes, length);
    assert_true(!memcmp(bytes, expected, length));
    probe->used_bytes += length;
    return length;
}

static void bytes_vectors_and_files_cross_in_both_directions(void **state) {
    static char bytes[2 * LARGE_BYTES];
    fill_pattern(bytes, 0, sizeof bytes);
    write_file(get_temporary_path("pattern"), bytes, sizeof bytes);
    task_probe file = {};
    assert_ok(cay_file_open(get_temporary_path("pattern"), nullptr, record_result, &file, nullptr));
    assert_ok(await_result(&file));
    tls_pair pair;
    init_pair(&pair);
    cay_stream_options options = probe_options;
    options.received = check_pattern;
    open_stream(open_pair(&options, &pair.client), &options, &pair.server);
    assert_ok(cay_tls_start(pair.server.stream, pair.server_context, nullptr));
    start_client(&pair, "server.test");
    cay_dispose(pair.client_context);
    cay_dispose(pair.server_context);
    assert_ok(cay_stream_write_file(pair.server.stream, (cay_span){}, file.value, 0, sizeof bytes));
    assert_ok(cay_stream_end(pair.server.stream));
    size_t position = 0;
    while (position < LARGE_BYTES) {
        cay_span spans[3];
        for (int i = 0; i < 3; i++) {
            spans[i] =
                (cay_span){bytes + position, get_random_below(get_random_below(4) ? 300 : 40'000)};
            position += spans[i].length;
        }
        assert_ok(cay_stream_write_vector(pair.client.stream, spans, 3));
        if (get_random_below(4) == 0) assert_ok(cay_pump(CAY_FOREVER));
    }
    assert_ok(cay_stream_end(pair.client.stream));
    PUMP_UNTIL(pair.client.close_count && pair.server.close_count);
    assert_ok(pair.client.status);
    assert_ok(pair.server.status);
    assert_int_equal(pair.client.used_bytes, sizeof bytes);
    assert_int_equal(pair.server.used_bytes, position);
    assert_int_equal(pair.client.end_count + pair.server.end_count, 2);
}

static tls_pair *upgrading_pair;

static size_t upgrade_after_command(cay_stream stream, const char *bytes, size_t length,
                                    void *context) {
    if (!upgrading_pair) return probe_options.received(stream, bytes, length, context);
    if (length <= strlen("STARTTLS")) return 0; /* until the ClientHello has come too */
    assert_memory_equal(bytes, "STARTTLS", 8);
    assert_ok(cay_tls_start(stream, upgrading_pair->server_context, &(cay_tls_options){.used = 8}));
    upgrading_pair = nullptr;
    return 0;
}

static void a_plaintext_stream_is_upgraded(void **state) {
    tls_pair pair;
    init_pair(&pair);
    upgrading_pair = &pair;
    cay_stream_options options = probe_options;
    options.received = upgrade_after_command;
    open_stream(open_pair(&probe_options, &pair.client), &options, &pair.server);
    assert_ok(cay_stream_write(pair.client.stream, "STARTTLS", 8));
    start_client(&pair, "server.test");
    assert_ok(cay_stream_write(pair.client.stream, "encrypted", 9));
    PUMP_UNTIL(pair.server.receive_count);
    assert_string_equal(pair.server.text, "encrypted");
    upgrading_pair = nullptr;
}

static void truncation_is_not_an_end(void **state) {
    tls_pair pair;
    init_pair(&pair);
    connect_pair(&pair, "server.test");
    assert_ok(cay_stream_write(pair.server.stream, "first", 5));
    PUMP_UNTIL(pair.client.receive_count);
    assert_ok(cay_stream_write(pair.server.stream, "last", 4));
    assert_ok(cay_stream_close(pair.server.stream));
    PUMP_UNTIL(pair.client.close_count);
    assert_string_equal(pair.client.text, "last");
    assert_int_equal(pair.client.end_count, 0);
    assert_status(pair.client.status, CAY_DISCONNECTED);
    assert_contains(pair.client.detail, "close_notify");
}

static size_t echo_input(cay_stream stream, const char *bytes, size_t length, void *) {
    require_ok(cay_stream_write(stream, bytes, length));
    return length;
}

static void serve_echo(void *connection) {
    require_ok(cay_stream_open(connection, &(cay_stream_options){.received = echo_input}, nullptr,
                               nullptr));
}

static void a_session_moves_to_another_isolate(void **state) {
    tls_pair pair;
    init_pair(&pair);
    for (int is_lightweight = 0; is_lightweight < 2; is_lightweight++) {
        connect_pair(&pair, "server.test");
        cay_resource *connection;
        cay_port echo_isolate;
        assert_status(cay_stream_detach(pair.server.stream, 0, &connection), CAY_INVALID);
        pair.server.unused_bytes = SIZE_MAX;
        write_pattern(pair.client.stream, 0, LARGE_BYTES);
        PUMP_UNTIL(pair.server.receive_count);
        assert_ok(cay_stream_detach(pair.server.stream, 0, &connection));
        assert_ok(cay_spawn(serve_echo, connection,
                            &(cay_isolate_options){.lightweight = is_lightweight}, &echo_isolate));
        assert_ok(cay_stream_end(pair.client.stream));
        PUMP_UNTIL(pair.client.close_count);
        assert_ok(pair.client.status);
        assert_int_equal(pair.client.used_bytes, LARGE_BYTES);
        assert_ok(cay_join(echo_isolate, TIMEOUT, nullptr));
    }
}

static void bad_arguments_are_named(void **state) {
    tls_pair pair;
    init_pair(&pair);
    cay_resource *context;
    assert_status(cay_tls_context_new(&(cay_tls_context_options){.server = true}, &context),
                  CAY_INVALID);
    assert_status(cay_tls_context_new(&(cay_tls_context_options){.ca_file = "/no/file"}, &context),
                  CAY_INVALID);
    assert_contains(cay_error_detail(), "`ca_file` \"/no/file\": No such file");
    cay_tls_context_options mismatched = {.certificate_file = get_temporary_path("server"),
                                          .key_file = create_identity("other", 3600)};
    assert_status(cay_tls_context_new(&mismatched, &context), CAY_INVALID);
    assert_contains(cay_error_detail(), "key_file");

    int peer = open_pair(&probe_options, &pair.client);
    cay_stream stream = pair.client.stream;
    assert_status(cay_tls_start(stream, pair.client_context, nullptr), CAY_INVALID);
    assert_status(
        cay_tls_start(stream, pair.client_context, &(cay_tls_options){.host = "a.test:443"}),
        CAY_INVALID);
    assert_status(cay_tls_start(stream, cay_resource_new(&pair, nullptr, nullptr), nullptr),
                  CAY_INVALID);
    assert_status(cay_tls_start((cay_stream){}, pair.server_context, nullptr), CAY_CLOSED);
    assert_ok(cay_tls_start(stream, pair.server_context, nullptr));
    assert_status(cay_tls_start(stream, pair.server_context, nullptr), CAY_EXISTS);
    close(peer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        attached_test(the_server_is_verified),
        attached_test(a_ca_file_replaces_the_system_authorities),
        attached_test(a_server_can_require_client_certificates),
        attached_test(a_silent_peer_gets_sni_and_times_out),
        attached_test(bytes_vectors_and_files_cross_in_both_directions),
        attached_test(a_plaintext_stream_is_upgraded),
        attached_test(truncation_is_not_an_end),
        attached_test(a_session_moves_to_another_isolate),
        attached_test(bad_arguments_are_named),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
