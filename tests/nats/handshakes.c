/* Slow, silent and faulty servers and resolvers, and what connecting leaves unchanged. */
#include "tests/nats/mock_server.h"

#include <netdb.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static atomic_bool is_resolver_blocked, has_blocked_resolver;

/* The mock resolver. No name reaches the real one. */
typeof(getaddrinfo) __real_getaddrinfo, __wrap_getaddrinfo;
int __wrap_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                       struct addrinfo **results) {
    if (!strcmp(host, "slow.test"))
        usleep(2500000);
    else if (strcmp(host, "broker.test") != 0)
        return EAI_NONAME;
    for (; is_resolver_blocked; sleep_briefly()) has_blocked_resolver = true;
    return __real_getaddrinfo("127.0.0.1", service, hints, results);
}

static void send_and_stall(int client, void *text) {
    send_text(client, text);
    wait_for_end_of_input(client);
}

static int connect_socket(int port) {
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = make_loopback_address(port);
    if (fd < 0) abort();
    CHECK(!connect(fd, (struct sockaddr *)&address, sizeof address));
    return fd;
}

static void fail_to_connect(void *url) {
    cay_nats *nats;
    CHECK_ERROR(cay_nats_connect(cay_chars((cay_string *)url), nullptr, &nats), CAY_DISCONNECTED,
                "the handshake timed out");
}

static void stall_handshake(void *stage) {
    static const char *const texts[] = {"", "INFO {", PLAIN_INFO, (PLAIN_INFO "PO"), TLS_INFO};
    mock_server server;
    mock_server_start(&server, tcp_port_reserve(), send_and_stall,
                      (void *)texts[cay_to_int(stage)]);
    cay_port client = spawn_isolate(fail_to_connect, cay_string_new(server.url));
    WAIT_UNTIL(server.client_count);
    /* The program's own socket: opened during the attempt, to the same server, and as silent. */
    int own_socket = connect_socket(server.port.number);
    OK(cay_join(client, TIMEOUT, nullptr));
    CHECK(!poll(&(struct pollfd){own_socket, POLLRDHUP, 0}, 1, 0));
    CHECK(send(own_socket, "x", 1, MSG_NOSIGNAL) == 1);
    close(own_socket);
    mock_server_destroy(&server);
}

static void connect_with_slow_resolver(void *) {
    test_server server = server_create(" ");
    snprintf(server.url, sizeof server.url, "slow.test:%d", server.port.number);
    OK(cay_nats_close(connect_to(&server), TIMEOUT));
    server_destroy(&server);
}

static void try_next_servers(void *) {
    mock_server stalled;
    mock_server_start(&stalled, tcp_port_reserve(), send_and_stall, PLAIN_INFO);
    test_server working = server_create(" ");
    char urls[3 * sizeof stalled.url];
    snprintf(urls, sizeof urls, "%s,unknown.test:1,%s", stalled.url, working.url);
    for (int i = 0; !stalled.client_count && CHECK(i < 100); i++) { /* the first one is random */
        cay_nats *nats;
        OK(cay_nats_connect(urls, nullptr, &nats));
        OK(cay_nats_close(nats, TIMEOUT));
    }
    server_destroy(&working);
    mock_server_destroy(&stalled);
}

static void stall_reconnection(void *) {
    test_server server = server_create(" ");
    cay_nats *nats = connect_to(&server);
    process_kill(&server.process);
    mock_server successor;
    mock_server_start(&successor, server.port, send_and_stall, PLAIN_INFO);
    WAIT_UNTIL(successor.client_count);
    mock_server_stop(&successor);
    server_start(&server);
    WAIT_UNTIL(cay_nats_stats_of(nats).reconnects);
    OK(cay_nats_close(nats, TIMEOUT));
    server_destroy(&server);
}

/* Each case waits for a timeout of seconds, so they run in parallel. */
SCENARIO(a_silent_server_times_out_and_a_slow_resolver_does_not, "") {
    cay_entry *const entries[] = {stall_handshake,  stall_handshake,   stall_handshake,
                                  stall_handshake,  stall_handshake,   connect_with_slow_resolver,
                                  try_next_servers, stall_reconnection};
    enum { COUNT = sizeof entries / sizeof *entries };
    cay_port isolates[COUNT];
    for (int i = 0; i < COUNT; i++) isolates[i] = spawn_isolate(entries[i], cay_from_int(i));
    for (int i = 0; i < COUNT; i++) OK(cay_join(isolates[i], TIMEOUT, nullptr));
}

SCENARIO(close_does_not_wait_for_the_resolver, "") {
    test_server server = server_create(" ");
    snprintf(server.url, sizeof server.url, "broker.test:%d", server.port.number);
    cay_nats *nats = connect_to(&server);
    is_resolver_blocked = true;
    server_destroy(&server);
    WAIT_UNTIL(has_blocked_resolver);
    OK(cay_nats_close(nats, TIMEOUT));
    is_resolver_blocked = false;
}

SCENARIO(a_faulty_server_is_reported, "") {
    static const char *const cases[][2] = {
        {"HTTP/1.1 400 Bad Request\r\n", "an unknown operation: \"HTTP/1.1"},
        {"PONG\r\n", "did not start with INFO"},
        {"INFO {]\r\n", "INFO is not JSON"},
        {"INFO {}\r\n", "max_payload is 0"},
        {PLAIN_INFO "-ERR 'maximum connections exceeded'\r\n", ": maximum connections exceeded"},
        {PLAIN_INFO "MSG a 0 99999999999\r\n", "above the size limit"}};
    cay_nats *nats;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        mock_server server;
        mock_server_start(&server, tcp_port_reserve(), send_and_stall, (void *)cases[i][0]);
        CHECK_ERROR(cay_nats_connect(server.url, nullptr, &nats), CAY_DISCONNECTED, cases[i][1]);
        mock_server_destroy(&server);
    }
    CHECK_ERROR(cay_nats_connect("unknown.test:1", nullptr, &nats), CAY_DISCONNECTED,
                "cannot resolve");
    CHECK_STATUS(cay_nats_connect("sesame:1,x@unknown.test:1", nullptr, &nats), CAY_DISCONNECTED);
    CHECK(!strstr(cay_error_detail(), "sesame"));
}

static void ping_then_violate_protocol(int client, void *pong_count) {
    send_text(client, PLAIN_INFO "PING\r\n");
    if (!wait_for_input(client, "PING\r\nPONG\r\n")) return;
    send_text(client, "+OK\r\nPONG\r\nPONG\r\nMSG a 77 0\r\n\r\nPING\r\n");
    *(atomic_int *)pong_count += wait_for_input(client, "PONG\r\n");
    send_and_stall(client, "MSG a 0 1\r\nab\r\n");
}

SCENARIO(pings_are_answered_and_a_protocol_error_reconnects, "") {
    atomic_int pong_count = 0;
    mock_server server;
    mock_server_start(&server, tcp_port_reserve(), ping_then_violate_protocol, &pong_count);
    cay_nats *nats;
    OK(cay_nats_connect(server.url, nullptr, &nats));
    WAIT_UNTIL(pong_count >= 2);
    OK(cay_nats_close(nats, 0));
    mock_server_destroy(&server);
}

static void ignore_signal(int) {}

static void interrupt_then_accept(int client, void *connecting_thread) {
    for (int i = 0; i < 10; i++, sleep_briefly())
        pthread_kill(*(pthread_t *)connecting_thread, SIGUSR1);
    send_text(client, PLAIN_INFO);
    wait_for_input(client, "PING\r\n");
    send_and_stall(client, "PONG\r\n");
}

SCENARIO(signals_and_random_state_are_left_alone, "") {
    unsigned seed = (unsigned)cay_now();
    srand(seed);
    int expected_random = rand();
    srand(seed);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore_signal}, nullptr);
    pthread_t thread = pthread_self();
    mock_server server;
    mock_server_start(&server, tcp_port_reserve(), interrupt_then_accept, &thread);
    cay_nats *nats;
    signal(SIGPIPE, SIG_DFL);
    OK(cay_nats_connect(server.url, nullptr, &nats));
    OK(cay_nats_close(nats, TIMEOUT));
    mock_server_destroy(&server);
    CHECK(signal(SIGPIPE, SIG_DFL) == SIG_DFL && rand() == expected_random);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(signals_and_random_state_are_left_alone),
        cmocka_unit_test(a_silent_server_times_out_and_a_slow_resolver_does_not),
        cmocka_unit_test(close_does_not_wait_for_the_resolver),
        cmocka_unit_test(a_faulty_server_is_reported),
        cmocka_unit_test(pings_are_answered_and_a_protocol_error_reconnects),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
