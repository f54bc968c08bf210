/* What senders and receivers reject, and the limits. */
#include "tests/nats/harness.h"

#include <pthread.h>

CAY_RECORD(logger, CAY_FIELD(int, level), CAY_RAW(FILE *, file));
CAY_RECORD(label, CAY_REF(cay_string, text));

static cay_status send_inside(cay_port to, void *unsendable) {
    cay_list *list = cay_list_new();
    cay_list_push(list, NULL);
    cay_list_push(list, unsendable);
    return cay_send(to, command_new(ECHO, 0, NO_PORT, list));
}

SCENARIO(the_sender_rejects_with_the_field_path, "") {
    fixture env = fixture_open("", (cay_nats_options){0});
    CHECK_ERROR(send_inside(env.service, cay_new(logger)), CAY_UNSENDABLE,
                "command.value[1].file is a raw field");
    CHECK_ERROR(send_inside(env.service, cay_resource_new(NULL, NULL, NULL)), CAY_UNSENDABLE,
                "command.value[1] is a cay_resource");
    CHECK_ERROR(send_inside(env.service, cay_weak_new(cay_new(label))), CAY_UNSENDABLE,
                "is a cay_weak");

    cay_buffer *buffer = cay_buffer_new(1);
    cay_map *map = cay_map_new();
    cay_map_set(map, buffer, cay_weak_map_new());
    CHECK_ERROR(send_inside(env.service, map), CAY_UNSENDABLE, "[1][a value] is a cay_weak_map");
    CHECK(cay_length(buffer) == 1);
    cay_dispose(buffer);
    CHECK_ERROR(send_inside(env.service, map), CAY_UNSENDABLE,
                "[1][a key] is a disposed cay_buffer");

    label *wrong = cay_new(label);
    cay_set(wrong, text, cay_from_int(1));
    CHECK_ERROR(cay_call_wait(env.service, wrong, TIMEOUT, NULL), CAY_UNSENDABLE,
                "label.text is a number or boolean in place of a cay_string");

    void *deep = cay_new(logger);
    for (int i = 0; i < 1000; i++) deep = command_new(ECHO, 0, NO_PORT, deep);
    CHECK_ERROR(cay_send(env.service, deep), CAY_UNSENDABLE, ".value.value.file is a raw field");
    DETAIL_HAS("command...");
    CHECK(!call_peer(env.service, ECHO, NO_PORT, NULL));
    OK(fixture_close(&env));
}

SCENARIO(a_remote_isolate_cannot_be_controlled, "") {
    fixture env = fixture_open("", (cay_nats_options){0});
    cay_port worker = request_port(env.service, SPAWN_WORKER, 0),
             local_port = open_port(NULL, NULL, 0);
    CHECK_STATUS(cay_kill(worker), CAY_INVALID);
    CHECK_STATUS(cay_stop(worker, 0), CAY_INVALID);
    CHECK_STATUS(cay_pause(worker), CAY_INVALID);
    CHECK_STATUS(cay_port_close(worker), CAY_INVALID);
    OK(cay_send(worker, command_new(ECHO, 0, local_port, cay_from_int(1))));
    CHECK(receive_int(local_port) == 1);
    OK(fixture_close(&env));
}

SCENARIO(only_allowed_types_are_received, "") {
    fixture env = fixture_open("", (cay_nats_options){0});
    CHECK_ERROR(cay_call_wait(env.service, cay_new(secret), TIMEOUT, NULL), CAY_UNSENDABLE,
                "the type secret is not allowed");
    CHECK_ERROR(
        cay_call_wait(env.service, command_new(GET_SECRET, 0, NO_PORT, NULL), TIMEOUT, NULL),
        CAY_UNSENDABLE, "secret");
    OK(cay_nats_allow(env.nats, CAY_TYPE(secret)));
    CHECK(cay_as(secret, call_peer(env.service, GET_SECRET, NO_PORT, NULL)));

    CHECK_ERROR(cay_nats_allow(env.nats, CAY_TYPE(logger)), CAY_INVALID,
                "logger.file is a raw field");
    CHECK_STATUS(cay_nats_allow(env.nats, CAY_TYPE(cay_list)), CAY_INVALID);
    CHECK_STATUS(cay_nats_allow(env.nats, NULL), CAY_INVALID);
    const cay_type *same_name;
    const cay_field field = {.name = "other", .kind = CAY_KIND_INT};
    OK(cay_type_new("secret", &field, 1, &same_name));
    CHECK_STATUS(cay_nats_allow(env.nats, same_name), CAY_EXISTS);
    OK(cay_type_new("cay_string", &field, 1, &same_name));
    CHECK_STATUS(cay_nats_allow(env.nats, same_name), CAY_INVALID);
    OK(fixture_close(&env));
}

static void check_rejection(cay_status status, void *result, void *text) {
    CHECK_STATUS(status, CAY_UNSENDABLE);
    DETAIL_HAS(text);
    log_event('w');
}

SCENARIO(a_rejected_send_closes_the_port_and_leaves_no_gap, "w") {
    fixture env = fixture_open("", (cay_nats_options){0});
    cay_port local_port = open_port(NULL, NULL, 0);
    OK(cay_watch(env.service, check_rejection, "secret", NULL));
    OK(cay_send(env.service, command_new(SEND_VALUE, 0, local_port, cay_from_int(1))));
    OK(cay_send(env.service, cay_new(secret)));
    cay_status late =
        cay_send(env.service, command_new(SEND_VALUE, 0, local_port, cay_from_int(2)));
    CHECK(late == CAY_OK || late == CAY_CLOSED);
    CHECK(cay_join(env.service, TIMEOUT, NULL) != CAY_TIMED_OUT);

    call_peer(lookup_port(env.nats, "peer"), SEND_VALUE, local_port, cay_from_int(3));
    CHECK(receive_int(local_port) == 1);
    CHECK(receive_int(local_port) == 3);
    CHECK_STATUS(fixture_close(&env), CAY_UNSENDABLE);
}

static cay_array *make_strings(size_t count) {
    cay_array *array = cay_array_new(count);
    for (size_t i = 0; i < count; i++) cay_array_set(array, i, cay_string_new(""));
    return array;
}

SCENARIO(limits_hold_at_the_sender_and_at_the_receiver, "") {
    fixture env =
        fixture_open("", (cay_nats_options){.max_message_bytes = 1000, .max_message_objects = 10});
    OK(cay_send(env.service, cay_bytes_new(997)));
    CHECK_ERROR(cay_send(env.service, cay_bytes_new(998)), CAY_UNSENDABLE, "limit of 1000 bytes");
    OK(cay_send(env.service, make_strings(9)));
    CHECK_ERROR(cay_send(env.service, make_strings(10)), CAY_UNSENDABLE, "limit of 10 objects");

    cay_port local_port = open_port(NULL, NULL, 0);
    OK(cay_nats_export(env.nats, "strict", local_port, NULL));
    cay_nats *permissive = connect_to(&env.server);
    cay_port strict = lookup_port(permissive, "strict");
    CHECK_ERROR(cay_call_wait(strict, cay_bytes_new(998), TIMEOUT, NULL), CAY_UNSENDABLE,
                "limit of 1000");
    CHECK_ERROR(cay_call_wait(strict, cay_bytes_new(3000000), TIMEOUT, NULL), CAY_UNSENDABLE,
                "limit of 1000");
    CHECK_ERROR(cay_call_wait(strict, make_strings(10), TIMEOUT, NULL), CAY_UNSENDABLE,
                "10 objects");
    OK(cay_send_wait(strict, cay_bytes_new(997), TIMEOUT));
    CHECK(cay_length(receive_message(local_port)) == 997);
    OK(cay_nats_close(permissive, TIMEOUT));
    OK(fixture_close(&env));
}

SCENARIO(ports_are_limited_in_both_directions, "w") {
    fixture env = fixture_open("", (cay_nats_options){.max_ports = 2});
    request_port(env.service, OPEN_COUNTER, 0);
    CHECK_ERROR(
        cay_call_wait(env.service, command_new(OPEN_COUNTER, 0, NO_PORT, NULL), TIMEOUT, NULL),
        CAY_NO_MEMORY, "limit of 2 remote ports");

    cay_nats *user = connect_to(&env.server);
    static const char *const names[] = {"a", "b", "c"};
    cay_port last = NO_PORT;
    for (int i = 0; i < 3; i++) {
        OK(cay_nats_export(env.nats, names[i], open_port(NULL, NULL, 0), NULL));
        last = lookup_port(user, names[i]);
    }
    cay_status reason = cay_join(last, TIMEOUT, NULL);
    if (reason == CAY_NO_MEMORY || reason == CAY_CLOSED) log_event('w');
    CHECK(cay_nats_stats_of(user).remote_ports == 2);
    OK(cay_nats_close(user, TIMEOUT));
    OK(fixture_close(&env));
}

/* Sends a new port, which stays open, and returns the remote port that `receiver` gets for it. */
static cay_port transfer_new_port(cay_port remote_receiver, cay_port receiver,
                                  cay_port *local_port) {
    *local_port = open_port(NULL, NULL, 0);
    OK(cay_send(remote_receiver, command_new(ECHO, 0, *local_port, NULL)));
    const command *received = receive_message(receiver);
    return received ? received->port : NO_PORT;
}

SCENARIO(idle_remote_ports_are_evicted_and_those_in_use_are_not, "w") {
    enum { IDLE_COUNT = 20, MAX_PORTS = IDLE_COUNT + 3, ACTIVE = 0, WATCHED = 1 };
    /* The owner has the same limit, so its ends of evicted channels must be freed too. */
    cay_nats_options options = {.timeout = SHORT_TIMEOUT / 2, .max_ports = MAX_PORTS};
    test_server server = server_create(" ");
    cay_nats *owner = connect_with(&server, options), *service = connect_with(&server, options);
    cay_port inbox = open_port(NULL, NULL, 0), local[MAX_PORTS], remote[MAX_PORTS];
    OK(cay_nats_export(service, "service", inbox, NULL));
    OK(cay_nats_export(owner, "named", local[MAX_PORTS - 1] = open_port(NULL, NULL, 0), NULL));
    remote[MAX_PORTS - 1] = lookup_port(service, "named");
    cay_port remote_inbox = lookup_port(owner, "service");
    for (int i = 0; i < MAX_PORTS - 1; i++)
        remote[i] = transfer_new_port(remote_inbox, inbox, &local[i]);
    start_watch(remote[WATCHED], CAY_DISCONNECTED, 'w');
    for (uint64_t end = cay_now() + options.timeout * 7 / 4; cay_now() < end; sleep_briefly()) {
        send_int(remote[ACTIVE], 0);
        receive_int(local[ACTIVE]);
    }

    for (int i = 2; i < 2 + IDLE_COUNT; i++) {
        cay_port idle = remote[i];
        remote[i] = transfer_new_port(remote_inbox, inbox, &local[i]);
        CHECK_STATUS(cay_send(idle, NULL), CAY_CLOSED);
    }
    CHECK(cay_nats_stats_of(service).remote_ports == MAX_PORTS);
    for (int i = 0; i < MAX_PORTS; i++) {
        send_int(remote[i], i);
        CHECK(receive_int(local[i]) == i);
    }
    OK(cay_nats_close(service, TIMEOUT));
    OK(cay_nats_close(owner, TIMEOUT));
    server_destroy(&server);
}

static void *call_from_plain_thread(void *nats) {
    cay_port port;
    CHECK_ERROR(cay_nats_allow(nats, CAY_TYPE(label)), CAY_INVALID,
                "cay_nats_allow: this thread is no isolate");
    CHECK_ERROR(cay_nats_export(nats, "name", NO_PORT, NULL), CAY_INVALID,
                "cay_nats_export: this thread");
    CHECK_ERROR(cay_nats_unexport(nats, "name"), CAY_INVALID, "cay_nats_unexport: this thread");
    CHECK_ERROR(cay_nats_lookup(nats, "name", 0, &port), CAY_INVALID,
                "cay_nats_lookup: this thread");
    CHECK_ERROR(cay_nats_find(nats, "name", 0, NULL, NULL, NULL), CAY_INVALID,
                "cay_nats_find: this thread");
    return NULL;
}

SCENARIO(a_call_outside_an_isolate_is_named, "") {
    test_server server = server_create(" ");
    cay_nats *nats = connect_to(&server);
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, call_from_plain_thread, nats) &&
          !pthread_join(thread, NULL));
    OK(cay_nats_close(nats, TIMEOUT));
    server_destroy(&server);
}

SCENARIO(invalid_options_are_rejected, "") {
    test_server server = server_create("max_payload: 100");
    cay_nats *nats;
    const cay_nats_options bad[] = {
        {.timeout = 5000},     {.timeout = CAY_FOREVER},  {.max_message_bytes = SIZE_MAX},
        {.password = "alone"}, {.key_file = "alone.pem"}, {.ca_file = "/nonexistent/ca.pem"}};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        CHECK_STATUS(cay_nats_connect(server.url, &bad[i], &nats), CAY_INVALID);
    CHECK_ERROR(cay_nats_connect(server.url, NULL, &nats), CAY_DISCONNECTED, "max_payload");
    process_kill(&server.process);
    CHECK_ERROR(cay_nats_connect(server.url, NULL, &nats), CAY_DISCONNECTED, "cannot connect");
    DETAIL_HAS(server.url + strlen("nats://"));
    CHECK(!strstr(cay_error_detail(), ".c:"));
    CHECK(!nats);
    server_destroy(&server);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_sender_rejects_with_the_field_path),
        cmocka_unit_test(a_remote_isolate_cannot_be_controlled),
        cmocka_unit_test(only_allowed_types_are_received),
        cmocka_unit_test(a_rejected_send_closes_the_port_and_leaves_no_gap),
        cmocka_unit_test(limits_hold_at_the_sender_and_at_the_receiver),
        cmocka_unit_test(ports_are_limited_in_both_directions),
        cmocka_unit_test(idle_remote_ports_are_evicted_and_those_in_use_are_not),
        cmocka_unit_test(a_call_outside_an_isolate_is_named),
        cmocka_unit_test(invalid_options_are_rejected),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
