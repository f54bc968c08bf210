/* The workloads that look for cliffs in lightweight isolates: timers, state and connections. */
#include "bench.h"

#include <arpa/inet.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STATE_ISOLATE_COUNT = 500, STATE_CALL_COUNT = 10000, STATE_HOP_COUNT = 200000 };
enum { ECHO_COUNT = 10000, ECHO_BYTES = 32 };

static const cay_isolate_options dependent = {.lightweight = true, .bond = CAY_DEPENDENT};

static double get_microseconds_since(int64_t start) { return (double)(now_ns() - start) / 1e3; }

/* timers */

CAY_RECORD(timer_state, CAY_REF(cay_string, name), CAY_FIELD(int, index));

static void report_index(void *context) {
    MUST(cay_send_wait(cay_parent(), cay_from_int(((timer_state *)context)->index), CAY_FOREVER));
}

static void on_timer_request(void *, void *context) {
    MUST(cay_after(CAY_MS(((timer_state *)context)->index % 100), report_index, context, nullptr));
}

static void start_timer_member(void *index) {
    timer_state *self = cay_new(timer_state);
    self->index = (int)cay_to_int(index);
    cay_set(self, name, make_text(self->index));
    MUST(cay_after(CAY_MS(3600000), report_index, self, nullptr));
    MUST(cay_listen(cay_self(), on_timer_request, self));
    report_index(self);
}

static void drive_timers(void *size) {
    int count = (int)cay_to_int(size);
    double start_rss_kib = get_rss_kib();
    cay_port *members = check_allocation(malloc(count * sizeof *members));
    for (int i = 0; i < count; i++)
        MUST(cay_spawn(start_timer_member, cay_from_int(i), &dependent, &members[i]));
    for (int i = 0; i < count; i++) receive_message();
    workload_figure("kib_per_isolate", (get_rss_kib() - start_rss_kib) / count);

    int64_t start = now_ns();
    cay_inspection *inspection;
    MUST(cay_inspect(&inspection));
    workload_figure("inspect_ms", get_microseconds_since(start) / 1e3);
    cay_inspection_free(inspection);

    int64_t check = 0;
    for (int i = 0; i < count; i++) MUST(cay_send(members[i], nullptr));
    for (int i = 0; i < count; i++) check += cay_to_int(receive_message());
    free(members);
    workload_finish(check);
}

void run_timers(int n) { start_driver(drive_timers, n); }

/* state. A node takes 32 bytes. */

CAY_RECORD(state_node, CAY_REF(state_node, next), CAY_FIELD(int64_t, value),
           CAY_FIELD(cay_port, successor));

/* Each message replaces the list's second node, so that no run leaves the state as it was. */
static void on_state_message(void *message, void *context) {
    state_node *head = context, *replacement = cay_new(state_node);
    replacement->value = head->next->value + 1;
    cay_set(replacement, next, head->next->next);
    cay_set(head, next, replacement);
    if (!cay_is_int(message))
        MUST(cay_reply(message, cay_from_int(replacement->value)));
    else if (cay_to_int(message))
        MUST(cay_send(head->successor, cay_from_int(cay_to_int(message) - 1)));
    else
        MUST(cay_send(cay_parent(), message));
}

static void build_state(void *message, void *) {
    state_node *head = message;
    for (int64_t size = 32; size < head->value || !head->next; size += 32) {
        state_node *added = cay_new(state_node);
        cay_set(added, next, head->next);
        cay_set(head, next, added);
    }
    MUST(cay_listen(cay_self(), on_state_message, head));
    MUST(cay_send(cay_parent(), nullptr));
}

static void start_state_member(void *) { MUST(cay_listen(cay_self(), build_state, nullptr)); }

void run_state(int n) {
    double start_rss_kib = get_rss_kib();
    cay_port members[STATE_ISOLATE_COUNT];
    for (int i = 0; i < STATE_ISOLATE_COUNT; i++)
        MUST(cay_spawn(start_state_member, nullptr, &dependent, &members[i]));
    for (int i = 0; i < STATE_ISOLATE_COUNT; i++) {
        state_node *head = cay_new(state_node);
        head->value = n;
        head->successor = members[(i + 1) % STATE_ISOLATE_COUNT];
        MUST(cay_send(members[i], head));
        receive_message();
    }
    workload_figure("kib_per_isolate", (get_rss_kib() - start_rss_kib) / STATE_ISOLATE_COUNT);

    workload_start();
    int64_t check = 0, start = now_ns();
    for (int i = 0; i < STATE_CALL_COUNT; i++) {
        void *reply;
        MUST(cay_call_wait(members[i % STATE_ISOLATE_COUNT], nullptr, CAY_FOREVER, &reply));
        check += cay_to_int(reply);
    }
    workload_figure("call_us", get_microseconds_since(start) / STATE_CALL_COUNT);
    start = now_ns();
    MUST(cay_send(members[0], cay_from_int(STATE_HOP_COUNT)));
    receive_message();
    workload_figure("hop_us", get_microseconds_since(start) / STATE_HOP_COUNT);
    workload_figure("busy_kib_per_isolate", (get_rss_kib() - start_rss_kib) / STATE_ISOLATE_COUNT);
    workload_finish(check);
}

/* connections. The client is another process, so that its sockets are not counted. */

static void echo_over(int connection) {
    char request[ECHO_BYTES] = "echo", response[ECHO_BYTES];
    if (write(connection, request, ECHO_BYTES) != ECHO_BYTES ||
        recv(connection, response, ECHO_BYTES, MSG_WAITALL) != ECHO_BYTES ||
        memcmp(request, response, ECHO_BYTES) != 0)
        die("an echo failed: %m");
}

/* Writes a byte to `progress` once it has connected, and another after the last echo. */
[[noreturn]] static void run_client(const struct sockaddr_in *address, int count, int progress) {
    int *connections = check_allocation(malloc(count * sizeof *connections));
    for (int i = 0; i < count; i++) {
        connections[i] = socket(AF_INET, SOCK_STREAM, 0);
        if (connections[i] < 0 ||
            connect(connections[i], (const struct sockaddr *)address, sizeof *address))
            die("cannot make connection %d: %m", i);
        echo_over(connections[i]);
    }
    if (write(progress, "c", 1) != 1) die("cannot report progress: %m");
    uint32_t rng = WORKLOAD_SEED;
    for (int i = 0; i < ECHO_COUNT; i++) echo_over(connections[xorshift(&rng) % (uint32_t)count]);
    _exit(write(progress, "e", 1) != 1);
}

static size_t echo_input(cay_stream stream, const char *bytes, size_t length, void *) {
    MUST(cay_stream_write(stream, bytes, length));
    return length;
}

static void serve_connection(void *connection) {
    MUST(cay_stream_open(connection, &(cay_stream_options){.received = echo_input}, nullptr,
                         nullptr));
}

static void on_accepted(cay_status status, cay_resource *connection, void *) {
    check_status(status, "cay_accept");
    MUST(cay_spawn(serve_connection, connection, &dependent, nullptr));
    cay_dispose(connection);
}

static void accept_connections(void *listener) {
    MUST(cay_accept(listener, on_accepted, nullptr, nullptr));
}

static void wait_for_progress(int progress) {
    if (read(progress, &(char){}, 1) != 1) die("the client has failed");
}

void run_connections(int n) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}))
        die("cannot raise the descriptor limit: %m");
    cay_resource *listener;
    MUST(cay_socket_listen("127.0.0.1:0", &listener));
    struct sockaddr_in address;
    int progress[2];
    if (getsockname(cay_descriptor_number(listener), (struct sockaddr *)&address,
                    &(socklen_t){sizeof address}) ||
        pipe(progress))
        die("cannot prepare the client: %m");
    pid_t client = fork();
    if (client < 0) die("cannot start the client: %m");
    if (!client) run_client(&address, n, progress[1]);
    close(progress[1]);

    double start_rss_kib = get_rss_kib();
    MUST(cay_spawn(accept_connections, listener, &dependent, nullptr));
    wait_for_progress(progress[0]);
    int64_t start = now_ns();
    workload_figure("kib_per_isolate", (get_rss_kib() - start_rss_kib) / n);
    wait_for_progress(progress[0]);
    workload_figure("echo_us", get_microseconds_since(start) / ECHO_COUNT);
    workload_finish(ECHO_COUNT);
    close(progress[0]);
    waitpid(client, nullptr, 0);
}
