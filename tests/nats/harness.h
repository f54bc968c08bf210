/* Real servers and peers in processes of their own, all on 127.0.0.1. They are killed when the test
 * exits. */
#ifndef TESTS_NATS_HARNESS_H
#define TESTS_NATS_HARNESS_H

#include "tests/isolate/scenario.h"
#include "tests/nats/peer.h"
#include <netinet/in.h>
#include <stdio.h>
#include <sys/types.h>

/* For the tests of liveness detection. The others use TIMEOUT. */
#define SHORT_TIMEOUT CAY_SECONDS(2)

#define CHECK_STATUS(call, status) CHECK((call) == (status))
#define CHECK_ERROR(call, status, text)                                                            \
    CHECK((call) == (status) && strstr(cay_error_detail(), text))

#define WAIT_UNTIL(condition)                                                                      \
    for (uint64_t deadline = cay_now() + TIMEOUT; !(condition) && CHECK(cay_now() < deadline);)    \
    sleep_briefly()
void sleep_briefly(void);

typedef struct process {
    pid_t id;
    int input;
    FILE *output;
} process;

/* `arguments` ends with NULL. */
process process_start(const char *const *arguments);

/* Ends its input, waits for it, and returns its exit status, or -1 after a signal. */
int process_finish(process *self);
void process_kill(process *self);

/* Returns once all its threads have stopped. SIGCONT resumes it. */
void process_suspend(process *self);

/* Runs a program to its end, checks that it succeeds, and returns what it printed. */
const char *capture_output(const char *const *arguments);

/* Builds and runs a Go program on Debian's Go libraries. The arguments may be NULL. */
const char *capture_go_output(const char *file, const char *first, const char *second);

/* A port stays bound for as long as the test needs it, also while no server listens there, so that
 * nothing else can bind it. */
typedef struct tcp_port {
    int fd, number;
} tcp_port;

tcp_port tcp_port_reserve(void);
struct sockaddr_in make_loopback_address(int port);

typedef struct test_server {
    process process;
    tcp_port port;
    char url[48];
    char configuration[32];
} test_server;

/* `format` gives lines for the server's configuration file. */
CAY_PRINTF(1, 2) test_server server_create(const char *format, ...);
void server_start(test_server *self);

/* Replaces text in the configuration file, with a `sed` command. */
void server_edit_configuration(const test_server *self, const char *substitution);
void server_destroy(test_server *self);

/* Returns once the peer exports `name`. */
process peer_start(const test_server *server, const char *name, bool shared, uint64_t timeout);

/* A connection that allows commands. */
cay_nats *connect_with(const test_server *server, cay_nats_options options);
cay_nats *connect_to(const test_server *server);
cay_port lookup_port(cay_nats *nats, const char *name);

/* One server, a peer that exports "peer" on it, and this process's connection. */
typedef struct fixture {
    test_server server;
    process peer;
    cay_nats *nats;
    cay_port service;
} fixture;

fixture fixture_open(const char *configuration, cay_nats_options options);

/* Checks that the peer, if it is still running, exits with 0. Returns the status of cay_nats_close.
 */
cay_status fixture_close(fixture *self);

/* Calls that must succeed. */
void *call_peer(cay_port service, opcode code, cay_port port, void *value);
cay_port request_port(cay_port service, opcode code, int64_t number);
int64_t get_count(cay_port counter);

/* Sends the numbers from `first` up to `end`, each with `padding` bytes, blocking while the port is
 * full. */
cay_status send_numbers(cay_port counter, int64_t first, int64_t end, size_t padding);

/* Starts a watch or a NEVER_REPLY call, whose result is checked by check_completion. */
void start_watch(cay_port port, cay_status expected, char event);
void start_pending_call(cay_port service, cay_status expected, char event);

#endif
