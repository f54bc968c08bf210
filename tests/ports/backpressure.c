/* Port bounds, and the three ways to send to a full port. */
#include "tests/isolate/scenario.h"

#include <pthread.h>

enum { BOUND = 1000 };

SCENARIO(a_full_port_rejects_and_loses_nothing, "") {
    cay_port port = open_port(NULL, NULL, BOUND);
    int count = fill_port(port);
    CHECK(count > 10 && count <= BOUND / 8);
    CHECK(cay_send_wait(port, NULL, TIMEOUT) == CAY_FULL);
    CHECK(receive_int(port) == 0);
    OK(cay_send(port, cay_from_int(count)));
    for (int i = 1; i <= count; i++) CHECK(receive_int(port) == i);
}

SCENARIO(ports_are_bounded_by_default, "") {
    cay_bytes *message = cay_bytes_new(10000);
    size_t sent = 0;
    while (cay_send(cay_self(), message) == CAY_OK) sent += 10000;
    CHECK(sent <= CAY_DEFAULT_PORT_BOUND && sent > CAY_DEFAULT_PORT_BOUND / 2);
}

SCENARIO(a_message_over_the_bound_passes_only_an_empty_queue, "") {
    cay_port port = open_port(NULL, NULL, BOUND);
    cay_buffer *large = cay_buffer_new(100 * BOUND);
    send_int(port, 1);
    CHECK(cay_send(port, large) == CAY_FULL && cay_length(large) == 100 * BOUND);
    receive_message(port);
    OK(cay_send(port, large));
    CHECK(cay_length(large) == 0 && cay_send(port, NULL) == CAY_FULL);
    CHECK(cay_length(receive_message(port)) == 100 * BOUND);
}

static cay_port spawn_with_small_inbox(cay_entry *entry) {
    return spawn_isolate_with(entry, NULL, (cay_isolate_options){.inbox_bound = BOUND});
}

static void drain_after_event(void *unused) {
    wait_for_event('g');
    while (cay_is_int(receive_message(cay_self()))) continue;
    log_event('d');
}

SCENARIO(a_sender_waits_for_space_or_times_out, "gd") {
    cay_port other = spawn_with_small_inbox(drain_after_event);
    fill_port(other);
    CHECK(cay_send_wait(other, NULL, CAY_MS(2)) == CAY_TIMED_OUT);
    log_event('g');
    OK(cay_send_wait(other, cay_bytes_new(10 * BOUND), TIMEOUT));
}

static void send_large(cay_status status, void *result, void *context) {
    OK(status);
    CHECK(has_event('g'));
    OK(cay_send(((port_message *)context)->port, cay_bytes_new(10 * BOUND)));
}

SCENARIO(a_sender_is_called_back_when_its_rejected_message_fits, "gd") {
    cay_port other = spawn_with_small_inbox(drain_after_event);
    send_int(other, 1);
    CHECK(cay_send(other, cay_bytes_new(10 * BOUND)) == CAY_FULL);
    OK(cay_when_room(other, send_large, port_message_new(other, 0), NULL));
    OK(cay_after(CAY_MS(2), log_event_callback, EVENT('g'), NULL));
}

SCENARIO(waiting_for_space_ends_when_the_port_closes, "erc") {
    cay_port port = open_port(NULL, NULL, BOUND);
    OK(cay_when_room(port, check_completion, EXPECT(CAY_OK, 'r'), NULL));
    fill_port(port);
    OK(cay_when_room(port, check_completion, EXPECT(CAY_CLOSED, 'c'), NULL));
    OK(cay_port_close(port));
    log_event('e');
}

static void *post_to_full_port(void *port) {
    cay_port to = *(cay_port *)port;
    CHECK(cay_post_int(to, 1, 0) == CAY_FULL && cay_post_int(to, 1, CAY_MS(1)) == CAY_TIMED_OUT);
    log_event('t');
    OK(cay_post_int(to, -1, TIMEOUT));
    return NULL;
}

SCENARIO(a_plain_thread_waits_for_space, "t") {
    cay_port port = open_port(NULL, NULL, BOUND);
    int count = fill_port(port);
    pthread_t thread;
    pthread_create(&thread, NULL, post_to_full_port, &port);
    wait_for_event('t');
    for (int i = 0; i < count; i++) receive_message(port);
    CHECK(receive_int(port) == -1);
    pthread_join(thread, NULL);
}

static void block_on_full_peer(void *unused) {
    cay_port other = ((port_message *)receive_message(cay_self()))->port;
    send_int(cay_parent(), 0);
    wait_for_event('g');
    fill_port(other);
    send_int(cay_parent(), 0);
    /* The other is killed in turn, which may come first. */
    CHECK(cay_send_wait(other, NULL, CAY_FOREVER) == CAY_CLOSED);
    block_forever(NULL);
}

SCENARIO(isolates_that_fill_each_others_queues_can_be_pinged_and_killed, "g") {
    cay_port pair[] = {spawn_with_small_inbox(block_on_full_peer),
                       spawn_with_small_inbox(block_on_full_peer)};
    for (int i = 0; i < 2; i++) OK(cay_send(pair[i], port_message_new(pair[1 - i], 0)));
    for (int i = 0; i < 2; i++) receive_message(cay_self());
    log_event('g');
    for (int i = 0; i < 2; i++) receive_message(cay_self());
    for (int i = 0; i < 2; i++) OK(cay_ping_wait(pair[i], TIMEOUT));
    for (int i = 0; i < 2; i++) OK(cay_kill(pair[i]));
    for (int i = 0; i < 2; i++) CHECK(cay_join(pair[i], TIMEOUT, NULL) == CAY_KILLED);
}

/* The small ones take all the space as soon as there is any. */
SCENARIO(small_messages_cannot_starve_a_large_one, "") {
    for (size_t size = BOUND / 2; size <= (size_t)8 * BOUND; size *= 4) {
        cay_port port = open_port(NULL, NULL, BOUND);
        cay_bytes *large = cay_bytes_new(size);
        for (int remaining_count = fill_port(port); remaining_count; remaining_count--) {
            CHECK(cay_send(port, large) == CAY_FULL);
            receive_message(port);
            fill_port(port);
        }
        OK(cay_send(port, large));
        CHECK(cay_send(port, large) == CAY_FULL && cay_send(port, NULL) == CAY_FULL);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_port_rejects_and_loses_nothing),
        cmocka_unit_test(ports_are_bounded_by_default),
        cmocka_unit_test(a_message_over_the_bound_passes_only_an_empty_queue),
        cmocka_unit_test(a_sender_waits_for_space_or_times_out),
        cmocka_unit_test(a_sender_is_called_back_when_its_rejected_message_fits),
        cmocka_unit_test(waiting_for_space_ends_when_the_port_closes),
        cmocka_unit_test(a_plain_thread_waits_for_space),
        cmocka_unit_test(isolates_that_fill_each_others_queues_can_be_pinged_and_killed),
        cmocka_unit_test(small_messages_cannot_starve_a_large_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
