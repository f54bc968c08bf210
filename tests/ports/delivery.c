/* Messages arrive once, in order, and only while their port is open. */
#include "tests/isolate/scenario.h"

#include <pthread.h>
#include <stdlib.h>

CAY_RECORD(numbered, CAY_REF(cay_bytes, padding), CAY_FIELD(int, sender), CAY_FIELD(int, number));

enum { SENDER_COUNT = 4, MESSAGES_PER_SENDER = 3000 };

/* From a few bytes to past what travels inline, so that entries end everywhere in a chunk. */
static size_t get_padding_length(int number) {
    return number % 97 ? number * 7 % 300 : number * 13;
}

static void send_numbered(void *message) {
    const port_message *to = message;
    for (int i = 0; i < MESSAGES_PER_SENDER; i++) {
        numbered *next = cay_new(numbered);
        next->sender = to->number;
        next->number = i;
        cay_set(next, padding, cay_bytes_new(get_padding_length(i)));
        memset(cay_data(next->padding), i, get_padding_length(i));
        OK(cay_send_wait(to->port, next, TIMEOUT));
    }
}

static int expected_numbers[SENDER_COUNT];

static void check_numbered(void *message, void *context) {
    const numbered *received = message;
    size_t length = cay_length(received->padding);
    CHECK(received->number == expected_numbers[received->sender]++ &&
          length == get_padding_length(received->number));
    CHECK(!length || cay_data(received->padding)[length - 1] == (uint8_t)received->number);
}

static void on_sender_exit(cay_status reason, void *result, void *context) {
    CHECK(reason == CAY_OK && expected_numbers[cay_to_int(context)] == MESSAGES_PER_SENDER);
    log_event('x');
}

SCENARIO(each_senders_messages_come_in_order_and_before_its_exit, "xxxx") {
    cay_port port = open_port(check_numbered, NULL, 100000);
    OK(cay_port_keep_alive(port, false));
    for (int i = 0; i < SENDER_COUNT; i++)
        OK(cay_watch(spawn_isolate(send_numbered, port_message_new(port, i)), on_sender_exit,
                     cay_from_int(i), NULL));
}

static void echo_numbers(void *unused) {
    for (port_message *received; (received = receive_message(cay_self()));)
        send_int(received->port, received->number);
}

SCENARIO(no_wake_up_is_lost_whether_the_receiver_spins_or_sleeps, "") {
    cay_port other = spawn_isolate(echo_numbers, NULL);
    for (int i = 0; i < 3000; i++) {
        for (uint64_t until = cay_now() + CAY_US(i % 120); cay_now() < until;) continue;
        OK(cay_send(other, port_message_new(cay_self(), i)));
        CHECK(receive_int(cay_self()) == i);
    }
    OK(cay_send(other, NULL));
}

static cay_port shared_port;

static void close_at_once(void *message, void *context) {
    log_event('h');
    OK(cay_port_close(shared_port));
}

SCENARIO(no_handler_runs_after_its_port_is_closed, "h") {
    shared_port = open_port(close_at_once, NULL, 0);
    for (int i = 0; i < 3; i++) send_int(shared_port, i);
}

static void use_foreign_port(void *message) {
    cay_port foreign = ((port_message *)message)->port;
    CHECK(cay_receive(foreign, 0, &message) == CAY_INVALID);
    CHECK(cay_listen(foreign, log_event_handler, NULL) == CAY_INVALID);
    CHECK(cay_port_close(foreign) == CAY_INVALID);
}

SCENARIO(stale_and_foreign_ports_are_errors, "") {
    void *message;
    cay_port stale = open_port(NULL, NULL, 0);
    CHECK(cay_receive(stale, 0, &message) == CAY_TIMED_OUT);
    OK(cay_port_close(stale));
    CHECK(cay_send(stale, NULL) == CAY_CLOSED && cay_port_close(stale) == CAY_CLOSED);
    CHECK(cay_receive(cay_self(), CAY_MS(1), &message) == CAY_TIMED_OUT);
    cay_port reopened = open_port(NULL, NULL, 0);
    CHECK(!cay_port_equal(reopened, stale) && cay_send(stale, NULL) == CAY_CLOSED);
    CHECK(cay_send((cay_port){0}, NULL) == CAY_CLOSED);
    CHECK(cay_send((cay_port){0x123456789}, NULL) == CAY_CLOSED);
    CHECK(cay_port_close(cay_self()) == CAY_INVALID);
    OK(cay_join(spawn_isolate(use_foreign_port, port_message_new(reopened, 0)), TIMEOUT, NULL));
}

static void stop_listening(void *message, void *context) {
    cay_collect();
    CHECK(!strcmp(cay_chars(context), "context") && cay_to_int(message) == 1);
    OK(cay_listen(cay_self(), NULL, NULL));
    CHECK(receive_int(cay_self()) == 2);
    log_event('h');
}

SCENARIO(messages_wait_for_a_handler_whose_context_is_kept, "h") {
    for (int i = 1; i <= 3; i++) send_int(cay_self(), i);
    OK(cay_listen(cay_self(), stop_listening, cay_string_new("context")));
    void *message;
    CHECK(cay_receive(cay_self(), 0, &message) == CAY_INVALID);
}

static void flood_self(void *message, void *context) {
    if (has_event('t') && has_event('p'))
        OK(cay_port_close(shared_port));
    else
        send_int(shared_port, 0);
}

static void send_to_inbox(void *context) {
    log_event('t');
    send_int(cay_self(), 0);
}

SCENARIO(a_flood_starves_neither_timers_nor_other_ports, "tp") {
    shared_port = open_port(flood_self, NULL, 0);
    for (int i = 0; i < 1000; i++) send_int(shared_port, i);
    OK(cay_listen(cay_self(), log_event_handler, EVENT('p')));
    OK(cay_port_keep_alive(cay_self(), false));
    OK(cay_after(CAY_MS(2), send_to_inbox, NULL, NULL));
}

static atomic_int posted_count, freed_count;

static void free_counted(void *data) {
    free(data);
    freed_count++;
}

static void *post_until_closed(void *port) {
    for (;;) {
        void *data = malloc(8);
        cay_status status =
            cay_post_buffer(*(cay_port *)port, data, 8, free_counted, data, TIMEOUT);
        if (status) {
            free(data);
            CHECK(status == CAY_CLOSED);
            return NULL;
        }
        posted_count++;
    }
}

static void close_during_sends(void *unused) {
    for (int round = 0; round < 50; round++) {
        cay_port port = open_port(NULL, NULL, 2000);
        pthread_t threads[3];
        for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, post_until_closed, &port);
        for (int i = 0; i < round * 3; i++) CHECK(cay_length(receive_message(port)) == 8);
        OK(cay_port_close(port));
        for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    }
}

static void a_send_that_races_a_close_is_rejected_or_freed(void **state) {
    scenario_run(close_during_sends, NULL, CAY_OK, "");
    assert_true(posted_count > 1000);
    assert_int_equal(posted_count, freed_count);
}

static void *post_each_form(void *port) {
    static char large[100000];
    large[99999] = 'z';
    cay_port to = *(cay_port *)port;
    OK(cay_post_int(to, -42, 0));
    CHECK(cay_post_int(to, INT64_MAX, 0) == CAY_OUT_OF_RANGE);
    OK(cay_post_bytes(to, "abc", 3, 0));
    OK(cay_post_bytes(to, large, sizeof large, 0));
    return NULL;
}

SCENARIO(a_plain_thread_posts_numbers_and_bytes, "") {
    cay_port inbox = cay_self();
    pthread_t thread;
    pthread_create(&thread, NULL, post_each_form, &inbox);
    CHECK(receive_int(inbox) == -42);
    cay_bytes *small = receive_message(inbox), *large = receive_message(inbox);
    CHECK(cay_length(small) == 3 && !memcmp(cay_data(small), "abc", 3));
    CHECK(cay_length(large) == 100000 && cay_data(large)[99999] == 'z');
    pthread_join(thread, NULL);
}

SCENARIO(a_name_can_be_rebound_and_expires_with_its_port, "") {
    cay_port first = open_port(NULL, NULL, 0), second = open_port(NULL, NULL, 0), found;
    CHECK(cay_lookup("service", &found) == CAY_NOT_FOUND);
    OK(cay_bind("service", first));
    CHECK(!cay_lookup("service", &found) && cay_port_equal(found, first));
    OK(cay_bind("service", second));
    CHECK(!cay_lookup("service", &found) && cay_port_equal(found, second));
    OK(cay_unbind("service"));
    CHECK(cay_unbind("service") == CAY_NOT_FOUND);

    cay_port child = spawn_isolate(listen_forever, NULL);
    OK(cay_bind("service", child));
    OK(cay_kill(child));
    CHECK(cay_join(child, TIMEOUT, NULL) == CAY_KILLED);
    CHECK(cay_lookup("service", &found) == CAY_NOT_FOUND);
    OK(cay_bind("service", first));
    OK(cay_port_close(first));
    CHECK(cay_lookup("service", &found) == CAY_NOT_FOUND);
}

static void *foreign_object;

static void *return_message(void *message) { return message; }

static void expect_rejections(const void *value, const char *expected_detail) {
    cay_port port = cay_parent();
    CHECK(cay_send(port, value) == CAY_INVALID && DETAIL_HAS(expected_detail));
    CHECK(cay_send_wait(port, value, TIMEOUT) == CAY_INVALID && DETAIL_HAS(expected_detail));
    CHECK(cay_call_wait(port, value, TIMEOUT, NULL) == CAY_INVALID && DETAIL_HAS(expected_detail));
    CHECK(cay_spawn(listen_forever, value, NULL, NULL) == CAY_INVALID &&
          DETAIL_HAS(expected_detail));
    CHECK(cay_offload(return_message, value, NULL, NULL) == CAY_INVALID &&
          DETAIL_HAS(expected_detail));
}

static void send_foreign_values(void *unused) {
    expect_rejections(foreign_object, "in another heap");
    expect_rejections(&foreign_object, "not a managed object");
}

static void *send_from_plain_thread(void *port) {
    CHECK(cay_send(*(cay_port *)port, foreign_object) == CAY_INVALID &&
          DETAIL_HAS("not an isolate"));
    return NULL;
}

SCENARIO(sending_a_foreign_value_names_the_cause, "") {
    foreign_object = cay_retain(cay_string_new("mine"));
    OK(cay_join(spawn_isolate(send_foreign_values, NULL), TIMEOUT, NULL));
    cay_port port = cay_self();
    pthread_t thread;
    pthread_create(&thread, NULL, send_from_plain_thread, &port);
    pthread_join(thread, NULL);
    cay_release(foreign_object);
    void *message;
    CHECK(cay_receive(port, 0, &message) == CAY_TIMED_OUT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_senders_messages_come_in_order_and_before_its_exit),
        cmocka_unit_test(no_wake_up_is_lost_whether_the_receiver_spins_or_sleeps),
        cmocka_unit_test(no_handler_runs_after_its_port_is_closed),
        cmocka_unit_test(stale_and_foreign_ports_are_errors),
        cmocka_unit_test(messages_wait_for_a_handler_whose_context_is_kept),
        cmocka_unit_test(a_flood_starves_neither_timers_nor_other_ports),
        cmocka_unit_test(a_send_that_races_a_close_is_rejected_or_freed),
        cmocka_unit_test(a_plain_thread_posts_numbers_and_bytes),
        cmocka_unit_test(a_name_can_be_rebound_and_expires_with_its_port),
        cmocka_unit_test(sending_a_foreign_value_names_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
