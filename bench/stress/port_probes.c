/* Probes of ports: backpressure, proxies as a transport uses them, and names. */
#include "api_probe.h"

#include <string.h>

typedef struct transfer_state {
    cay_port port;
    int64_t total, sent, received;
} transfer_state;

static void on_message(void *message, void *context) {
    api_probe *self = context;
    transfer_state *state = self->state;
    EXPECT(message == cay_from_int(state->received++));
    if (state->received < state->total) return;
    EXPECT_OK(cay_port_keep_alive(state->port, false));
    record_callback(self);
}

static void on_writable(cay_status status, void *result, void *context) {
    api_probe *self = context;
    transfer_state *state = self->state;
    EXPECT_OK(status);
    record_callback(self);
    while (state->sent < state->total &&
           !(status = cay_send(state->port, cay_from_int(state->sent))))
        state->sent++;
    if (!status) return;
    EXPECT_STATUS(status, CAY_FULL);
    EXPECT_OK(cay_when_room(state->port, on_writable, self, NULL));
    expect_callback(self);
}

static void on_distant_timer(void *context) { report_mismatch("a timer fired an hour early"); }

/* The probe exits only if neither the port nor the timer keeps the isolate alive. */
void probe_backpressure(api_probe *self) {
    transfer_state *state = self->state = allocate_zeroed(sizeof *state);
    state->total = 1 + (int64_t)random_size(self->rng, 200);
    cay_port_options options = {.bound = 1 + random_size(self->rng, 2 * KIB)};
    EXPECT_OK(cay_port_open(on_message, self, &options, &state->port));
    expect_callback(self);
    EXPECT_OK(cay_when_room(state->port, on_writable, self, NULL));
    expect_callback(self);
    cay_task timer;
    EXPECT_OK(cay_after(CAY_SECONDS(3600), on_distant_timer, NULL, &timer));
    EXPECT_OK(cay_task_keep_alive(timer, false));
}

typedef struct transport {
    cay_port proxy, reply;
    bool is_full;
    cay_status call_status;
} transport;

static cay_status send_through_transport(const void *message, void *context) {
    transport *t = context;
    if (t->is_full) return cay_proxy_error(CAY_FULL, "the %s is full", "queue");
    t->reply = cay_as(cay_request, message)->reply;
    return CAY_OK;
}

static void on_call_done(cay_status status, void *result, void *context) {
    api_probe *self = context;
    EXPECT_STATUS(status, ((transport *)self->state)->call_status);
    EXPECT(status ? strstr(cay_error_detail(), "link down") != NULL : result == cay_from_int(7));
    record_callback(self);
}

static void on_proxy_closed(cay_status status, void *result, void *context) {
    EXPECT_STATUS(status, CAY_DISCONNECTED);
    record_callback(context);
}

static void call_proxy(cay_status status, void *result, void *context) {
    static const cay_status statuses[] = {CAY_OK, CAY_UNSENDABLE, CAY_DISCONNECTED};
    api_probe *self = context;
    transport *t = self->state;
    EXPECT_OK(status);
    EXPECT(!t->is_full);
    record_callback(self);
    EXPECT_OK(cay_call(t->proxy, NULL, CAY_FOREVER, on_call_done, self, NULL));
    expect_callback(self);
    EXPECT(cay_proxy_is_reply(t->reply) && !cay_proxy_is_reply(t->proxy));
    t->call_status = statuses[random_below(self->rng, COUNT_OF(statuses))];
    if (t->call_status == CAY_OK) EXPECT_OK(cay_send(t->reply, cay_from_int(7)));
    if (t->call_status == CAY_UNSENDABLE)
        EXPECT_OK(cay_proxy_fail_call(t->reply, CAY_UNSENDABLE, "link down"));
    EXPECT_OK(cay_proxy_close(t->proxy, CAY_DISCONNECTED, "link down"));
}

static void set_writable(void *context) {
    transport *t = context;
    t->is_full = false;
    EXPECT_OK(cay_proxy_room(t->proxy));
}

static void close_proxy(void *context) {
    cay_proxy_close(((transport *)context)->proxy, CAY_CLOSED, NULL);
}

void probe_proxy(api_probe *self) {
    transport *t = self->state = allocate_zeroed(sizeof *t);
    t->is_full = true;
    EXPECT_OK(cay_at_exit(close_proxy, t));
    EXPECT_OK(cay_proxy_open(&(cay_proxy_hooks){.send = send_through_transport}, t, &t->proxy));
    EXPECT_OK(cay_proxy_observe(t->proxy, on_proxy_closed, self, NULL));
    expect_callback(self);
    EXPECT_STATUS(cay_send(t->proxy, NULL), CAY_FULL);
    EXPECT(strstr(cay_error_detail(), "the queue is full"));
    EXPECT_OK(cay_when_room(t->proxy, call_proxy, self, NULL));
    expect_callback(self);
    EXPECT_OK(cay_after(random_size(self->rng, CAY_US(200)), set_writable, t, NULL));
}

static void *append_suffix(void *name) { return cay_string_format("%s!", cay_chars(name)); }

static void on_suffix_appended(cay_status status, void *result, void *context) {
    api_probe *self = context;
    EXPECT_OK(status);
    EXPECT(cay_string_compare(result, cay_string_new("echo!")) == 0);
    EXPECT(cay_string_compare(cay_try_string_from("echo", 4), result) < 0);
    record_callback(self);
}

void probe_names(api_probe *self) {
    cay_port ports[2], bound_port;
    EXPECT_STATUS(cay_lookup("echo", &bound_port),
                  CAY_NOT_FOUND); /* unbound at the last probe's exit */
    for (int i = 0; i < 2; i++) {
        EXPECT_OK(cay_port_open(NULL, NULL, NULL, &ports[i]));
        EXPECT_OK(cay_bind("echo", ports[i]));
    }
    EXPECT_OK(cay_port_close(ports[0]));
    EXPECT_OK(cay_lookup("echo", &bound_port));
    EXPECT(cay_port_equal(bound_port, ports[1]));
    if (one_in(self->rng, 2)) {
        EXPECT_OK(cay_unbind("echo"));
        EXPECT_STATUS(cay_unbind("echo"), CAY_NOT_FOUND);
    }
    EXPECT_OK(cay_ping_wait(cay_parent(), CAY_FOREVER));
    EXPECT_OK(cay_offload(append_suffix, cay_string_new("echo"), on_suffix_appended, self));
    expect_callback(self);
}
