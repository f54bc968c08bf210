/* Remote ports behave as local ones do. */
#include "tests/nats/harness.h"

#include <pthread.h>

static fixture open_default(void) { return fixture_open("", (cay_nats_options){0}); }

SCENARIO(a_call_keeps_sharing_and_cycles, "") {
    fixture env = open_default();
    command *cycle = command_new(GET_PID, -7, NO_PORT, NULL);
    cay_array *both = cay_array_new(2);
    cay_array_set(both, 0, cycle);
    cay_array_set(both, 1, cycle);
    cay_set(cycle, value, both);
    const command *echoed = call_peer(env.service, ECHO, NO_PORT, cycle);
    CHECK(echoed != cycle && echoed->opcode == GET_PID && echoed->number == -7);
    CHECK(cay_array_get(echoed->value, 0) == echoed && cay_array_get(echoed->value, 1) == echoed);
    CHECK(cay_to_int(call_peer(env.service, GET_PID, NO_PORT, NULL)) == env.peer.id);
    OK(fixture_close(&env));
}

/* The peer knows neither the added field nor the type in it. Its own commands lack that field. */
SCENARIO(a_newer_process_calls_an_older_one, "") {
    const cay_field fields[] = {{.name = "added", .kind = CAY_KIND_REF, .target = "void"},
                                {.name = "value", .kind = CAY_KIND_REF, .target = "void"}};
    const cay_type *newer;
    OK(cay_type_new("command", fields, 2, &newer));
    fixture env = open_default();
    cay_nats *nats;
    OK(cay_nats_connect(env.server.url, &(cay_nats_options){.timeout = TIMEOUT}, &nats));
    OK(cay_nats_allow(nats, newer));

    void *request = cay_new_of(newer), *reply;
    cay_set_field(request, &newer->fields[0], cay_new(secret));
    cay_set_field(request, &newer->fields[1], request);
    if (OK(cay_call_wait(lookup_port(nats, "peer"), request, TIMEOUT, &reply))) {
        CHECK(cay_type_of(reply) == newer);
        CHECK(!*(void **)((char *)reply + newer->fields[0].offset));
        CHECK(*(void **)((char *)reply + newer->fields[1].offset) == reply);
    }
    OK(cay_nats_close(nats, TIMEOUT));
    OK(fixture_close(&env));
}

SCENARIO(a_buffer_is_transferred_unless_frozen, "") {
    fixture env = open_default();
    for (int frozen = 0; frozen < 2; frozen++) {
        cay_buffer *buffer = cay_buffer_new(3);
        cay_data(buffer)[2] = 9;
        if (frozen) cay_buffer_freeze(buffer);
        const cay_buffer *echoed =
            cay_as(cay_buffer, call_peer(env.service, ECHO, NO_PORT, buffer));
        CHECK(cay_length(buffer) == (frozen ? 3 : 0));
        CHECK(cay_length(echoed) == 3 && cay_data(echoed)[2] == 9);
        CHECK(cay_buffer_is_frozen(echoed) == frozen);
    }
    OK(fixture_close(&env));
}

SCENARIO(doubles_booleans_and_frozen_graphs_are_copied, "") {
    fixture env = open_default();
    cay_array *values = cay_array_new(3);
    cay_array_set(values, 0, cay_from_double(1e300));
    cay_array_set(values, 1, cay_from_bool(false));
    cay_array_set(values, 2, values);
    void *frozen;
    OK(cay_freeze(values, &frozen));
    const cay_array *echoed = call_peer(env.service, ECHO, NO_PORT, frozen);
    CHECK(!cay_is_frozen(echoed) && cay_array_get(echoed, 2) == echoed);
    CHECK(cay_to_double(cay_array_get(echoed, 0)) == 1e300 &&
          !cay_to_bool(cay_array_get(echoed, 1)));
    OK(fixture_close(&env));
}

SCENARIO(an_error_reply_reaches_a_remote_caller, "") {
    fixture env = open_default();
    CHECK_ERROR(cay_call_wait(env.service, command_new(FAIL, 0, NO_PORT, NULL), TIMEOUT, NULL),
                CAY_NOT_FOUND, "requested failure");
    CHECK(call_peer(env.service, COUNT_CALLS, NO_PORT, NULL) == cay_from_int(1));
    OK(fixture_close(&env));
}

SCENARIO(ports_in_messages_work_and_keep_their_identity, "") {
    fixture env = open_default();
    cay_port local_port = open_port(NULL, NULL, 0);
    CHECK(call_peer(env.service, SEND_VALUE, local_port, cay_from_int(41)) == cay_from_int(CAY_OK));
    CHECK(receive_int(local_port) == 41);
    cay_port sent[] = {local_port, env.service, NO_PORT};
    for (int i = 0; i < 3; i++) {
        const command *echoed =
            call_peer(env.service, ECHO, NO_PORT, command_new(ECHO, 0, sent[i], NULL));
        CHECK(cay_port_equal(echoed->port, sent[i]));
    }
    CHECK(cay_port_equal(lookup_port(env.nats, "peer"), env.service));
    CHECK(cay_nats_stats_of(env.nats).reachable_ports == 1);
    OK(cay_port_close(local_port));
    CHECK_STATUS(cay_join(env.service, 0, NULL),
                 CAY_TIMED_OUT); /* a port closes once its owner blocks */
    WAIT_UNTIL(!cay_nats_stats_of(env.nats).reachable_ports);
    OK(fixture_close(&env));
}

SCENARIO(a_third_process_uses_a_port_directly, "") {
    fixture env = open_default();
    process third = peer_start(&env.server, "third", false, TIMEOUT);
    cay_port service = lookup_port(env.nats, "third");
    void *pid = call_peer(env.service, FORWARD, service, command_new(GET_PID, 0, NO_PORT, NULL));
    CHECK(cay_to_int(pid) == third.id);
    CHECK(!cay_nats_stats_of(env.nats).reachable_ports);
    CHECK(process_finish(&third) == 0);
    OK(fixture_close(&env));
}

enum { SENDERS = 3, NUMBERS = 5000 };

static void send_all(void *destination) {
    cay_port counter = ((port_message *)destination)->port;
    OK(send_numbers(counter, 0, NUMBERS, 100));
    CHECK(get_count(counter) == NUMBERS);
}

SCENARIO(order_holds_for_each_of_several_senders, "") {
    fixture env = open_default();
    cay_port senders[SENDERS];
    for (int i = 0; i < SENDERS; i++)
        senders[i] = spawn_isolate(send_all,
                                   port_message_new(request_port(env.service, OPEN_COUNTER, 0), 0));
    for (int i = 0; i < SENDERS; i++) OK(cay_join(senders[i], TIMEOUT, NULL));
    OK(fixture_close(&env));
}

SCENARIO(backpressure_reaches_the_sender_and_no_other_port, "r") {
    enum { PADDING = 10000, BOUND = 100000 };
    fixture env = open_default();
    cay_port full_port = request_port(env.service, OPEN_COUNTER, BOUND);
    cay_buffer *retained = cay_buffer_new(5);
    cay_bytes *padding = cay_bytes_new(PADDING);
    int64_t sent = 0;
    while (!cay_send(full_port, command_new(ECHO, sent, NO_PORT, padding))) sent++;
    CHECK(sent * PADDING > (int64_t)CAY_NATS_WINDOW_BYTES * 9 / 10);
    CHECK(sent * PADDING < (int64_t)CAY_NATS_WINDOW_BYTES + 2 * BOUND);

    CHECK(call_peer(env.service, ECHO, NO_PORT, cay_from_int(1)) == cay_from_int(1));
    while (!cay_send(full_port, command_new(ECHO, sent, NO_PORT, padding))) sent++;
    CHECK_STATUS(cay_send(full_port, retained), CAY_FULL);
    CHECK(cay_length(retained) == 5);
    OK(cay_when_room(full_port, check_completion, EXPECT(CAY_OK, 'r'), NULL));

    call_peer(env.service, START_COUNTER, full_port, NULL);
    OK(send_numbers(full_port, sent, 3 * sent, PADDING));
    CHECK(get_count(full_port) == 3 * sent);
    OK(fixture_close(&env));
}

static void check_large_echo(const char *configuration, size_t size) {
    fixture env = fixture_open(configuration, (cay_nats_options){0});
    cay_bytes *large = cay_bytes_new(size);
    for (size_t i = 0; i < size; i += 509) cay_data(large)[i] = (uint8_t)(i >> 3);
    const cay_bytes *echoed = call_peer(env.service, ECHO, NO_PORT, large);
    CHECK(echoed && cay_length(echoed) == size && !memcmp(cay_data(echoed), cay_data(large), size));
    OK(fixture_close(&env));
}

SCENARIO(large_messages_are_split, "") {
    check_large_echo("", 3 * CAY_NATS_WINDOW_BYTES);
    check_large_echo("max_payload: 512", 2000);
    check_large_echo("max_payload: 512", 300000);
}

static void log_last_message(void *message, void *unused) { log_event('m'); }

static void close_fixture(cay_status status, void *result, void *env) {
    CHECK_STATUS(status, CAY_FAILED);
    DETAIL_HAS("requested failure");
    log_event('w');
    OK(cay_listen(cay_self(), NULL, NULL));
    fixture_close(env);
}

/* Only once the first has been reported: a completion may wait behind any message. */
static void watch_one_that_fails(cay_status status, void *result, void *context) {
    fixture *env = context;
    OK(status);
    log_event('e');
    cay_port worker = request_port(env->service, SPAWN_WORKER, 0);
    OK(cay_listen(cay_self(), log_last_message, NULL));
    OK(cay_watch(worker, close_fixture, env, NULL));
    OK(cay_send(worker, command_new(ECHO, 1, cay_self(), NULL)));
}

SCENARIO(a_watcher_gets_the_last_message_and_then_the_reason, "emw") {
    static fixture env;
    env = open_default();
    cay_port worker = request_port(env.service, SPAWN_WORKER, 0),
             local_port = open_port(NULL, NULL, 0);
    OK(cay_watch(worker, watch_one_that_fails, &env, NULL));
    OK(cay_send(worker, command_new(ECHO, 0, local_port, NULL)));
    CHECK(cay_join(worker, TIMEOUT, NULL) != CAY_TIMED_OUT); /* CAY_CLOSED if it comes late */
    CHECK_STATUS(cay_send(worker, NULL), CAY_CLOSED);
}

SCENARIO(closing_the_remote_port_ends_its_calls_and_watches, "cw") {
    fixture env = open_default();
    cay_port full_port = request_port(env.service, OPEN_COUNTER, 100);
    start_pending_call(full_port, CAY_CLOSED, 'c');
    start_watch(full_port, CAY_CLOSED, 'w');
    call_peer(env.service, CLOSE_PORT, full_port, NULL);
    CHECK_STATUS(cay_join(full_port, TIMEOUT, NULL), CAY_CLOSED);
    CHECK(call_peer(env.service, COUNT_CALLS, NO_PORT, NULL) == cay_from_int(1));
    CHECK(cay_nats_stats_of(env.nats).remote_ports == 1);
    OK(fixture_close(&env));
}

SCENARIO(a_timed_out_call_is_freed_on_both_sides, "") {
    fixture env = fixture_open("", (cay_nats_options){.timeout = CAY_SECONDS(5)});
    CHECK_STATUS(
        cay_call_wait(env.service, command_new(NEVER_REPLY, 0, NO_PORT, NULL), CAY_MS(10), NULL),
        CAY_TIMED_OUT);
    WAIT_UNTIL(!cay_nats_stats_of(env.nats).calls);
    CHECK(call_peer(env.service, COUNT_CALLS, NO_PORT, NULL) == cay_from_int(1));
    OK(fixture_close(&env));
}

static void send_inbox_and_exit(void *destination) {
    call_peer(((port_message *)destination)->port, SEND_VALUE, cay_self(), NULL);
    receive_message(cay_self());
    send_int(cay_parent(), 0);
    cay_exit(cay_from_int(5));
}

SCENARIO(an_isolate_that_was_sent_out_keeps_its_result, "") {
    fixture env = open_default();
    cay_port child = spawn_isolate(send_inbox_and_exit, port_message_new(env.service, 0));
    receive_message(cay_self());
    WAIT_UNTIL(!cay_nats_stats_of(env.nats).reachable_ports);
    void *result;
    OK(cay_join(child, TIMEOUT, &result));
    CHECK(result == cay_from_int(5));
    OK(fixture_close(&env));
}

static void *post_from_a_thread(void *service) {
    OK(cay_post_int(*(cay_port *)service, 3, TIMEOUT));
    return NULL;
}

SCENARIO(close_delivers_what_was_sent, "") {
    fixture env = open_default();
    cay_port counter = request_port(env.service, OPEN_COUNTER, 0);
    cay_port local_port = open_port(NULL, NULL, 0);
    OK(cay_nats_export(env.nats, "own", local_port, NULL));
    cay_nats *other = connect_to(&env.server);
    cay_port remote_port = lookup_port(other, "own");
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, post_from_a_thread, &remote_port) &&
          !pthread_join(thread, NULL));
    CHECK(receive_int(local_port) == 3);

    cay_port echoed = open_port(NULL, NULL, 0);
    OK(cay_nats_export(other, "back", echoed, NULL));
    OK(cay_send(lookup_port(env.nats, "back"), command_new(ECHO, 0, counter, NULL)));
    OK(send_numbers(((command *)receive_message(echoed))->port, 0, NUMBERS, 1000));
    OK(cay_nats_close(other, TIMEOUT));
    CHECK(get_count(counter) == NUMBERS);
    CHECK_STATUS(cay_send(remote_port, NULL), CAY_CLOSED);
    OK(fixture_close(&env));
}

SCENARIO(close_reports_undelivered_messages, "") {
    fixture env = open_default();
    OK(send_numbers(request_port(env.service, OPEN_COUNTER, 100), 0, 10, 1000));
    CHECK_ERROR(cay_nats_close(env.nats, CAY_MS(50)), CAY_TIMED_OUT, "still in transit");
    env.nats = NULL;
    OK(fixture_close(&env));
}

static void send_until_closed(void *destination) {
    const port_message *to = destination;
    cay_status status = CAY_OK;
    for (int i = 0; !status || status == CAY_FULL; i++) {
        /* Only the caller blocks, and so only its ports are seen to close and leave the limit. */
        cay_port new_port = to->number || i < 1000 ? open_port(NULL, NULL, 0) : NO_PORT;
        const command *message = command_new(ECHO, 0, new_port, NULL);
        status = to->number ? cay_call_wait(to->port, message, TIMEOUT, NULL)
                            : cay_send(to->port, message);
        if (new_port.id) OK(cay_port_close(new_port));
        if (i == 2) send_int(cay_parent(), 0);
    }
    CHECK(status == CAY_CLOSED || status == CAY_DISCONNECTED);
}

SCENARIO(close_races_with_sends_and_calls, "") {
    fixture env = open_default();
    for (int round = 0; round < 6; round++) {
        cay_nats *nats = connect_to(&env.server);
        cay_port service = lookup_port(nats, "peer"), senders[2];
        for (int i = 0; i < 2; i++)
            senders[i] = spawn_isolate(send_until_closed, port_message_new(service, i));
        for (int i = 0; i < 2; i++) receive_message(cay_self());
        cay_status status = cay_nats_close(nats, round % 2 ? TIMEOUT : 0);
        CHECK(!status || (status == CAY_TIMED_OUT && round % 2 == 0));
        for (int i = 0; i < 2; i++) OK(cay_join(senders[i], TIMEOUT, NULL));
    }
    OK(fixture_close(&env));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_call_keeps_sharing_and_cycles),
        cmocka_unit_test(a_newer_process_calls_an_older_one),
        cmocka_unit_test(a_buffer_is_transferred_unless_frozen),
        cmocka_unit_test(doubles_booleans_and_frozen_graphs_are_copied),
        cmocka_unit_test(an_error_reply_reaches_a_remote_caller),
        cmocka_unit_test(ports_in_messages_work_and_keep_their_identity),
        cmocka_unit_test(a_third_process_uses_a_port_directly),
        cmocka_unit_test(order_holds_for_each_of_several_senders),
        cmocka_unit_test(backpressure_reaches_the_sender_and_no_other_port),
        cmocka_unit_test(large_messages_are_split),
        cmocka_unit_test(a_watcher_gets_the_last_message_and_then_the_reason),
        cmocka_unit_test(closing_the_remote_port_ends_its_calls_and_watches),
        cmocka_unit_test(a_timed_out_call_is_freed_on_both_sides),
        cmocka_unit_test(an_isolate_that_was_sent_out_keeps_its_result),
        cmocka_unit_test(close_delivers_what_was_sent),
        cmocka_unit_test(close_reports_undelivered_messages),
        cmocka_unit_test(close_races_with_sends_and_calls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
