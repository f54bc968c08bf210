/* The workloads on many lightweight isolates: spawn, swarm, ring, skynet, big and sessions. */
#include "bench.h"

enum { RING_SIZE = 1000, SKYNET_FANOUT = 10, BIG_SIZE = 120, MESSAGES_PER_SESSION = 8 };

CAY_RECORD(token, CAY_REF(cay_string, text), CAY_FIELD(int, seq));
CAY_RECORD(port_message, CAY_FIELD(cay_port, port));

/* The driver's state: it adds up `pending` integer replies. */
CAY_RECORD(driver, CAY_REF(cay_bytes, ports), CAY_FIELD(int, n), CAY_FIELD(int, pending),
           CAY_FIELD(int64_t, sum), CAY_FIELD(double, start_rss_kib));

static const cay_isolate_options lightweight = {.lightweight = true};
static const cay_isolate_options dependent = {.lightweight = true, .bond = CAY_DEPENDENT};

static void send_token(cay_port port, int seq, cay_string *text) {
    token *message = cay_new(token);
    message->seq = seq;
    cay_set(message, text, text);
    MUST(cay_send(port, message));
}

static port_message *port_message_new(cay_port port) {
    port_message *message = cay_new(port_message);
    message->port = port;
    return message;
}

static void reply_to_parent(void *message) { MUST(cay_send(cay_parent(), message)); }

/* With no handler left, the isolate exits when the current callback returns. */
static void stop_listening(void) { MUST(cay_listen(cay_self(), NULL, NULL)); }

static driver *driver_new(void *n, int port_count) {
    driver *self = cay_new(driver);
    self->n = self->pending = (int)cay_to_int(n);
    cay_set(self, ports, cay_bytes_new(port_count * sizeof(cay_port)));
    return self;
}

static cay_port *get_ports(cay_bytes *ports) { return (cay_port *)(void *)cay_data(ports); }

/* Returns whether `reply` was the last. */
static bool add_reply(driver *self, void *reply) {
    self->sum += cay_to_int(reply);
    if (--self->pending) return false;
    stop_listening();
    return true;
}

static void on_reply(void *reply, void *context) {
    driver *self = context;
    if (add_reply(self, reply)) workload_finish_with(self->sum, self);
}

static void report_rss(const driver *self) {
    workload_figure("kib_per_isolate", (get_rss_kib() - self->start_rss_kib) / self->n);
}

/* spawn */

static void spawn_next(const driver *self) {
    MUST(cay_spawn(reply_to_parent, cay_from_int(self->n - self->pending), &lightweight, NULL));
}

static void on_spawn_reply(void *reply, void *context) {
    driver *self = context;
    if (add_reply(self, reply))
        workload_finish(self->sum);
    else
        spawn_next(self);
}

static void drive_spawn(void *n) {
    driver *self = driver_new(n, 0);
    MUST(cay_listen(cay_self(), on_spawn_reply, self));
    workload_start();
    spawn_next(self);
}

void run_spawn(int n) { start_driver(drive_spawn, n); }

/* swarm */

static void echo_once(void *message, void *context) {
    reply_to_parent(message);
    stop_listening();
}

static void start_swarm_member(void *unused) {
    MUST(cay_listen(cay_self(), echo_once, NULL));
    reply_to_parent(port_message_new(cay_self()));
}

static void on_swarm_port(void *message, void *context) {
    driver *self = context;
    cay_port *members = get_ports(self->ports);
    members[self->n - self->pending] = ((port_message *)message)->port;
    if (--self->pending) return;
    report_rss(self);
    self->pending = self->n;
    MUST(cay_listen(cay_self(), on_reply, self));
    for (int i = 0; i < self->n; i++) MUST(cay_send(members[i], cay_from_int(i)));
}

static void drive_swarm(void *n) {
    double rss_kib = get_rss_kib();
    workload_start();
    driver *self = driver_new(n, (int)cay_to_int(n));
    self->start_rss_kib = rss_kib;
    MUST(cay_listen(cay_self(), on_swarm_port, self));
    for (int i = 0; i < self->n; i++) MUST(cay_spawn(start_swarm_member, NULL, &lightweight, NULL));
}

void run_swarm(int n) { start_driver(drive_swarm, n); }

/* ring */

CAY_RECORD(ring_member, CAY_FIELD(cay_port, next), CAY_FIELD(int, index));

static void on_token(void *message, void *context) {
    const token *received = message;
    const ring_member *self = context;
    if (received->seq)
        send_token(self->next, received->seq - 1, received->text);
    else
        reply_to_parent(cay_from_int(self->index + (int64_t)cay_length(received->text)));
}

static void on_ring_state(void *state, void *context) {
    MUST(cay_listen(cay_self(), on_token, state));
    reply_to_parent(cay_from_int(0));
}

static void start_ring_member(void *unused) { MUST(cay_listen(cay_self(), on_ring_state, NULL)); }

static void on_ring_member_ready(void *reply, void *context) {
    driver *self = context;
    if (--self->pending) return;
    self->pending = 1;
    MUST(cay_listen(cay_self(), on_reply, self));
    workload_start();
    send_token(get_ports(self->ports)[0], self->n, make_text(7));
}

static void drive_ring(void *n) {
    driver *self = driver_new(n, RING_SIZE);
    cay_port *members = get_ports(self->ports);
    for (int i = 0; i < RING_SIZE; i++)
        MUST(cay_spawn(start_ring_member, NULL, &dependent, &members[i]));
    for (int i = 0; i < RING_SIZE; i++) {
        ring_member *state = cay_new(ring_member);
        state->index = i;
        state->next = members[(i + 1) % RING_SIZE];
        MUST(cay_send(members[i], state));
    }
    self->pending = RING_SIZE;
    MUST(cay_listen(cay_self(), on_ring_member_ready, self));
}

void run_ring(int n) { start_driver(drive_ring, n); }

/* skynet */

CAY_RECORD(range, CAY_FIELD(int, first), CAY_FIELD(int, size));
CAY_RECORD(partial_sum, CAY_FIELD(int64_t, sum), CAY_FIELD(int, pending));

static void start_skynet_member(void *message);

static void spawn_range(int first, int size) {
    range *message = cay_new(range);
    message->first = first;
    message->size = size;
    MUST(cay_spawn(start_skynet_member, message, &lightweight, NULL));
}

static void on_child_sum(void *reply, void *context) {
    partial_sum *self = context;
    self->sum += cay_to_int(reply);
    if (--self->pending) return;
    reply_to_parent(cay_from_int(self->sum));
    stop_listening();
}

static void start_skynet_member(void *message) {
    int first = ((range *)message)->first, size = ((range *)message)->size;
    if (size == 1) {
        reply_to_parent(cay_from_int(first));
        return;
    }
    partial_sum *self = cay_new(partial_sum);
    int child_count = self->pending = size < SKYNET_FANOUT ? size : SKYNET_FANOUT;
    MUST(cay_listen(cay_self(), on_child_sum, self));
    for (int j = 0; j < child_count; j++) {
        int start = size * j / child_count, end = size * (j + 1) / child_count;
        spawn_range(first + start, end - start);
    }
}

static void drive_skynet(void *n) {
    driver *self = driver_new(n, 0);
    self->pending = 1;
    MUST(cay_listen(cay_self(), on_reply, self));
    workload_start();
    spawn_range(0, self->n);
}

void run_skynet(int n) { start_driver(drive_skynet, n); }

/* big. A ping is a record and a pong is an integer. A ping may arrive before the list of peers. */

CAY_RECORD(big_ping, CAY_FIELD(cay_port, sender), CAY_FIELD(int, seq));
CAY_RECORD(big_member, CAY_REF(cay_bytes, peers), CAY_FIELD(int64_t, sum), CAY_FIELD(int, index),
           CAY_FIELD(int, seq), CAY_FIELD(uint32_t, rng));

static void ping_random_peer(big_member *self) {
    big_ping *message = cay_new(big_ping);
    message->sender = cay_self();
    message->seq = self->seq;
    MUST(cay_send(get_ports(self->peers)[xorshift(&self->rng) % BIG_SIZE], message));
}

static void on_big_message(void *message, void *context) {
    big_member *self = context;
    const big_ping *ping = cay_as(big_ping, message);
    if (ping) {
        MUST(cay_send(ping->sender, cay_from_int(ping->seq + self->index)));
    } else if (cay_is_int(message)) {
        self->sum += cay_to_int(message);
        if (--self->seq)
            ping_random_peer(self);
        else
            reply_to_parent(cay_from_int(self->sum));
    } else {
        cay_set(self, peers, message);
        ping_random_peer(self);
    }
}

static void start_big_member(void *state) { MUST(cay_listen(cay_self(), on_big_message, state)); }

static void drive_big(void *n) {
    workload_start();
    driver *self = driver_new(n, BIG_SIZE);
    cay_port *members = get_ports(self->ports);
    for (int i = 0; i < BIG_SIZE; i++) {
        big_member *state = cay_new(big_member);
        state->index = i;
        state->seq = self->n;
        state->rng = WORKLOAD_SEED + (uint32_t)i;
        MUST(cay_spawn(start_big_member, state, &dependent, &members[i]));
    }
    for (int i = 0; i < BIG_SIZE; i++) MUST(cay_send(members[i], self->ports));
    self->pending = BIG_SIZE;
    MUST(cay_listen(cay_self(), on_reply, self));
}

void run_big(int n) { start_driver(drive_big, n); }

/* sessions. A null message asks for the session's sum. */

CAY_RECORD(session, CAY_REF(cay_string, name), CAY_REF(token, first), CAY_REF(token, second),
           CAY_REF(token, third), CAY_REF(token, fourth));

static int64_t get_seq(const token *message) { return message ? message->seq : 0; }

static void on_session_message(void *message, void *context) {
    session *self = context;
    if (message) {
        cay_set(self, fourth, self->third);
        cay_set(self, third, self->second);
        cay_set(self, second, self->first);
        cay_set(self, first, message);
        return;
    }
    reply_to_parent(cay_from_int((int64_t)cay_length(self->name) + get_seq(self->first) +
                                 get_seq(self->second) + get_seq(self->third) +
                                 get_seq(self->fourth)));
}

static void start_session(void *index) {
    cay_string *name = make_text((int)cay_to_int(index));
    session *self = cay_new(session);
    cay_set(self, name, name);
    MUST(cay_listen(cay_self(), on_session_message, self));
}

static void on_session_sum(void *reply, void *context) {
    driver *self = context;
    if (!add_reply(self, reply)) return;
    report_rss(self);
    workload_finish(self->sum);
}

static void drive_sessions(void *n) {
    double rss_kib = get_rss_kib();
    workload_start();
    driver *self = driver_new(n, (int)cay_to_int(n));
    self->start_rss_kib = rss_kib;
    cay_port *members = get_ports(self->ports);
    for (int i = 0; i < self->n; i++)
        MUST(cay_spawn(start_session, cay_from_int(i), &dependent, &members[i]));
    cay_string *text = make_text(7);
    uint32_t rng = WORKLOAD_SEED;
    for (int i = 0; i < MESSAGES_PER_SESSION * self->n; i++)
        send_token(members[xorshift(&rng) % (uint32_t)self->n], i, text);
    for (int i = 0; i < self->n; i++) MUST(cay_send(members[i], NULL));
    MUST(cay_listen(cay_self(), on_session_sum, self));
}

void run_sessions(int n) { start_driver(drive_sessions, n); }
