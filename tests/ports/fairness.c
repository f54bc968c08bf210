/* Waiting senders get their turn in order, and shared memory is charged to a port once. */
#include "tests/isolate/scenario.h"

#include <unistd.h>

enum { BOUND = 1 << 20, FILLER_BYTES = 1000 };

static cay_port sink;

static cay_isolate_info inspect_isolate(cay_port inbox) {
    cay_inspection *inspection;
    cay_isolate_info info = {};
    if (!OK(cay_inspect(&inspection))) return info;
    for (size_t i = 0; i < inspection->count; i++)
        if (cay_port_equal(inspection->isolates[i].inbox, inbox)) info = inspection->isolates[i];
    cay_inspection_free(inspection);
    return info;
}

/* Until the sender is blocked, or is in its run loop with its cay_when_room pending. */
static void wait_until_queued(cay_port sender) {
    for (uint64_t deadline = cay_now() + TIMEOUT; CHECK(cay_now() < deadline); usleep(500)) {
        cay_isolate_info info = inspect_isolate(sender);
        if (info.waits_for.id) break;
        if (info.kept_alive_by.other_tasks) break;
    }
    OK(cay_ping_wait(sender, TIMEOUT));
}

static int fill_sink(void) {
    cay_bytes *filler = cay_bytes_new(FILLER_BYTES);
    int count = 0;
    while (!cay_send(sink, filler)) count++;
    return count;
}

static void send_blocking(void *size) {
    OK(cay_send_wait(sink, cay_bytes_new((size_t)cay_to_int(size)), TIMEOUT));
}

static void send_when_writable(cay_status status, void *, void *message) {
    OK(status);
    OK(cay_send(sink, message));
}

static void send_from_callback(void *size) {
    cay_bytes *message = cay_bytes_new((size_t)cay_to_int(size));
    CHECK(cay_send(sink, message) == CAY_FULL);
    OK(cay_when_room(sink, send_when_writable, message, NULL));
}

/* The owner refills the port after each message that it takes. */
SCENARIO(a_waiter_of_any_size_gets_its_turn, "") {
    const size_t sizes[] = {2000, 20000, BOUND / 8, BOUND / 5, BOUND / 2, 3 * (size_t)BOUND};
    for (size_t i = 0; i < 2 * sizeof sizes / sizeof *sizes; i++) {
        size_t size = sizes[i / 2];
        sink = open_port(NULL, NULL, BOUND);
        int queued_count = fill_sink();
        cay_port sender =
            spawn_isolate(i % 2 ? send_from_callback : send_blocking, cay_from_int((int64_t)size));
        wait_until_queued(sender);
        for (int j = 0; j < queued_count; j++) {
            receive_message(sink);
            fill_sink();
        }
        OK(cay_join(sender, TIMEOUT, NULL));
        CHECK(inspect_isolate(cay_self()).waiting_bytes <=
              BOUND + (size > BOUND / 4 ? size + CAY_BLOCK_BYTES + 8 : 0));
        OK(cay_port_close(sink));
    }
}

enum { SENDER_COUNT = 8 };

/* Only as many senders are woken as there is space for, so the others keep their order. */
SCENARIO(waiters_resume_in_order_and_only_when_they_fit, "") {
    sink = open_port(NULL, NULL, BOUND);
    OK(cay_send(sink, cay_bytes_new(BOUND)));
    cay_port senders[SENDER_COUNT];
    for (int i = 0; i < SENDER_COUNT; i++) {
        senders[i] = spawn_isolate(send_blocking, cay_from_int(BOUND + i + 1));
        wait_until_queued(senders[i]);
    }
    for (size_t i = 0; i <= SENDER_COUNT; i++) {
        CHECK(cay_length(receive_message(sink)) == BOUND + i);
        CHECK(inspect_isolate(cay_self()).waiting_messages <= 1);
    }
}

SCENARIO(a_paused_or_killed_waiter_does_not_stall_the_others, "") {
    sink = open_port(NULL, NULL, BOUND);
    OK(cay_send(sink, cay_bytes_new(BOUND)));
    cay_port senders[4];
    for (int i = 0; i < 4; i++) {
        senders[i] =
            spawn_isolate(i == 3 ? send_from_callback : send_blocking, cay_from_int(2 * BOUND + i));
        wait_until_queued(senders[i]);
    }
    OK(cay_kill(senders[0]));
    CHECK(cay_join(senders[0], TIMEOUT, NULL) == CAY_KILLED);
    OK(cay_pause(senders[1]));
    OK(cay_ping_wait(senders[1], TIMEOUT));
    receive_message(sink);
    CHECK(cay_length(receive_message(sink)) == 2 * BOUND + 2);
    CHECK(cay_length(receive_message(sink)) == 2 * BOUND + 3);
    OK(cay_resume(senders[1]));
    CHECK(cay_length(receive_message(sink)) == 2 * BOUND + 1);
}

static cay_buffer *create_frozen_buffer(size_t size) {
    cay_buffer *buffer = cay_buffer_new(size);
    cay_buffer_freeze(buffer);
    return buffer;
}

SCENARIO(a_frozen_buffer_is_charged_to_a_port_once, "") {
    for (size_t size = BOUND / 4; size <= 4 * (size_t)BOUND; size *= 4) {
        sink = open_port(NULL, NULL, BOUND);
        cay_buffer *buffer = create_frozen_buffer(size);
        for (int i = 0; i < 100; i++) OK(cay_send(sink, buffer));
        /* The charge lasts for as long as any message refers to the buffer. */
        for (int i = 0; i < 300; i++) {
            size_t waiting_bytes = inspect_isolate(cay_self()).waiting_bytes;
            CHECK(waiting_bytes >= size && waiting_bytes < size + 10000);
            receive_message(sink);
            if (i < 200) OK(cay_send(sink, buffer));
        }
        CHECK(!inspect_isolate(cay_self()).waiting_bytes);
        OK(cay_port_close(sink));
    }
}

SCENARIO(distinct_frozen_buffers_fill_a_port, "") {
    sink = open_port(NULL, NULL, BOUND);
    int count = 0;
    while (!cay_send(sink, create_frozen_buffer(BOUND / 10)) && CHECK(count < 10)) count++;
    CHECK(count == 9);
    receive_message(sink);
    OK(cay_send(sink, create_frozen_buffer(BOUND / 10)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_waiter_of_any_size_gets_its_turn),
        cmocka_unit_test(waiters_resume_in_order_and_only_when_they_fit),
        cmocka_unit_test(a_paused_or_killed_waiter_does_not_stall_the_others),
        cmocka_unit_test(a_frozen_buffer_is_charged_to_a_port_once),
        cmocka_unit_test(distinct_frozen_buffers_fill_a_port),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
