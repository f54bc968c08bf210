/* Cycles of blocking calls are found, and fail exactly one of their calls. */
#include "tests/isolate/scenario.h"

#include <unistd.h>

enum { MAX_RING_SIZE = 5 };

static cay_port ring[MAX_RING_SIZE];
static int ring_size;
static atomic_int deadlock_count;

static void reply_at_once(void *request, void *) { cay_reply(request, NULL); }

static void call_next(void *message) {
    int index = (int)cay_to_int(message);
    wait_for_event((char)('0' + ring_size));
    cay_status status = cay_call_wait(ring[(index + 1) % ring_size], NULL, CAY_FOREVER, NULL);
    deadlock_count += status == CAY_DEADLOCK;
    for (int i = 0; status && i < ring_size; i++) DETAIL_HAS(((char[]){'"', (char)('a' + i), 0}));
    OK(cay_listen(cay_self(), reply_at_once, NULL));
    send_int(cay_parent(), 0);
}

SCENARIO(a_cycle_fails_one_call_and_names_the_isolates, "235") {
    for (ring_size = 2; ring_size <= MAX_RING_SIZE; ring_size += ring_size - 1) {
        deadlock_count = 0;
        for (int i = 0; i < ring_size; i++)
            ring[i] = spawn_isolate_with(
                call_next, cay_from_int(i),
                (cay_isolate_options){.name = (char[]){(char)('a' + i), 0}, .bond = CAY_DEPENDENT});
        log_event((char)('0' + ring_size));
        for (int i = 0; i < ring_size; i++) receive_message(cay_self());
        CHECK(deadlock_count == 1);
    }
}

static void forward_late(void *) {
    void *request = receive_message(cay_self());
    usleep(50000);
    OK(cay_send(cay_parent(), request));
}

SCENARIO(a_forward_can_close_a_cycle, "") {
    CHECK(cay_call_wait(spawn_isolate(forward_late, NULL), NULL, CAY_FOREVER, NULL) ==
          CAY_DEADLOCK);
}

static void call_parent(void *fills_port) {
    if (fills_port) fill_port(cay_parent());
    cay_status status = cay_call_wait(cay_parent(), NULL, CAY_FOREVER, NULL);
    deadlock_count += status == CAY_DEADLOCK;
}

static const cay_run_options small_inbox = {.main.inbox_bound = 1000};

SCENARIO_WITH(a_join_and_a_full_port_are_part_of_a_cycle, &small_inbox, CAY_OK, "") {
    for (int i = 0; i < 2; i++) {
        deadlock_count = 0;
        cay_port child = spawn_isolate(call_parent, i ? cay_from_int(1) : NULL);
        cay_status status = cay_join(child, CAY_FOREVER, NULL);
        deadlock_count += status == CAY_DEADLOCK;
        for (void *message; status && cay_join(child, CAY_MS(1), NULL);)
            while (!cay_receive(cay_self(), 0, &message))
                if (!cay_is_int(message)) cay_reply(message, NULL);
        CHECK(deadlock_count == 1);
    }
}

static void *reply_from_job(void *request) {
    usleep(100000);
    OK(cay_reply(request, NULL));
    return NULL;
}

static void offload_and_call_back(void *) {
    OK(cay_offload(reply_from_job, receive_message(cay_self()), NULL, NULL));
    OK(cay_call_wait(cay_parent(), NULL, TIMEOUT, NULL));
}

SCENARIO(a_request_that_a_job_replies_to_is_no_deadlock, "") {
    OK(cay_call_wait(spawn_isolate(offload_and_call_back, NULL), NULL, TIMEOUT, NULL));
    OK(cay_reply(receive_message(cay_self()), NULL));
}

SCENARIO(a_join_with_a_timeout_is_no_deadlock, "") {
    deadlock_count = 0;
    cay_port child = spawn_isolate(call_parent, NULL);
    CHECK(cay_join(child, CAY_MS(100), NULL) == CAY_TIMED_OUT);
    OK(cay_reply(receive_message(cay_self()), NULL));
    OK(cay_join(child, TIMEOUT, NULL));
    CHECK(!deadlock_count);
}

static bool is_waiting_for(cay_port inbox, cay_port target) {
    cay_inspection *inspection;
    bool is_waiting = false;
    if (!OK(cay_inspect(&inspection))) return true;
    for (size_t i = 0; i < inspection->count; i++)
        is_waiting |= cay_port_equal(inspection->isolates[i].inbox, inbox) &&
                      cay_port_equal(inspection->isolates[i].waits_for, target);
    cay_inspection_free(inspection);
    return is_waiting;
}

static void join_sibling(void *sibling) {
    OK(cay_join(((port_message *)sibling)->port, TIMEOUT, NULL));
}

SCENARIO(an_inspection_says_who_waits_for_whom, "") {
    cay_port caller = spawn_isolate(call_parent, NULL);
    cay_port joiner = spawn_isolate(join_sibling, port_message_new(caller, 0));
    uint64_t deadline = cay_now() + TIMEOUT;
    while (!(is_waiting_for(caller, cay_self()) && is_waiting_for(joiner, caller)) &&
           CHECK(cay_now() < deadline))
        usleep(1000);
    CHECK(is_waiting_for(cay_self(), (cay_port){}));
    OK(cay_reply(receive_message(cay_self()), NULL));
}

static void fill_parent_late(void *) {
    usleep(100000);
    fill_port(cay_parent());
    OK(cay_send_wait(cay_parent(), NULL, CAY_FOREVER));
}

SCENARIO_WITH(a_send_can_close_a_cycle_with_an_earlier_join, &small_inbox, CAY_OK, "") {
    cay_port child = spawn_isolate(fill_parent_late, NULL);
    CHECK(cay_join(child, CAY_FOREVER, NULL) == CAY_DEADLOCK);
    while (receive_message(cay_self())) continue;
    OK(cay_join(child, TIMEOUT, NULL));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cycle_fails_one_call_and_names_the_isolates),
        cmocka_unit_test(a_forward_can_close_a_cycle),
        cmocka_unit_test(a_join_and_a_full_port_are_part_of_a_cycle),
        cmocka_unit_test(a_request_that_a_job_replies_to_is_no_deadlock),
        cmocka_unit_test(a_join_with_a_timeout_is_no_deadlock),
        cmocka_unit_test(an_inspection_says_who_waits_for_whom),
        cmocka_unit_test(a_send_can_close_a_cycle_with_an_earlier_join),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
