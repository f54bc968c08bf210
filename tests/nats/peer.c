/* Usage: nats_peer URL NAME shared|alone TIMEOUT_MS. Exports a service, prints "ready", and closes
 * its connection when its standard input ends. */
#include "peer.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

CAY_RECORD(counter_state, CAY_FIELD(int64_t, count));

static cay_nats *nats;
static cay_port main_isolate;

static void require_ok(cay_status status) {
    if (!status) return;
    fprintf(stderr, "nats_peer: %s: %s\n", cay_strerror(status), cay_error_detail());
    exit(1);
}

/* The caller may be gone. */
static void send_reply(const cay_request *request, const void *value) {
    cay_status status = cay_send(request->reply, value);
    if (status != CAY_CLOSED) require_ok(status);
}

static void count_message(void *message, void *context) {
    counter_state *self = context;
    const command *next = cay_as(command, message);
    if (next)
        self->count = next->number == self->count ? self->count + 1 : -1;
    else
        send_reply(message, cay_from_int(self->count));
}

static cay_port open_counter(size_t bound) {
    cay_port port;
    require_ok(cay_port_open(bound ? NULL : count_message, cay_new(counter_state),
                             &(cay_port_options){.bound = bound}, &port));
    return port;
}

static void run_worker(void *unused) {
    void *message;
    if (cay_receive(cay_self(), CAY_FOREVER, &message)) return;
    const command *last = message;
    require_ok(cay_send(last->port, last->value));
    if (last->number) cay_fail("requested failure");
}

static void ignore_exit(cay_status status, void *result, void *context) {}

static cay_port start_worker(void) {
    cay_port worker;
    require_ok(cay_spawn(run_worker, NULL, NULL, &worker));
    require_ok(cay_watch(worker, ignore_exit, NULL, NULL));
    return worker;
}

static void compare_index(void *message, void *index) {
    const command *received = message;
    require_ok(cay_send_wait(received->port, cay_from_bool(received->number == cay_to_int(index)),
                             CAY_FOREVER));
    require_ok(cay_listen(cay_self(), NULL, NULL));
}

static void announce_inbox(void *message) {
    const command *arguments = message;
    require_ok(cay_listen(cay_self(), compare_index, cay_from_int(arguments->number)));
    require_ok(cay_send_wait(arguments->port,
                             command_new(ECHO, arguments->number, cay_self(), NULL), CAY_FOREVER));
}

static void spawn_lightweight(int64_t count, cay_port port) {
    for (int64_t i = 0; i < count; i++)
        require_ok(cay_spawn(announce_inbox, command_new(ECHO, i, port, NULL),
                             &(cay_isolate_options){.lightweight = true}, NULL));
}

static void *execute_command(const command *received) {
    switch (received->opcode) {
    case GET_PID: return cay_from_int(getpid());
    case SEND_VALUE: return cay_from_int(cay_send(received->port, received->value));
    case GET_SECRET: return cay_new(secret);
    case COUNT_CALLS: return cay_from_int((int64_t)cay_nats_stats_of(nats).calls);
    case OPEN_COUNTER: return command_new(ECHO, 0, open_counter((size_t)received->number), NULL);
    case START_COUNTER:
        return cay_from_int(cay_listen(received->port, count_message, cay_new(counter_state)));
    case CLOSE_PORT: return cay_from_int(cay_port_close(received->port));
    case SPAWN_WORKER: return command_new(ECHO, 0, start_worker(), NULL);
    case SPAWN_LIGHTWEIGHT: spawn_lightweight(received->number, received->port); return NULL;
    default: return received->value;
    }
}

static void handle_command(void *message, void *context) {
    cay_request *request = cay_as(cay_request, message);
    const command *received = cay_as(command, request ? request->body : message);
    if (!received || received->opcode == NEVER_REPLY) return;
    if (!request) {
        execute_command(received);
    } else if (received->opcode == FAIL) {
        require_ok(cay_reply_error(request, CAY_NOT_FOUND, "requested failure"));
    } else if (received->opcode == FORWARD) {
        cay_set(request, body, received->value);
        require_ok(cay_send(received->port, request));
    } else {
        send_reply(request, execute_command(received));
    }
}

static void *stop_at_end_of_input(void *unused) {
    while (getchar() != EOF) continue;
    require_ok(cay_stop(main_isolate, CAY_FOREVER));
    return NULL;
}

static pthread_t stopper;

static void start_service(void *arguments) {
    char **argv = arguments;
    main_isolate = cay_self();
    cay_port service;
    require_ok(cay_port_open(handle_command, NULL, NULL, &service));
    require_ok(cay_nats_allow(nats, CAY_TYPE(command)));
    require_ok(cay_nats_export(nats, argv[2], service,
                               &(cay_nats_export_options){.shared = !strcmp(argv[3], "shared")}));
    if (pthread_create(&stopper, NULL, stop_at_end_of_input, NULL) || puts("ready") < 0 ||
        fflush(stdout))
        exit(1);
}

int main(int argc, char **argv) {
    if (argc != 5) return 2;
    cay_nats_options options = {.timeout = CAY_MS(strtoul(argv[4], NULL, 10))};
    require_ok(cay_nats_connect(argv[1], &options, &nats));
    require_ok(cay_run(start_service, argv, NULL));
    pthread_join(stopper, NULL);
    cay_nats_close(nats, CAY_SECONDS(5));
    return 0;
}
