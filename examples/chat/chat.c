/* A TCP chat server with a lightweight isolate for each connection and each room. A client's first
 * line names its room, and each later line is broadcast to that room's members. */
#include <cay/cay.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

constexpr size_t MAX_LINE_BYTES = 4096;
constexpr size_t MAX_QUEUED_BYTES = 1 << 20;
constexpr uint64_t ROOM_IDLE_TIMEOUT = CAY_SECONDS(1);
constexpr uint64_t MESSAGE_TIMEOUT = CAY_SECONDS(10);
constexpr uint64_t FLUSH_TIMEOUT = CAY_SECONDS(1);
constexpr uint64_t STOP_GRACE = CAY_SECONDS(10);

static const cay_isolate_options ISOLATE_OPTIONS = {.lightweight = true, .inbox_bound = 64 << 10};

CAY_RECORD(address, CAY_FIELD(cay_port, port));
CAY_RECORD(connection, CAY_RAW(cay_stream, stream), CAY_FIELD(cay_port, room));

static void require_ok(cay_status status) {
    if (status != CAY_OK) cay_fail("%s", cay_error_detail());
}

static address *make_self_address(void) {
    address *inbox = cay_new(address);
    inbox->port = cay_self();
    return inbox;
}

/* A room. Its state is a map whose keys are its members' addresses. */

static void on_member_exit(cay_status, void *, void *member) {
    cay_map_remove(cay_state(), member);
    if (!cay_length(cay_state())) require_ok(cay_set_idle_timeout(ROOM_IDLE_TIMEOUT));
}

static void on_room_message(void *message, void *) {
    cay_request *join = cay_as(cay_request, message);
    if (join) {
        address *member = join->body;
        cay_map_set(cay_state(), member, nullptr);
        require_ok(cay_watch(member->port, on_member_exit, member, nullptr));
        require_ok(cay_set_idle_timeout(CAY_FOREVER)); /* members may be silent */
        cay_reply(join, make_self_address());
        return;
    }
    void *member;
    for (uint64_t position = 0; cay_map_next(cay_state(), &position, &member, nullptr);) {
        cay_port port = ((address *)member)->port;
        /* A connection never waits for its client, so a full inbox means only that it needs CPU. */
        cay_status status = cay_send_wait(port, message, MESSAGE_TIMEOUT);
        if (status != CAY_OK && status != CAY_CLOSED) cay_kill(port);
    }
}

static void log_room_exit(void *) { printf("%s closed\n", cay_isolate_name()); }

static void start_room(void *) {
    printf("%s opened\n", cay_isolate_name());
    cay_set_state(cay_map_new());
    require_ok(cay_at_exit(log_room_exit, nullptr));
    require_ok(cay_listen(cay_self(), on_room_message, nullptr));
    require_ok(cay_set_idle_timeout(ROOM_IDLE_TIMEOUT));
}

/* A connection. It ends when its stream has closed. */

static void write_line(void *line, void *context) {
    connection *self = context;
    if (cay_stream_write(self->stream, cay_chars(line), cay_length(line)) == CAY_FULL)
        cay_stream_close(self->stream); /* the client is MAX_QUEUED_BYTES behind */
}

static void finish_connection(void *context) {
    cay_stream_finish(((connection *)context)->stream, FLUSH_TIMEOUT);
}

static void resume_input(cay_status, void *, void *context) {
    cay_stream_resume(((connection *)context)->stream);
}

static void on_joined(cay_status status, void *room, void *context) {
    require_ok(status);
    connection *self = context;
    self->room = ((address *)room)->port;
    write_line(cay_string_new("joined\n"), self);
    require_ok(cay_listen(cay_self(), write_line, self));
    cay_stream_resume(self->stream);
}

static size_t on_input(cay_stream stream, const char *bytes, size_t length, void *context) {
    connection *self = context;
    size_t used = 0;
    for (const char *newline; (newline = memchr(bytes + used, '\n', length - used));) {
        const char *line = bytes + used;
        size_t line_length = (size_t)(newline + 1 - line);
        if (!self->room.id) {
            /* The prefix keeps a client from addressing any other name in the process. */
            cay_string *name = cay_string_format("room %.*s", (int)strcspn(line, "\r\n"), line);
            require_ok(cay_call_named(cay_chars(name), start_room, &ISOLATE_OPTIONS,
                                      make_self_address(), MESSAGE_TIMEOUT, on_joined, self,
                                      nullptr));
            cay_stream_pause(stream);
            return line_length;
        }
        cay_status status = cay_send(self->room, cay_string_from(line, line_length));
        if (status == CAY_FULL) { /* backpressure: this line is offered again on resume */
            require_ok(cay_when_room(self->room, resume_input, self, nullptr));
            cay_stream_pause(stream);
            break;
        }
        require_ok(status);
        used += line_length;
    }
    return used;
}

static void start_connection(void *socket) {
    connection *self = cay_new(connection);
    cay_stream_options options = {
        .received = on_input, .read_bound = MAX_LINE_BYTES, .write_bound = MAX_QUEUED_BYTES};
    require_ok(cay_stream_open(socket, &options, self, &self->stream));
    require_ok(cay_port_keep_alive(cay_self(), false));
    require_ok(cay_on_stop(finish_connection, self));
}

/* The acceptor is the parent of all connections, so in a shutdown the rooms stop after them. */

static void on_accepted(cay_status status, cay_resource *socket, void *) {
    if (status == CAY_OK) {
        status = cay_spawn(start_connection, socket, &ISOLATE_OPTIONS, nullptr);
        cay_dispose(socket);
    }
    if (status != CAY_OK) fprintf(stderr, "cay-chat: %s\n", cay_error_detail());
}

static void start_acceptor(void *listener) {
    require_ok(cay_accept(listener, on_accepted, nullptr, nullptr));
}

static void stop_server(void *) { cay_stop(cay_self(), STOP_GRACE); }

static void start_server(void *listen_address) {
    cay_resource *listener;
    cay_string *bound_address;
    require_ok(cay_socket_listen(listen_address, &listener));
    require_ok(cay_socket_address(listener, &bound_address));
    require_ok(cay_watch_signal(SIGTERM, stop_server, nullptr, nullptr));
    require_ok(cay_watch_signal(SIGINT, stop_server, nullptr, nullptr));
    require_ok(cay_spawn(start_acceptor, listener, nullptr, nullptr));
    cay_dispose(listener);
    printf("listening on %s\n", cay_chars(bound_address));
}

int main(int argc, char **argv) {
    if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
        fputs("usage: cay-chat [HOST:PORT]    (default 127.0.0.1:7000)\n", stderr);
        return 2;
    }
    setvbuf(stdout, nullptr, _IOLBF, 0);
    return cay_run(start_server, argc == 2 ? argv[1] : "127.0.0.1:7000", nullptr) != CAY_OK;
}
