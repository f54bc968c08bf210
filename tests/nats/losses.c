/* Peers and servers that exit, are suspended and restart. */
#include "tests/nats/harness.h"

#include <fcntl.h>
#include <signal.h>

static fixture open_with_short_timeout(void) {
    return fixture_open("", (cay_nats_options){.timeout = SHORT_TIMEOUT});
}

/* Streams, injects the fault part of the way through, and goes on until the port closes. Returns
 * how many messages were accepted. */
static int64_t stream_until_closed(cay_port counter, process *target,
                                   void (*inject_fault)(process *)) {
    int64_t sent = 2000;
    OK(send_numbers(counter, 0, sent, 200));
    inject_fault(target);
    uint64_t deadline = cay_now() + TIMEOUT;
    cay_status status;
    while (!(status = send_numbers(counter, sent, sent + 1, 200)) && cay_now() < deadline) sent++;
    CHECK(status == CAY_CLOSED || status == CAY_DISCONNECTED);
    return sent;
}

SCENARIO(a_killed_peer_is_reported_and_its_successor_found, "cw") {
    fixture env = open_with_short_timeout();
    cay_port counter = request_port(env.service, OPEN_COUNTER, 0);
    start_pending_call(env.service, CAY_DISCONNECTED, 'c');
    start_watch(env.service, CAY_DISCONNECTED, 'w');
    stream_until_closed(counter, &env.peer, process_kill);
    CHECK(!cay_nats_stats_of(env.nats).peers);
    CHECK_STATUS(cay_send(env.service, NULL), CAY_CLOSED);

    env.peer = peer_start(&env.server, "peer", false, TIMEOUT);
    CHECK(cay_to_int(call_peer(lookup_port(env.nats, "peer"), GET_PID, NO_PORT, NULL)) ==
          env.peer.id);
    CHECK_STATUS(fixture_close(&env), CAY_DISCONNECTED);
}

SCENARIO(a_suspended_peer_is_reported_and_can_be_used_again, "w") {
    fixture env = open_with_short_timeout();
    start_watch(env.service, CAY_DISCONNECTED, 'w');
    process_suspend(&env.peer);
    CHECK_ERROR(
        cay_call_wait(env.service, command_new(NEVER_REPLY, 0, NO_PORT, NULL), TIMEOUT, NULL),
        CAY_DISCONNECTED, "sent nothing");
    kill(env.peer.id, SIGCONT);
    CHECK(cay_to_int(call_peer(lookup_port(env.nats, "peer"), GET_PID, NO_PORT, NULL)) ==
          env.peer.id);
    OK(fixture_close(&env));
}

SCENARIO(a_forwarded_call_fails_when_its_new_callee_dies, "") {
    fixture env = open_with_short_timeout();
    process third = peer_start(&env.server, "third", false, TIMEOUT);
    cay_nats *caller = connect_to(&env.server);
    cay_port delegate = lookup_port(caller, "third");
    process_kill(&third);
    const command *forwarding =
        command_new(FORWARD, 0, delegate, command_new(NEVER_REPLY, 0, NO_PORT, NULL));
    CHECK_STATUS(cay_call_wait(lookup_port(caller, "peer"), forwarding, TIMEOUT, NULL),
                 CAY_DISCONNECTED);
    OK(cay_nats_close(caller, 0));
    OK(fixture_close(&env));
}

SCENARIO(a_shared_port_closes_if_a_lost_member_had_its_messages, "w") {
    test_server server = server_create(" ");
    process members[2];
    for (int i = 0; i < 2; i++) members[i] = peer_start(&server, "pool", true, TIMEOUT);
    cay_nats *nats = connect_with(&server, (cay_nats_options){.timeout = SHORT_TIMEOUT});
    cay_port pool;
    WAIT_UNTIL((pool = lookup_port(nats, "pool"), cay_nats_stats_of(nats).peers == 2));
    start_watch(pool, CAY_DISCONNECTED, 'w');
    process_suspend(&members[0]);
    for (int i = 0; i < 16; i++) send_int(pool, i);
    CHECK(cay_join(pool, TIMEOUT, NULL) != CAY_TIMED_OUT);
    process_kill(&members[0]);
    CHECK(cay_to_int(call_peer(lookup_port(nats, "pool"), GET_PID, NO_PORT, NULL)) ==
          members[1].id);
    CHECK_STATUS(cay_nats_close(nats, TIMEOUT), CAY_DISCONNECTED);
    CHECK(process_finish(&members[1]) == 0);
    server_destroy(&server);
}

/* The receiver is this process, so that it can see exactly what arrived. */
static void check_prefix_received(cay_port local_port, int64_t sent) {
    int64_t count = 0;
    void *message;
    while (!cay_receive(local_port, 0, &message) && CHECK(((command *)message)->number == count))
        count++;
    CHECK(count <= sent);
}

SCENARIO(a_server_restarts_mid_stream, "cw") {
    fixture env = fixture_open("", (cay_nats_options){0});
    cay_nats *receiver = connect_to(&env.server);
    cay_port local_port = open_port(NULL, NULL, CAY_UNBOUNDED), port;
    OK(cay_nats_export(receiver, "own", local_port, NULL));
    start_pending_call(env.service, CAY_DISCONNECTED, 'c');
    start_watch(env.service, CAY_DISCONNECTED, 'w');
    int64_t sent =
        stream_until_closed(lookup_port(env.nats, "own"), &env.server.process, process_kill);
    WAIT_UNTIL(!cay_nats_stats_of(receiver).connected);
    check_prefix_received(local_port, sent);
    CHECK_ERROR(cay_nats_lookup(env.nats, "peer", CAY_MS(20), &port), CAY_DISCONNECTED,
                "no NATS server");
    OK(cay_nats_export(receiver, "meanwhile", local_port, NULL));

    server_start(&env.server);
    cay_port counter = request_port(lookup_port(env.nats, "peer"), OPEN_COUNTER, 0);
    OK(send_numbers(counter, 0, 1000, 200));
    CHECK(get_count(counter) == 1000);
    CHECK(cay_port_equal(lookup_port(env.nats, "own"), lookup_port(env.nats, "meanwhile")));
    CHECK(cay_nats_stats_of(env.nats).reconnects == 1);
    OK(cay_nats_close(receiver, TIMEOUT));
    CHECK_STATUS(fixture_close(&env), CAY_DISCONNECTED);
}

static int count_descriptors(void) {
    int count = 0;
    for (int i = 0; i < 256; i++) count += fcntl(i, F_GETFD) >= 0;
    return count;
}

SCENARIO(reconnecting_and_closing_leave_no_descriptor, "") {
    enum { ROUNDS = 4 };
    test_server server = server_create(" ");
    int after[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        cay_nats *nats = connect_to(&server);
        process_kill(&server.process);
        server_start(&server);
        WAIT_UNTIL(cay_nats_stats_of(nats).reconnects);
        OK(cay_nats_close(nats, TIMEOUT));
        after[round] = count_descriptors();
    }
    CHECK(after[ROUNDS - 1] <= after[0]); /* the first round may start what lasts, such as a loop */
    server_destroy(&server);
}

SCENARIO(a_suspended_server_times_out_and_is_rejoined, "w") {
    fixture env = open_with_short_timeout();
    cay_port counter = request_port(env.service, OPEN_COUNTER, 0);
    start_watch(counter, CAY_DISCONNECTED, 'w');
    stream_until_closed(counter, &env.server.process, process_suspend);
    WAIT_UNTIL(!cay_nats_stats_of(env.nats).connected);
    kill(env.server.process.id, SIGCONT);
    CHECK(cay_to_int(call_peer(lookup_port(env.nats, "peer"), GET_PID, NO_PORT, NULL)) ==
          env.peer.id);
    CHECK_STATUS(fixture_close(&env), CAY_DISCONNECTED);
}

enum { CLUSTER_SIZE = 3 };

static void check_service(cay_nats *nats) {
    cay_port service = lookup_port(nats, "peer"), local_port = open_port(NULL, NULL, 0);
    call_peer(service, SEND_VALUE, local_port, cay_bytes_new(3000000));
    CHECK(cay_length(receive_message(local_port)) == 3000000);
    cay_port counter = request_port(service, OPEN_COUNTER, 0);
    OK(send_numbers(counter, 0, 5000, 200));
    CHECK(get_count(counter) == 5000);
}

SCENARIO(a_cluster_of_three_survives_the_loss_of_a_member, "w") {
    tcp_port routes[CLUSTER_SIZE];
    test_server servers[CLUSTER_SIZE];
    for (int i = 0; i < CLUSTER_SIZE; i++) routes[i] = tcp_port_reserve();
    for (int i = 0; i < CLUSTER_SIZE; i++)
        servers[i] = server_create("cluster { name: test, listen: 127.0.0.1:%d, "
                                   "routes: [\"nats://127.0.0.1:%d\"] }",
                                   routes[i].number, routes[0].number);
    process peer = peer_start(&servers[0], "peer", false, TIMEOUT);

    /* Either URL would do, so the third server is down until the second has been chosen. */
    char urls[2 * sizeof servers[0].url + 2];
    snprintf(urls, sizeof urls, "%s, %s", servers[1].url, servers[2].url);
    process_kill(&servers[2].process);
    cay_nats *nats;
    OK(cay_nats_connect(urls, &(cay_nats_options){.timeout = TIMEOUT}, &nats));
    server_start(&servers[2]);
    OK(cay_nats_allow(nats, CAY_TYPE(command)));
    check_service(nats);

    cay_port counter = request_port(lookup_port(nats, "peer"), OPEN_COUNTER, 0);
    start_watch(counter, CAY_DISCONNECTED, 'w');
    stream_until_closed(counter, &servers[1].process, process_kill);
    check_service(nats);
    CHECK(cay_nats_stats_of(nats).reconnects == 1);

    CHECK_STATUS(cay_nats_close(nats, TIMEOUT), CAY_DISCONNECTED);
    CHECK(process_finish(&peer) == 0);
    for (int i = 0; i < CLUSTER_SIZE; i++) server_destroy(&servers[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_killed_peer_is_reported_and_its_successor_found),
        cmocka_unit_test(a_suspended_peer_is_reported_and_can_be_used_again),
        cmocka_unit_test(a_forwarded_call_fails_when_its_new_callee_dies),
        cmocka_unit_test(a_shared_port_closes_if_a_lost_member_had_its_messages),
        cmocka_unit_test(a_server_restarts_mid_stream),
        cmocka_unit_test(reconnecting_and_closing_leave_no_descriptor),
        cmocka_unit_test(a_suspended_server_times_out_and_is_rejoined),
        cmocka_unit_test(a_cluster_of_three_survives_the_loss_of_a_member),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
