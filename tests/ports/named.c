/* Get-or-spawn by name, the idle timeout, and a table of many names. */
#include "tests/isolate/scenario.h"

#include <stdio.h>
#include <unistd.h>

enum { CLIENT_COUNT = 4, NAME_COUNT = 100, MESSAGES_PER_CLIENT = 400, MANY_NAMES = 50000 };

/* Named isolates belong to the first isolate, which a SCENARIO is not under CAY_DEBUG=lightweight.
 */
#define FIRST_ISOLATE_SCENARIO(name, events)                                                       \
    static void name##_entry(void *);                                                              \
    static void name(void **) {                                                                    \
        OK(cay_run(name##_entry, NULL, NULL));                                                     \
        scenario_assert_result(events);                                                            \
    }                                                                                              \
    static void name##_entry(void *)

static const cay_isolate_options lightweight = {.lightweight = true};
static atomic_int start_count;
static _Atomic uint64_t inbox_ids[NAME_COUNT];

static void run_counted(void *) {
    cay_port found;
    start_count++;
    OK(cay_lookup(cay_isolate_name(), &found));
    CHECK(cay_port_equal(found, cay_self()));
    listen_forever(NULL);
}

static void get_all_names(void *) {
    wait_for_event('g');
    for (int i = 0; i < NAME_COUNT; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "session %d", i);
        cay_port port;
        OK(cay_get_or_spawn(name, run_counted, NULL, &lightweight, &port));
        uint64_t earlier_id = atomic_exchange(&inbox_ids[i], port.id);
        CHECK(!earlier_id || earlier_id == port.id);
    }
}

static void run_clients(cay_entry *entry) {
    cay_port clients[CLIENT_COUNT];
    for (int i = 0; i < CLIENT_COUNT; i++) clients[i] = spawn_isolate(entry, cay_from_int(i));
    log_event('g');
    for (int i = 0; i < CLIENT_COUNT; i++) OK(cay_join(clients[i], TIMEOUT, NULL));
}

FIRST_ISOLATE_SCENARIO(concurrent_callers_spawn_one_isolate_for_each_name, "g") {
    run_clients(get_all_names);
    for (int i = 0; i < NAME_COUNT; i++) OK(cay_ping_wait((cay_port){inbox_ids[i]}, TIMEOUT));
    CHECK(start_count == NAME_COUNT);
    cay_port port;
    CHECK(cay_get_or_spawn(NULL, run_counted, NULL, NULL, &port) == CAY_INVALID);
    CHECK(cay_get_or_spawn("new", NULL, NULL, NULL, &port) == CAY_INVALID);
    OK(cay_stop(cay_self(), TIMEOUT));
}

/* Each incarnation loads the total as it starts, and saves it as it stops. */
static atomic_int saved_total, running_count;

static void add_one(void *message, void *total) {
    ((port_message *)total)->number++;
    if (message) OK(cay_reply(message, NULL));
}

static void save_total(void *total) {
    usleep(200);
    saved_total = ((port_message *)total)->number;
    running_count--;
}

static void run_session(void *name) {
    CHECK(cay_length(name) == strlen("counter") && ++running_count == 1);
    start_count++;
    port_message *total = port_message_new(cay_self(), saved_total);
    OK(cay_listen(cay_self(), add_one, total));
    OK(cay_on_stop(save_total, total));
    OK(cay_set_idle_timeout(CAY_US(100)));
}

static void send_with_pauses(void *index) {
    const cay_isolate_options options = {.lightweight = cay_to_int(index) % 2};
    for (unsigned i = 0; i < MESSAGES_PER_CLIENT; i++) {
        OK(i % 4 ? cay_send_named("counter", run_session, &options, NULL)
                 : cay_call_named_wait("counter", run_session, &options, NULL, TIMEOUT, NULL));
        usleep(i % 100 ? i * 7 % 900 : 20000);
    }
}

static void race_with_idle_timeout(void *) { run_clients(send_with_pauses); }

static void an_idle_timeout_loses_no_message(void **) {
    start_count = 0;
    scenario_run(race_with_idle_timeout, NULL, CAY_OK, "g");
    assert_int_equal(saved_total, CLIENT_COUNT * MESSAGES_PER_CLIENT);
    assert_true(start_count > 1);
}

static void send_reply(void *request) { OK(cay_reply(request, NULL)); }

static void reply_later(void *request, void *) {
    OK(cay_after(CAY_MS(20), send_reply, request, NULL));
}

static void check_not_early(void *started_at) {
    CHECK(cay_now() - (uint64_t)cay_to_int(started_at) >= CAY_MS(20));
    log_event('i');
}

static void run_slow_session(void *) {
    OK(cay_listen(cay_self(), reply_later, NULL));
    OK(cay_on_stop(check_not_early, cay_from_int((int64_t)cay_now())));
    OK(cay_set_idle_timeout(CAY_FOREVER - 1));
    OK(cay_set_idle_timeout(CAY_MS(1)));
}

static void run_unlimited_session(void *) {
    listen_forever(NULL);
    OK(cay_set_idle_timeout(0));
    OK(cay_set_idle_timeout(CAY_FOREVER));
}

SCENARIO(an_isolate_that_owes_a_reply_is_not_idle, "i") {
    cay_port unlimited;
    OK(cay_get_or_spawn("no timeout", run_unlimited_session, NULL, NULL, &unlimited));
    OK(cay_call_named_wait("slow", run_slow_session, &lightweight, NULL, TIMEOUT, NULL));
    wait_for_event('i');
    OK(cay_send(unlimited, NULL));
    OK(cay_kill(unlimited));
}

static void run_logger(void *letter) {
    listen_forever(NULL);
    OK(cay_at_exit(log_event_callback, EVENT(cay_to_int(letter))));
}

static void spawn_session_and_fail(void *) {
    OK(cay_get_or_spawn("shared", run_logger, cay_from_int('s'), &lightweight, &(cay_port){}));
    cay_fail("planned failure");
}

static void run_acceptor(void *) {
    run_logger(cay_from_int('a'));
    CHECK(cay_join(spawn_isolate(spawn_session_and_fail, NULL), TIMEOUT, NULL) == CAY_FAILED);
    send_int(cay_parent(), 0);
}

FIRST_ISOLATE_SCENARIO(a_named_isolate_outlives_its_client_and_stops_after_it, "nasd") {
    spawn_isolate(run_logger, cay_from_int('d'));
    spawn_isolate(run_acceptor, NULL);
    spawn_isolate(run_logger, cay_from_int('n'));
    receive_int(cay_self());
    OK(cay_stop(cay_self(), TIMEOUT));
}

SCENARIO(many_names_can_be_bound_and_expire_with_their_ports, "") {
    cay_port ports[] = {open_port(NULL, NULL, 0), open_port(NULL, NULL, 0)}, found;
    char name[32];
    for (int i = 0; i < MANY_NAMES; i++) {
        (void)snprintf(name, sizeof name, "name %d", i);
        OK(cay_bind(name, ports[i % 2]));
    }
    OK(cay_port_close(ports[1]));
    for (int i = 0; i < MANY_NAMES; i++) {
        (void)snprintf(name, sizeof name, "name %d", i);
        cay_status expected = i % 2 ? CAY_NOT_FOUND : CAY_OK;
        CHECK(cay_lookup(name, &found) == expected && found.id == (i % 2 ? 0 : ports[0].id));
        CHECK(cay_unbind(name) == expected && cay_lookup(name, &found) == CAY_NOT_FOUND);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(concurrent_callers_spawn_one_isolate_for_each_name),
        cmocka_unit_test(an_idle_timeout_loses_no_message),
        cmocka_unit_test(an_isolate_that_owes_a_reply_is_not_idle),
        cmocka_unit_test(a_named_isolate_outlives_its_client_and_stops_after_it),
        cmocka_unit_test(many_names_can_be_bound_and_expire_with_their_ports),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
