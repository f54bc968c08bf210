/* The ordered shutdown: requests in flight complete, and children stop from the newest to the
 * oldest before their parent ends. */
#include "tests/isolate/scenario.h"

#include <unistd.h>

static cay_port database, backend;

static void stop_self(void *) { OK(cay_stop(cay_self(), TIMEOUT)); }

static void reply_now(void *request, void *) { OK(cay_reply(request, NULL)); }
static void send_reply(void *request) { reply_now(request, NULL); }

static void reply_later(void *request, void *) {
    OK(cay_after(CAY_MS(30), send_reply, request, NULL));
    log_event('q');
}

static void run_database(void *) { OK(cay_listen(cay_self(), reply_now, NULL)); }
static void run_backend(void *) { OK(cay_listen(cay_self(), reply_later, NULL)); }

static void query_database(cay_status status, void *, void *) {
    OK(status);
    OK(cay_call_wait(database, NULL, TIMEOUT, NULL));
    log_event('r');
}

static void run_client(void *) { OK(cay_call(backend, NULL, TIMEOUT, query_database, NULL, NULL)); }

SCENARIO(a_request_in_flight_completes, "qr") {
    database = spawn_isolate(run_database, NULL);
    backend = spawn_isolate(run_backend, NULL);
    spawn_isolate(run_client, NULL);
    wait_for_event('q');
    OK(cay_after(0, stop_self, NULL, NULL));
}

SCENARIO(a_parent_finishes_its_own_requests_before_its_children_stop, "qr") {
    database = spawn_isolate(run_database, NULL);
    backend = spawn_isolate(run_backend, NULL);
    run_client(NULL);
    stop_self(NULL);
}

static void do_nothing(void *) {}

static void hold_request(void *, void *) {
    OK(cay_after(2 * TIMEOUT, do_nothing, NULL, NULL));
    OK(cay_every(CAY_MS(1), do_nothing, NULL, NULL));
}

static void run_silent_server(void *) {
    hold_request(receive_message(cay_self()), NULL);
    log_event('h');
    stop_self(NULL);
}

SCENARIO(a_stopping_isolate_waits_only_for_timers_that_can_reply, "qthr") {
    backend = spawn_isolate(run_backend, NULL);
    OK(cay_call(backend, NULL, TIMEOUT, check_completion, EXPECT(CAY_OK, 'r'), NULL));
    wait_for_event('q');
    OK(cay_stop(backend, TIMEOUT));
    OK(cay_join(backend, TIMEOUT, NULL));
    log_event('t');
    cay_port silent = spawn_isolate(run_silent_server, NULL);
    CHECK(cay_call_wait(silent, NULL, CAY_FOREVER, NULL) == CAY_CLOSED);
    OK(cay_join(silent, TIMEOUT, NULL));
}

static void log_slowly(void *event) {
    usleep(2000);
    log_event((char)cay_to_int(event));
}

/* Logs its letter as it ends. An upper-case one has two children. */
static void run_logger(void *letter) {
    listen_forever(NULL);
    OK(cay_at_exit(log_slowly, letter));
    if (cay_to_int(letter) != 'B') return;
    spawn_isolate(run_logger, cay_from_int('x'));
    spawn_isolate(run_logger, cay_from_int('y'));
}

static void run_parent(void *) {
    OK(cay_on_stop(log_event_callback, EVENT('s')));
    OK(cay_at_exit(log_event_callback, EVENT('p')));
    cay_port first = spawn_isolate(run_logger, cay_from_int('a'));
    OK(cay_watch(first, check_completion, EXPECT(CAY_OK, 'd'), NULL));
    spawn_isolate(run_logger, cay_from_int('B'));
    spawn_isolate_with(block_forever, NULL, (cay_isolate_options){.bond = CAY_DEPENDENT});
    spawn_isolate(run_logger, cay_from_int('c'));
}

SCENARIO(children_stop_in_reverse_order_before_their_parent_ends, "scyxBadpw") {
    cay_port parent = spawn_isolate(run_parent, NULL);
    OK(cay_stop(parent, TIMEOUT));
    OK(cay_watch(parent, check_completion, EXPECT(CAY_OK, 'w'), NULL));
}

static cay_port first_isolate;

static void call_ancestor(void *) {
    cay_port found;
    OK(cay_lookup("first", &found));
    for (int i = 0; i < 200; i++) OK(cay_send_wait(found, NULL, TIMEOUT));
    OK(cay_call_wait(found, NULL, TIMEOUT, NULL));
    log_event('g');
}

static void run_descendant(void *depth) {
    listen_forever(NULL);
    if (depth)
        spawn_isolate(run_descendant, NULL);
    else
        OK(cay_on_stop(call_ancestor, NULL));
}

static void reply_to_requests(void *message, void *) {
    if (message) reply_now(message, NULL);
}

static void run_stoppable_parent(void *) {
    OK(cay_bind("first", cay_self()));
    OK(cay_listen(cay_self(), reply_to_requests, NULL));
    OK(cay_on_stop(log_event_callback, EVENT('s')));
    spawn_isolate(run_descendant, cay_from_int(1));
}

SCENARIO(a_stopping_parent_serves_only_its_descendants, "sg") {
    first_isolate =
        spawn_isolate_with(run_stoppable_parent, NULL, (cay_isolate_options){.inbox_bound = 200});
    OK(cay_stop(first_isolate, TIMEOUT));
    wait_for_event('s');
    CHECK(cay_send(first_isolate, NULL) == CAY_CLOSED);
    CHECK(cay_lookup("first", &(cay_port){}) == CAY_NOT_FOUND);
    OK(cay_join(first_isolate, TIMEOUT, NULL));
}

static void run_stubborn(void *) {
    for (;; usleep(1000)) cay_poll();
}

SCENARIO(a_child_that_outlasts_the_grace_is_killed_alone, "ak") {
    spawn_isolate(run_logger, cay_from_int('a'));
    cay_port stubborn = spawn_isolate(run_stubborn, NULL);
    OK(cay_watch(stubborn, check_completion, EXPECT(CAY_KILLED, 'k'), NULL));
    OK(cay_stop(cay_self(), CAY_SECONDS(2)));
}

enum { PEER_COUNT = 64, CHAIN_LENGTH = 2000 };

static const cay_isolate_options lightweight = {.lightweight = true};
static atomic_int stopping_count;

static void finish_when_all_stop(void *) {
    if (stopping_count < PEER_COUNT)
        OK(cay_after(CAY_MS(2), finish_when_all_stop, NULL, NULL));
    else
        OK(cay_call_wait(database, NULL, TIMEOUT, NULL));
}

static void count_stop(void *) {
    stopping_count++;
    finish_when_all_stop(NULL);
}

static void run_peer(void *) {
    listen_forever(NULL);
    OK(cay_on_stop(count_stop, NULL));
}

/* No peer ends until all are stopping, and each then needs the database. */
SCENARIO(slow_peers_stop_together_and_before_an_older_service, "") {
    database = spawn_isolate(run_database, NULL);
    for (int i = 0; i < PEER_COUNT; i++) spawn_isolate_with(run_peer, NULL, lightweight);
    stop_self(NULL);
}

static atomic_int next_index;

static void check_index(void *index) {
    CHECK(--next_index == cay_to_int(index));
    if (!next_index) log_event('0');
}

static void run_indexed(void *index) {
    listen_forever(NULL);
    OK(cay_on_stop(check_index, index));
}

SCENARIO(many_children_stop_in_order, "0") {
    next_index = CHAIN_LENGTH;
    for (int i = 0; i < CHAIN_LENGTH; i++)
        spawn_isolate_with(run_indexed, cay_from_int(i), lightweight);
    OK(cay_stop(cay_self(), CAY_FOREVER));
}

static void fail_once_then_log(void *letter) {
    if (has_event('f')) {
        run_logger(letter);
        return;
    }
    log_event('f');
    cay_fail("planned failure");
}

static void stop_after_restart(cay_port, void *) { stop_self(NULL); }
static void ignore_failure(cay_status, void *, void *) {}

SCENARIO(a_restarted_child_keeps_its_position, "fcba") {
    spawn_isolate(run_logger, cay_from_int('a'));
    cay_supervise_options options = {.restarted = stop_after_restart, .failed = ignore_failure};
    OK(cay_supervise(fail_once_then_log, cay_from_int('b'), &options, NULL, NULL, NULL, NULL));
    spawn_isolate(run_logger, cay_from_int('c'));
}

static cay_port grandparent;

static void send_to_grandparent(void *) { OK(cay_send(grandparent, NULL)); }

static void run_grandchild(void *) {
    listen_forever(NULL);
    OK(cay_on_stop(send_to_grandparent, NULL));
}

static void spawn_grandchild_and_finish(void *) { spawn_isolate(run_grandchild, NULL); }

SCENARIO(a_descendant_whose_parent_has_finished_can_send_during_a_stop, "m") {
    grandparent = cay_self();
    OK(cay_listen(cay_self(), log_event_handler, EVENT('m')));
    OK(cay_join(spawn_isolate(spawn_grandchild_and_finish, NULL), TIMEOUT, NULL));
    stop_self(NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_in_flight_completes),
        cmocka_unit_test(a_parent_finishes_its_own_requests_before_its_children_stop),
        cmocka_unit_test(a_stopping_isolate_waits_only_for_timers_that_can_reply),
        cmocka_unit_test(children_stop_in_reverse_order_before_their_parent_ends),
        cmocka_unit_test(a_stopping_parent_serves_only_its_descendants),
        cmocka_unit_test(a_child_that_outlasts_the_grace_is_killed_alone),
        cmocka_unit_test(slow_peers_stop_together_and_before_an_older_service),
        cmocka_unit_test(many_children_stop_in_order),
        cmocka_unit_test(a_restarted_child_keeps_its_position),
        cmocka_unit_test(a_descendant_whose_parent_has_finished_can_send_during_a_stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
