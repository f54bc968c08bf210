/* Ping-pong: two isolates wait for each other with no timeout, by each wait method. The sender
 * spins for a random time, so that its message arrives at every point between spinning and
 * sleeping. */
#include "foreign_thread.h"
#include "round_state.h"

typedef enum wait_method {
    BLOCKING,
    HANDLER,
    HANDLER_IN_LIBUV,
    BACKPRESSURE,
    WAIT_METHOD_COUNT
} wait_method;

enum { END_OF_SESSION = -1, MESSAGES_PER_SESSION = 400 };

static void echo_message(void *message, void *context) {
    if (cay_to_int(message) == END_OF_SESSION) cay_exit(NULL);
    EXPECT_OK(cay_send(cay_parent(), message));
}

static void run_echo_server(void *message) {
    wait_method method = (wait_method)cay_to_int(message);
    struct uv_loop_s *loop;
    if (method == HANDLER_IN_LIBUV) EXPECT_OK(cay_loop(&loop));
    if (method == HANDLER || method == HANDLER_IN_LIBUV) {
        EXPECT_OK(cay_listen(cay_self(), echo_message, NULL));
        return;
    }
    for (;;) {
        void *reply;
        EXPECT_OK(cay_receive(cay_self(), CAY_FOREVER, &reply));
        echo_message(reply, NULL);
    }
}

static void spin_for(uint64_t duration) {
    for (uint64_t deadline = cay_now() + duration; cay_now() < deadline;) continue;
}

/* With BACKPRESSURE the server's inbox holds one message, so the sender blocks too. */
static void run_session(rng_state *rng) {
    wait_method method = (wait_method)random_below(rng, WAIT_METHOD_COUNT);
    cay_isolate_options options = {
        .name = "echo", .inbox_bound = method == BACKPRESSURE, .lightweight = one_in(rng, 2)};
    cay_port server;
    EXPECT_OK(cay_spawn(run_echo_server, cay_from_int(method), &options, &server));
    uint64_t max_delay = random_size(rng, CAY_US(100));
    int64_t sent_count = 0, reply_count = 0;
    while (sent_count < MESSAGES_PER_SESSION) {
        for (size_t batch = method == BACKPRESSURE ? 1 + random_below(rng, 8) : 1; batch--;) {
            spin_for(random_below(rng, max_delay));
            EXPECT_OK(cay_send_wait(server, cay_from_int(sent_count++), CAY_FOREVER));
        }
        for (void *reply; reply_count < sent_count; reply_count++) {
            EXPECT_OK(cay_receive(cay_self(), CAY_FOREVER, &reply));
            EXPECT(reply == cay_from_int(reply_count));
            counter_add(COUNTER_ROUND_TRIPS, 1);
        }
    }
    EXPECT_OK(cay_send_wait(server, cay_from_int(END_OF_SESSION), CAY_FOREVER));
    EXPECT_OK(cay_join(server, CAY_FOREVER, NULL));
}

/* Both ends are lightweight handlers, so that only the scheduler's threads sleep and wake. */
CAY_RECORD(client_state, CAY_FIELD(cay_port, server), CAY_FIELD(uint64_t, seed),
           CAY_FIELD(uint64_t, max_delay), CAY_FIELD(int64_t, reply_count));

static void on_reply(void *reply, void *context) {
    client_state *self = context;
    EXPECT(reply == cay_from_int(self->reply_count++));
    counter_add(COUNTER_ROUND_TRIPS, 1);
    bool is_last = self->reply_count == MESSAGES_PER_SESSION;
    EXPECT_OK(cay_send(self->server, cay_from_int(is_last ? END_OF_SESSION : self->reply_count)));
    if (is_last) EXPECT_OK(cay_listen(cay_self(), NULL, NULL));
    /* The woken server may be stolen meanwhile, and reply while this isolate is parking. */
    spin_for(random_below(&(rng_state){self->seed++}, self->max_delay));
}

static void start_client(void *state) {
    client_state *self = state;
    cay_isolate_options options = {.name = "echo", .lightweight = true};
    EXPECT_OK(cay_spawn(run_echo_server, cay_from_int(HANDLER), &options, &self->server));
    EXPECT_OK(cay_listen(cay_self(), on_reply, self));
    EXPECT_OK(cay_send(self->server, cay_from_int(0)));
}

static void run_lightweight_session(rng_state *rng) {
    client_state *state = cay_new(client_state);
    state->seed = random_u64(rng);
    state->max_delay = random_size(rng, CAY_US(100));
    cay_port client;
    EXPECT_OK(cay_spawn(start_client, state, &(cay_isolate_options){.lightweight = true}, &client));
    EXPECT_OK(cay_join(client, CAY_FOREVER, NULL));
}

void run_ping_pong(void *argument) {
    round_state *round = argument;
    foreign_thread_detect_lost_wakeups(true);
    do (one_in(&round->rng, 4) ? run_lightweight_session : run_session)(&round->rng);
    while (cay_now() < round->end_time);
    foreign_thread_detect_lost_wakeups(false);
}
