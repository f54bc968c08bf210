/* Starts servers and peers, and wraps the calls that tests make to them. */
#include "tests/nats/harness.h"

#include "tests/nats/shared_server.h"
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* For setup steps, whose failure would invalidate every later check. */
static void require(bool condition, const char *action) {
    if (condition) return;
    fprintf(stderr, "cannot %s (latest error: %s)\n", action, cay_error_detail());
    _exit(1); /* a leak check in the middle of a scenario would only mislead */
}

void sleep_briefly(void) { usleep(2000); }

process process_start(const char *const *arguments) {
    int input[2], output[2];
    require(!pipe2(input, O_CLOEXEC) && !pipe2(output, O_CLOEXEC), "make pipes");
    pid_t id = fork();
    require(id >= 0, "fork");
    if (!id) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(input[0], STDIN_FILENO);
        dup2(output[1], STDOUT_FILENO);
        execvp(arguments[0], (char *const *)arguments);
        perror(arguments[0]);
        _exit(127);
    }
    close(input[0]);
    close(output[1]);
    return (process){id, input[1], fdopen(output[0], "r")};
}

int process_finish(process *self) {
    close(self->input);
    int status;
    require(waitpid(self->id, &status, 0) == self->id, "wait for a process");
    fclose(self->output);
    self->id = 0;
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

void process_kill(process *self) {
    if (!self->id) return;
    kill(self->id, SIGKILL);
    process_finish(self);
}

void process_suspend(process *self) {
    int status;
    kill(self->id, SIGSTOP);
    require(waitpid(self->id, &status, WUNTRACED) == self->id && WIFSTOPPED(status),
            "freeze a process");
}

const char *capture_output(const char *const *arguments) {
    static char text[4096];
    process program = process_start(arguments);
    text[fread(text, 1, sizeof text - 1, program.output)] = '\0';
    CHECK(process_finish(&program) == 0);
    return text;
}

const char *capture_go_output(const char *file, const char *first, const char *second) {
    static const char libraries[] = "GOPATH=" GO_PATH;
    return capture_output((const char *[]){"env", "GO111MODULE=off", libraries, "CGO_ENABLED=0",
                                           "go", "run", file, first, second, NULL});
}

struct sockaddr_in make_loopback_address(int port) {
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)port),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

tcp_port tcp_port_reserve(void) {
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = make_loopback_address(0);
    require(fd >= 0 && !setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) &&
                !bind(fd, (struct sockaddr *)&address, sizeof address) &&
                !getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}),
            "find a free port");
    return (tcp_port){fd, ntohs(address.sin_port)};
}

static bool is_listening(int port) {
    int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (probe < 0) return false;
    struct sockaddr_in address = make_loopback_address(port);
    bool connected = !connect(probe, (struct sockaddr *)&address, sizeof address);
    close(probe);
    return connected;
}

void server_start(test_server *self) {
    self->process = process_start((const char *[]){"nats-server", "-c", self->configuration, NULL});
    for (; !is_listening(self->port.number); sleep_briefly())
        require(!waitpid(self->process.id, NULL, WNOHANG), "start nats-server");
}

test_server server_create(const char *format, ...) {
    test_server self = {.port = tcp_port_reserve(), .configuration = "/tmp/cay-nats-XXXXXX"};
    snprintf(self.url, sizeof self.url, "nats://127.0.0.1:%d", self.port.number);
    int file = mkstemp(self.configuration);
    require(file >= 0, "write the server's configuration");
    dprintf(file, "listen: 127.0.0.1:%d\nlog_file: \"/dev/null\"\n", self.port.number);
    va_list arguments;
    va_start(arguments, format);
    vdprintf(file, format, arguments);
    va_end(arguments);
    close(file);
    server_start(&self);
    return self;
}

const char *shared_server_start(void) {
    static test_server server;
    server = server_create(" ");
    unlink(server.configuration);
    return server.url;
}

void server_edit_configuration(const test_server *self, const char *substitution) {
    capture_output((const char *[]){"sed", "-i", substitution, self->configuration, NULL});
}

void server_destroy(test_server *self) {
    process_kill(&self->process);
    close(self->port.fd);
    unlink(self->configuration);
}

process peer_start(const test_server *server, const char *name, bool shared, uint64_t timeout) {
    char milliseconds[24];
    snprintf(milliseconds, sizeof milliseconds, "%d", (int)(timeout / CAY_MS(1)));
    process peer = process_start((const char *[]){PEER_PROGRAM, server->url, name,
                                                  shared ? "shared" : "alone", milliseconds, NULL});
    require(fgetc(peer.output) == 'r', "start a peer");
    return peer;
}

cay_nats *connect_with(const test_server *server, cay_nats_options options) {
    cay_nats *nats;
    if (!options.timeout) options.timeout = TIMEOUT;
    require(!cay_nats_connect(server->url, &options, &nats), "connect");
    OK(cay_nats_allow(nats, CAY_TYPE(command)));
    return nats;
}

cay_nats *connect_to(const test_server *server) {
    return connect_with(server, (cay_nats_options){0});
}

cay_port lookup_port(cay_nats *nats, const char *name) {
    cay_port port;
    OK(cay_nats_lookup(nats, name, TIMEOUT, &port));
    return port;
}

fixture fixture_open(const char *configuration, cay_nats_options options) {
    fixture self = {.server = server_create("%s", configuration)};
    self.peer =
        peer_start(&self.server, "peer", false, options.timeout ? options.timeout : TIMEOUT);
    self.nats = connect_with(&self.server, options);
    self.service = lookup_port(self.nats, "peer");
    return self;
}

cay_status fixture_close(fixture *self) {
    cay_status status = cay_nats_close(self->nats, TIMEOUT);
    if (self->peer.id) CHECK(process_finish(&self->peer) == 0);
    server_destroy(&self->server);
    return status;
}

static void *call_port(cay_port port, const void *body) {
    void *reply;
    OK(cay_call_wait(port, body, TIMEOUT, &reply));
    return reply;
}

void *call_peer(cay_port service, opcode code, cay_port port, void *value) {
    return call_port(service, command_new(code, 0, port, value));
}

cay_port request_port(cay_port service, opcode code, int64_t number) {
    const command *reply = call_port(service, command_new(code, number, NO_PORT, NULL));
    return reply ? reply->port : NO_PORT;
}

int64_t get_count(cay_port counter) { return cay_to_int(call_port(counter, NULL)); }

cay_status send_numbers(cay_port counter, int64_t first, int64_t end, size_t padding) {
    cay_bytes *bytes = cay_bytes_new(padding);
    cay_status status = CAY_OK;
    for (int64_t i = first; !status && i < end; i++)
        status = cay_send_wait(counter, command_new(ECHO, i, NO_PORT, bytes), TIMEOUT);
    return status;
}

void start_watch(cay_port port, cay_status expected, char event) {
    OK(cay_watch(port, check_completion, EXPECT(expected, event), NULL));
}

void start_pending_call(cay_port service, cay_status expected, char event) {
    OK(cay_call(service, command_new(NEVER_REPLY, 0, NO_PORT, NULL), CAY_FOREVER, check_completion,
                EXPECT(expected, event), NULL));
}
