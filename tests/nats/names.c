/* Exports, lookups and shared names. */
#include "tests/nats/harness.h"

#define SHORT_WAIT CAY_MS(50)

SCENARIO(a_name_is_only_text, "") {
    static const char *const names[] = {"a.b",       "a.*",    "a.>", ">", "*",
                                        "a b",       "a%2Eb",  ".",   "a", "héron",
                                        "a\r\nPING", "a.find", "A.b"};
    enum { COUNT = sizeof names / sizeof *names };
    test_server server = server_create(" ");
    cay_nats *exporter = connect_to(&server), *user = connect_to(&server);
    cay_port ports[COUNT], port;
    for (int i = 0; i < COUNT; i++)
        OK(cay_nats_export(exporter, names[i], ports[i] = open_port(NULL, NULL, 0), NULL));
    for (int i = 0; i < COUNT; i++) {
        send_int(lookup_port(user, names[i]), i);
        CHECK(receive_int(ports[i]) == i);
    }
    CHECK_ERROR(cay_nats_lookup(user, "a.c", SHORT_WAIT, &port), CAY_NOT_FOUND, "\"a.c\"");

    char longest[CAY_NATS_MAX_NAME_BYTES + 2] = "";
    memset(longest, '.', CAY_NATS_MAX_NAME_BYTES);
    OK(cay_nats_export(exporter, longest, ports[0], NULL));
    CHECK(cay_port_equal(lookup_port(user, longest), lookup_port(user, names[0])));
    longest[CAY_NATS_MAX_NAME_BYTES] = '.';
    CHECK_ERROR(cay_nats_export(exporter, longest, ports[0], NULL), CAY_INVALID, "1 to 255 bytes");
    CHECK_STATUS(cay_nats_lookup(user, "", SHORT_WAIT, &port), CAY_INVALID);
    CHECK_STATUS(cay_nats_lookup(user, NULL, SHORT_WAIT, &port), CAY_INVALID);
    OK(cay_nats_close(user, TIMEOUT));
    OK(cay_nats_close(exporter, TIMEOUT));
    server_destroy(&server);
}

SCENARIO(a_name_lasts_until_it_is_withdrawn_or_its_port_closes, "") {
    test_server server = server_create(" ");
    cay_nats *exporter = connect_to(&server), *user = connect_to(&server);
    cay_port local_port = open_port(NULL, NULL, 0), port;
    CHECK_STATUS(cay_nats_export(exporter, "name", NO_PORT, NULL), CAY_INVALID);
    OK(cay_nats_export(exporter, "name", local_port, NULL));
    CHECK_STATUS(cay_nats_export(exporter, "name", cay_self(), NULL), CAY_EXISTS);
    CHECK(cay_port_equal(lookup_port(exporter, "name"), local_port));
    cay_port retained = lookup_port(user, "name");

    OK(cay_nats_unexport(exporter, "name"));
    CHECK_STATUS(cay_nats_unexport(exporter, "name"), CAY_NOT_FOUND);
    CHECK_STATUS(cay_nats_lookup(user, "name", SHORT_WAIT, &port), CAY_NOT_FOUND);
    send_int(retained, 1);
    CHECK(receive_int(local_port) == 1);

    OK(cay_nats_export(exporter, "name", local_port, NULL));
    OK(cay_port_close(local_port));
    CHECK_STATUS(cay_join(retained, TIMEOUT, NULL), CAY_CLOSED);
    CHECK_STATUS(cay_nats_lookup(user, "name", SHORT_WAIT, &port), CAY_NOT_FOUND);
    OK(cay_nats_close(user, TIMEOUT));
    OK(cay_nats_close(exporter, TIMEOUT));
    server_destroy(&server);
}

SCENARIO(each_of_many_names_is_served, "") {
    enum { NAMES = 500 };
    test_server server = server_create(" ");
    cay_nats *exporter = connect_to(&server), *user = connect_to(&server);
    cay_port ports[NAMES];
    for (int i = 0; i < NAMES; i++)
        OK(cay_nats_export(exporter, cay_chars(cay_string_format("%d", i)),
                           ports[i] = open_port(NULL, NULL, 0), NULL));
    for (int round = 0; round < NAMES; round++) {
        int i = round * 77 % NAMES;
        const cay_string *name = cay_string_format("%d", i);
        send_int(lookup_port(user, cay_chars(name)), i);
        CHECK(receive_int(ports[i]) == i);
        if (i % 2) OK(cay_nats_unexport(exporter, cay_chars(name)));
    }
    OK(cay_nats_close(user, TIMEOUT));
    OK(cay_nats_close(exporter, TIMEOUT));
    server_destroy(&server);
}

static void use_found(cay_status status, void *result, void *context) {
    fixture *env = context;
    OK(status);
    CHECK(cay_to_int(call_peer(cay_as(cay_nats_found, result)->port, GET_PID, NO_PORT, NULL)) ==
          env->peer.id);
    log_event('f');
    OK(fixture_close(env));
}

SCENARIO(a_lookup_waits_for_the_exporter_or_its_own_end, "cfx") {
    static fixture env;
    env.server = server_create(" ");
    env.nats = connect_to(&env.server);
    cay_task cancelled;
    OK(cay_nats_find(env.nats, "never", CAY_FOREVER, check_completion, EXPECT(CAY_CANCELLED, 'c'),
                     &cancelled));
    OK(cay_cancel(cancelled));
    OK(cay_nats_find(env.nats, "never", CAY_FOREVER, check_completion, EXPECT(CAY_CLOSED, 'x'),
                     NULL));
    OK(cay_nats_find(env.nats, "late", TIMEOUT, use_found, &env, NULL));
    env.peer = peer_start(&env.server, "late", false, TIMEOUT);
}

/* Whether `member` handles any of 16 calls. */
static bool is_served_by(cay_port service, const process *member) {
    for (int i = 0; i < 16; i++)
        if (cay_to_int(call_peer(service, GET_PID, NO_PORT, NULL)) == member->id) return true;
    return false;
}

SCENARIO(exporters_share_the_load_and_join_and_leave, "") {
    test_server server = server_create(" ");
    process first = peer_start(&server, "pool", true, TIMEOUT);
    cay_nats *nats = connect_with(&server, (cay_nats_options){.timeout = SHORT_TIMEOUT});
    cay_port pool = lookup_port(nats, "pool"), one;
    CHECK(is_served_by(pool, &first));
    process second = peer_start(&server, "pool", true, TIMEOUT);
    WAIT_UNTIL(is_served_by(pool, &second));
    WAIT_UNTIL(is_served_by(pool, &first));
    CHECK(cay_port_equal(lookup_port(nats, "pool"), pool));

    OK(cay_nats_lookup_one(nats, "pool", TIMEOUT, &one));
    CHECK(is_served_by(one, &first) != is_served_by(one, &second));

    /* Each plain message is executed once, and another process can use the port. */
    cay_port local_port = open_port(NULL, NULL, 0);
    int64_t sum = 0;
    for (int i = 1; i <= 100; i++)
        OK(cay_send(pool, command_new(SEND_VALUE, 0, local_port, cay_from_int(i))));
    for (int i = 1; i <= 100; i++) sum += receive_int(local_port);
    CHECK(sum == 5050);
    CHECK(call_peer(one, FORWARD, pool, command_new(ECHO, 0, NO_PORT, cay_from_int(8))) ==
          cay_from_int(8));

    CHECK(process_finish(&first) == 0);
    WAIT_UNTIL(cay_nats_stats_of(nats).peers == 1);
    CHECK(is_served_by(pool, &second));
    CHECK(process_finish(&second) == 0);
    CHECK_STATUS(cay_join(pool, TIMEOUT, NULL), CAY_CLOSED);
    OK(cay_nats_close(nats, TIMEOUT));
    server_destroy(&server);
}

SCENARIO(isolates_of_one_process_share_a_name, "") {
    test_server server = server_create(" ");
    cay_nats *nats = connect_with(&server, (cay_nats_options){.timeout = SHORT_TIMEOUT});
    cay_port members[2];
    for (int i = 0; i < 2; i++)
        OK(cay_nats_export(nats, "pool", members[i] = open_port(NULL, NULL, 0),
                           &(cay_nats_export_options){.shared = true}));
    CHECK_STATUS(cay_nats_export(nats, "pool", cay_self(), NULL), CAY_EXISTS);
    cay_port pool = lookup_port(nats, "pool");
    void *message;
    for (int i = 0; i < 2; i++)
        WAIT_UNTIL((send_int(pool, 1), !cay_receive(members[i], 0, &message)));
    OK(cay_nats_close(nats, TIMEOUT));
    server_destroy(&server);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_is_only_text),
        cmocka_unit_test(a_name_lasts_until_it_is_withdrawn_or_its_port_closes),
        cmocka_unit_test(each_of_many_names_is_served),
        cmocka_unit_test(a_lookup_waits_for_the_exporter_or_its_own_end),
        cmocka_unit_test(exporters_share_the_load_and_join_and_leave),
        cmocka_unit_test(isolates_of_one_process_share_a_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
