/* Credentials and TLS, against servers that require them. */
#include "tests/nats/mock_server.h"

#include <openssl/ssl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static char directory[] = "/tmp/cay-nats-XXXXXX";

static void check_traffic(const test_server *server, cay_nats_options options) {
    cay_nats *exporter = connect_with(server, options), *user = connect_with(server, options);
    cay_port local_port = open_port(NULL, NULL, 0);
    OK(cay_nats_export(exporter, "own", local_port, NULL));
    cay_port remote_port = lookup_port(user, "own");
    for (size_t size = 1; size < 10000000; size *= 9) {
        OK(cay_send_wait(remote_port, cay_bytes_new(size), TIMEOUT));
        CHECK(cay_length(receive_message(local_port)) == size);
    }
    OK(cay_nats_close(user, TIMEOUT));
    OK(cay_nats_close(exporter, TIMEOUT));
}

static void check_rejected(const char *url, cay_nats_options options) {
    cay_nats *nats;
    CHECK_STATUS(cay_nats_connect(url, &options, &nats), CAY_DISCONNECTED);
    CHECK(!strstr(cay_error_detail(), "sesame"));
}

SCENARIO(a_password_or_a_token, "") {
    test_server server = server_create("authorization { user: ada, password: sesame }");
    check_rejected(server.url, (cay_nats_options){0});
    check_rejected(server.url, (cay_nats_options){.user = "ada", .password = "sesame!"});
    DETAIL_HAS("Authorization");
    check_traffic(&server, (cay_nats_options){.user = "ada", .password = "sesame"});
    snprintf(server.url, sizeof server.url, "ada:sesame@127.0.0.1:%d", server.port.number);
    check_traffic(&server, (cay_nats_options){0});
    server_destroy(&server);

    server = server_create("authorization { token: sesame }");
    check_rejected(server.url, (cay_nats_options){.token = "sesame!"});
    test_server with_token = server;
    snprintf(with_token.url, sizeof with_token.url, "nats://sesame@localhost:%d",
             server.port.number);
    OK(cay_nats_close(connect_to(&with_token), TIMEOUT));
    check_traffic(&server, (cay_nats_options){.token = "sesame"});
    server_destroy(&server);
}

static void convert_to_crlf_with_bom(const char *file) {
    capture_output((const char *[]){"sed", "-i", "1s/^/\xEF\xBB\xBF/; s/$/\r/", file, NULL});
}

SCENARIO(a_rejected_reconnection_is_explained, "") {
    test_server server = server_create("authorization { token: sesame }");
    cay_nats *nats = connect_with(&server, (cay_nats_options){.token = "sesame"});
    process_kill(&server.process);
    server_edit_configuration(&server, "s/sesame/barley/");
    server_start(&server);
    cay_port port;
    WAIT_UNTIL(cay_nats_lookup(nats, "name", CAY_MS(20), &port) == CAY_DISCONNECTED &&
               strstr(cay_error_detail(), "Authorization"));
    OK(cay_nats_close(nats, TIMEOUT));
    server_destroy(&server);
}

SCENARIO(a_credentials_file, "") {
    const char *configuration =
        capture_go_output(SOURCE_ROOT "/tests/nats/credentials.go", "user.creds", NULL);
    test_server server = server_create("%s", configuration);
    check_rejected(server.url, (cay_nats_options){0});
    check_rejected(server.url, (cay_nats_options){.credentials_file = "missing.creds"});
    DETAIL_HAS("missing.creds");
    check_traffic(&server, (cay_nats_options){.credentials_file = "user.creds"});
    convert_to_crlf_with_bom("user.creds");
    check_traffic(&server, (cay_nats_options){.credentials_file = "user.creds"});
    static const char *const corruptions[][2] = {{"s/^SU/SX/", "seed is malformed"},
                                                 {"/BEGIN USER NKEY/,$d", "no NKey seed"},
                                                 {"d", "no user JWT"}};
    for (size_t i = 0; i < sizeof corruptions / sizeof *corruptions; i++) {
        capture_output((const char *[]){"sed", "-i", corruptions[i][0], "user.creds", NULL});
        check_rejected(server.url, (cay_nats_options){.credentials_file = "user.creds"});
        DETAIL_HAS(corruptions[i][1]);
    }
    server_destroy(&server);
}

SCENARIO(json_metacharacters_in_a_login_are_escaped, "") {
    test_server server =
        server_create("%s", "authorization { user: 'a\"da', password: 'se\\sa\"me' }");
    cay_nats_options options = {.name = "\"\\\n\xff", .user = "a\"da", .password = "se\\sa\"me"};
    OK(cay_nats_close(connect_with(&server, options), TIMEOUT));
    server_destroy(&server);
}

#define USER_WITH(permissions)                                                                     \
    "authorization { users: [{user: ada, password: sesame, permissions: {" permissions "}}] }"

static const cay_nats_options login = {.user = "ada", .password = "sesame"};

SCENARIO(a_denied_subscription_fails_the_export_or_the_connect, "") {
    test_server server = server_create(USER_WITH("subscribe: {deny: \"cay.1.name.denied.*\"}"));
    cay_nats *nats = connect_with(&server, login);
    CHECK_ERROR(cay_nats_export(nats, "denied", cay_self(), NULL), CAY_INVALID,
                "Permissions Violation");
    CHECK_STATUS(cay_nats_unexport(nats, "denied"), CAY_NOT_FOUND);
    OK(cay_nats_export(nats, "allowed", cay_self(), NULL));
    CHECK(cay_port_equal(lookup_port(nats, "allowed"), cay_self()));
    OK(cay_nats_close(nats, TIMEOUT));
    server_destroy(&server);

    server = server_create(USER_WITH("subscribe: \"cay.1.name.>\""));
    check_rejected(server.url, login);
    DETAIL_HAS("Violation for Subscription to \"cay.1.node.");
    server_destroy(&server);
}

SCENARIO(an_export_returns_when_its_permission_does, "") {
    test_server server = server_create(USER_WITH("subscribe: {deny: \"cay.1.name.other.*\"}"));
    cay_nats_options options = login;
    options.timeout = SHORT_TIMEOUT / 2;
    cay_nats *nats = connect_with(&server, options);
    OK(cay_nats_export(nats, "own", cay_self(), NULL));
    server_edit_configuration(&server, "s/name.other/name.own/");
    kill(server.process.id, SIGHUP);
    cay_port port;
    WAIT_UNTIL(cay_nats_lookup(nats, "own", CAY_MS(20), &port) == CAY_NOT_FOUND &&
               strstr(cay_error_detail(), "Permissions Violation"));
    server_edit_configuration(&server, "s/name.own/name.other/");
    kill(server.process.id, SIGHUP);
    CHECK(cay_port_equal(lookup_port(nats, "own"), cay_self()));
    OK(cay_nats_close(nats, TIMEOUT));
    server_destroy(&server);
}

SCENARIO(max_subscriptions_fails_the_export_and_keeps_the_connection, "") {
    test_server server = server_create("max_subscriptions: 2");
    cay_nats *nats = connect_to(&server);
    OK(cay_nats_export(nats, "first", cay_self(), NULL));
    CHECK_ERROR(cay_nats_export(nats, "second", cay_self(), NULL), CAY_FULL,
                "maximum subscriptions");
    lookup_port(nats, "first");
    OK(cay_nats_unexport(nats, "first"));
    OK(cay_nats_export(nats, "second", cay_self(), NULL));
    CHECK(!cay_nats_stats_of(nats).reconnects);
    OK(cay_nats_close(nats, TIMEOUT));
    server_destroy(&server);
}

SCENARIO(a_missing_publish_permission_is_named, "") {
    test_server server = server_create(USER_WITH("publish: \"cay.1.node.>\""));
    cay_nats *nats = connect_with(&server, login);
    cay_port port;
    WAIT_UNTIL(cay_nats_lookup(nats, "name", CAY_MS(20), &port) == CAY_NOT_FOUND &&
               strcasestr(cay_error_detail(), "permissions violation"));
    OK(cay_nats_close(nats, TIMEOUT));
    server_destroy(&server);
}

/* Self-signed, so each is its own authority. */
static void make_certificate(const char *certificate, const char *key) {
    capture_output((const char *[]){"openssl", "req", "-x509", "-newkey", "ed25519", "-nodes",
                                    "-days", "2", "-subj", "/CN=broker.test", "-addext",
                                    "subjectAltName=DNS:broker.test", "-out", certificate,
                                    "-keyout", key, NULL});
}

static const cay_nats_options mutual_tls = {.ca_file = "server.pem",
                                            .certificate_file = "client.pem",
                                            .key_file = "client.key",
                                            .tls_host_name = "broker.test"};

static test_server create_tls_server(void) {
    make_certificate("server.pem", "server.key");
    make_certificate("client.pem", "client.key");
    return server_create("tls { cert_file: server.pem, key_file: server.key, ca_file: client.pem, "
                         "verify: true, timeout: 30 }");
}

SCENARIO(tls_verifies_both_sides, "") {
    test_server server = create_tls_server();
    check_traffic(&server, mutual_tls);
    convert_to_crlf_with_bom(mutual_tls.ca_file);
    convert_to_crlf_with_bom(mutual_tls.certificate_file);
    convert_to_crlf_with_bom(mutual_tls.key_file);
    check_traffic(&server, mutual_tls);
    cay_nats_options wrong[] = {mutual_tls, mutual_tls, mutual_tls, mutual_tls, mutual_tls};
    wrong[0].ca_file = "client.pem";
    wrong[1].ca_file = NULL;
    wrong[2].tls_host_name = "other.test";
    wrong[3].tls_host_name = NULL;
    wrong[4].certificate_file = wrong[4].key_file = NULL;
    for (int i = 0; i < 5; i++) check_rejected(server.url, wrong[i]);
    server_destroy(&server);

    server = server_create(" ");
    check_rejected(server.url, mutual_tls);
    snprintf(server.url, sizeof server.url, "tls://127.0.0.1:%d", server.port.number);
    check_rejected(server.url, (cay_nats_options){0});
    server_destroy(&server);
}

SCENARIO(tls_recovers_from_a_suspended_server, "") {
    test_server server = create_tls_server();
    cay_nats_options options = mutual_tls;
    options.timeout = SHORT_TIMEOUT;
    cay_nats *exporter = connect_with(&server, options), *user = connect_with(&server, options);
    cay_port local_port = open_port(NULL, NULL, 0);
    OK(cay_nats_export(exporter, "own", local_port, NULL));
    cay_port remote_port = lookup_port(user, "own");
    process_suspend(&server.process);
    CHECK_STATUS(cay_call_wait(remote_port, cay_bytes_new(10000000), TIMEOUT, NULL),
                 CAY_DISCONNECTED);
    WAIT_UNTIL(!cay_nats_stats_of(user).connected && !cay_nats_stats_of(exporter).connected);
    kill(server.process.id, SIGCONT);
    send_int(lookup_port(user, "own"), 4);
    CHECK(receive_int(local_port) == 4);
    OK(cay_nats_close(user, TIMEOUT));
    OK(cay_nats_close(exporter, TIMEOUT));
    server_destroy(&server);
}

static const cay_nats_options server_tls = {.ca_file = "server.pem",
                                            .tls_host_name = "broker.test"};

SCENARIO(ca_file_replaces_the_systems_authorities, "") {
    make_certificate("server.pem", "server.key");
    make_certificate("client.pem", "client.key");
    test_server server = server_create("tls { cert_file: server.pem, key_file: server.key }");
    setenv("SSL_CERT_FILE", "server.pem", 1);
    cay_nats_options options = {.tls_host_name = "broker.test"};
    OK(cay_nats_close(connect_with(&server, options), TIMEOUT));
    options.ca_file = "client.pem";
    check_rejected(server.url, options);
    unsetenv("SSL_CERT_FILE");
    server_destroy(&server);
}

SCENARIO(tls_is_used_where_the_server_only_allows_it, "") {
    make_certificate("server.pem", "server.key");
    test_server server = server_create(
        "tls { cert_file: server.pem, key_file: server.key, timeout: 30 }, allow_non_tls: true");
    check_traffic(&server, server_tls);
    check_rejected(server.url, (cay_nats_options){.ca_file = "server.pem"});
    OK(cay_nats_close(connect_to(&server), TIMEOUT));
    server_destroy(&server);
}

typedef struct tls_script {
    bool is_handshake_first;
    unsigned info_delay_us;
    int max_version;
    cay_span plaintext; /* sent outside TLS in place of the PONG, unless it is empty */
    bool resets;
    atomic_bool has_server_name;
} tls_script;

static void serve_tls(int client, void *context) {
    tls_script *script = context;
    usleep(script->info_delay_us);
    if (!script->is_handshake_first) send_text(client, TLS_INFO);
    SSL_CTX *settings = SSL_CTX_new(TLS_server_method());
    SSL *tls = SSL_new(settings);
    CHECK(SSL_set_max_proto_version(tls, script->max_version) && SSL_set_fd(tls, client) &&
          SSL_use_certificate_chain_file(tls, "server.pem") &&
          SSL_use_PrivateKey_file(tls, "server.key", SSL_FILETYPE_PEM));
    char input[1024] = "";
    if (SSL_accept(tls) > 0) {
        const char *name = SSL_get_servername(tls, TLSEXT_NAMETYPE_host_name);
        script->has_server_name = name && !strcmp(name, "broker.test");
        if (script->is_handshake_first) SSL_write(tls, TLS_INFO, strlen(TLS_INFO));
        while (!strstr(input, "PING") && SSL_read(tls, input, sizeof input - 1) > 0) continue;
        if (script->plaintext.length)
            send(client, script->plaintext.bytes, script->plaintext.length, 0);
        else
            SSL_write(tls, "PONG\r\n", strlen("PONG\r\n"));
        if (script->resets)
            setsockopt(client, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                       sizeof(struct linger));
        else
            wait_for_end_of_input(client);
    }
    SSL_free(tls);
    SSL_CTX_free(settings);
}

static cay_status connect_to_script(tls_script *script, cay_nats_options options) {
    mock_server server;
    mock_server_start(&server, tcp_port_reserve(), serve_tls, script);
    cay_nats *nats;
    cay_status status = cay_nats_connect(server.url, &options, &nats);
    cay_nats_close(nats, 0);
    mock_server_destroy(&server);
    return status;
}

SCENARIO(sni_is_sent_and_either_side_may_start, "") {
    make_certificate("server.pem", "server.key");
    /* The last server is slow enough to be probed for `handshake_first`. */
    tls_script scripts[] = {
        {}, {.is_handshake_first = true}, {.is_handshake_first = true}, {.info_delay_us = 700000}};
    for (int i = 0; i < 4; i++) {
        cay_nats_options options = server_tls;
        options.tls_handshake_first = i == 1;
        OK(connect_to_script(&scripts[i], options));
        CHECK(scripts[i].has_server_name);
    }
}

SCENARIO(a_corrupt_tls_stream_fails_the_attempt, "") {
    static const char record[37] = "\x17\3\3\0\x20", text[] = "PONG\r\n";
    make_certificate("server.pem", "server.key");
    for (int i = 0; i < 8; i++) {
        tls_script script = {.max_version = i & 1 ? TLS1_2_VERSION : TLS1_3_VERSION,
                             .plaintext = i & 2 ? (cay_span){record, sizeof record}
                                                : (cay_span){text, strlen(text)},
                             .resets = i & 4};
        CHECK_STATUS(connect_to_script(&script, server_tls), CAY_DISCONNECTED);
    }
}

static int enter_directory(void **state) { return !mkdtemp(directory) || chdir(directory); }

static int remove_directory(void **state) {
    capture_output((const char *[]){"rm", "-r", directory, NULL});
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_password_or_a_token),
        cmocka_unit_test(a_rejected_reconnection_is_explained),
        cmocka_unit_test(a_credentials_file),
        cmocka_unit_test(json_metacharacters_in_a_login_are_escaped),
        cmocka_unit_test(a_denied_subscription_fails_the_export_or_the_connect),
        cmocka_unit_test(an_export_returns_when_its_permission_does),
        cmocka_unit_test(max_subscriptions_fails_the_export_and_keeps_the_connection),
        cmocka_unit_test(a_missing_publish_permission_is_named),
        cmocka_unit_test(tls_verifies_both_sides),
        cmocka_unit_test(tls_recovers_from_a_suspended_server),
        cmocka_unit_test(ca_file_replaces_the_systems_authorities),
        cmocka_unit_test(tls_is_used_where_the_server_only_allows_it),
        cmocka_unit_test(sni_is_sent_and_either_side_may_start),
        cmocka_unit_test(a_corrupt_tls_stream_fails_the_attempt),
    };
    signal(SIGPIPE, SIG_IGN); /* for the mock servers' OpenSSL */
    return cmocka_run_group_tests(tests, enter_directory, remove_directory);
}
