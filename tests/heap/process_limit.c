/* The limit for the whole process: accounting, collection near it, and which isolate fails at it.
 */
#include "tests/isolate/scenario.h"

#include <pthread.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define LIMIT_BYTES (64 * MIB)

static int set_limit(void **) { return (int)cay_set_process_limit(LIMIT_BYTES); }

static int restore_limit(void **) { return (int)cay_set_process_limit(0); }

static size_t get_used_bytes(void) { return cay_get_process_stats().used_bytes; }

static cay_list *allocate_list(size_t bytes) {
    cay_list *list = cay_list_new();
    for (size_t i = 0; i < bytes / 1024; i++) {
        cay_list_push(list, cay_bytes_new(1000));
        if (i % 64 == 0) CHECK(get_used_bytes() <= LIMIT_BYTES);
    }
    return list;
}

static void retain_mebibytes(void *count) {
    cay_set_state(allocate_list((size_t)cay_to_int(count) * MIB));
}

static void ignore_message(void *, void *) {}

/* Entry functions that hold `count` MiB, tell their parent, and then wait in different ways. */

static void hold_in_loop(void *count) {
    retain_mebibytes(count);
    OK(cay_listen(cay_self(), ignore_message, nullptr));
    send_int(cay_parent(), 0);
}

static void hold_in_receive(void *count) {
    retain_mebibytes(count);
    send_int(cay_parent(), 0);
    block_forever(nullptr);
}

static void hold_in_poll(void *count) {
    retain_mebibytes(count);
    send_int(cay_parent(), 0);
    poll_forever(nullptr);
}

static void allocate_under_try(void *) {
    while (cay_try(allocate_forever, nullptr)) continue;
}

static void hold_in_try(void *count) {
    retain_mebibytes(count);
    send_int(cay_parent(), 0);
    allocate_under_try(nullptr);
}

static void hold_buffers(void *count) {
    cay_set_state(cay_list_new());
    for (int64_t i = 0; i < cay_to_int(count); i++) cay_list_push(cay_state(), cay_buffer_new(MIB));
    send_int(cay_parent(), 0);
    block_forever(nullptr);
}

static void hold_garbage(void *count) {
    hold_in_loop(count);
    cay_list_clear(cay_state());
}

static void evict_everything(size_t, void *) {
    cay_list_clear(cay_state());
    log_event('e');
}

static void hold_evictable(void *count) {
    cay_set_soft_limit(SIZE_MAX / 2, evict_everything, nullptr);
    hold_in_loop(count);
}

static cay_port start_holder(cay_entry *entry, int64_t mebibytes) {
    cay_port holder = spawn_isolate(entry, cay_from_int(mebibytes));
    receive_int(cay_self());
    return holder;
}

static void check_alive_and_stop(cay_port holder) {
    CHECK(cay_join(holder, 0, nullptr) == CAY_TIMED_OUT);
    OK(cay_stop(holder, TIMEOUT));
    OK(cay_join(holder, TIMEOUT, nullptr));
}

SCENARIO(a_growing_isolate_fails_alone, "") {
    cay_port small = start_holder(hold_in_loop, 8), medium = start_holder(hold_in_receive, 12);
    CHECK(cay_join(spawn_isolate(exhaust_memory, nullptr), TIMEOUT, nullptr) == CAY_NO_MEMORY);
    DETAIL_HAS("process limit of 67108864");
    check_alive_and_stop(small);
    check_alive_and_stop(medium);
}

SCENARIO(the_largest_isolate_fails_when_a_smaller_one_grows, "") {
    cay_entry *const holders[] = {hold_in_loop, hold_in_receive, hold_in_poll, hold_in_try,
                                  hold_buffers};
    for (size_t i = 0; i < sizeof holders / sizeof *holders; i++) {
        cay_port largest = start_holder(holders[i], 44), smaller = start_holder(hold_in_loop, 22);
        CHECK(cay_join(largest, TIMEOUT, nullptr) == CAY_NO_MEMORY);
        DETAIL_HAS("process limit");
        check_alive_and_stop(smaller);
    }
}

SCENARIO(one_large_allocation_waits_for_the_largest_isolate_to_end, "") {
    cay_port largest = start_holder(hold_in_loop, 44);
    CHECK(cay_try_bytes_new(30 * MIB));
    CHECK(cay_join(largest, TIMEOUT, nullptr) == CAY_NO_MEMORY);
}

SCENARIO(a_request_that_would_be_the_largest_is_refused, "") {
    cay_port holder = start_holder(hold_in_loop, 24);
    CHECK(!cay_try_bytes_new(50 * MIB));
    DETAIL_HAS("process limit");
    CHECK(!cay_try_buffer_new(50 * MIB));
    DETAIL_HAS("process limit");
    check_alive_and_stop(holder);
}

SCENARIO(garbage_in_an_idle_heap_fails_no_isolate, "") {
    cay_port idle = start_holder(hold_garbage, 40), growing = start_holder(hold_in_loop, 44);
    check_alive_and_stop(idle);
    check_alive_and_stop(growing);
}

SCENARIO(the_largest_isolate_evicts_before_it_fails, "e") {
    cay_port cache = start_holder(hold_evictable, 44), growing = start_holder(hold_in_loop, 22);
    check_alive_and_stop(cache);
    check_alive_and_stop(growing);
}

static void replace_live_data(void *) {
    enum { SLOTS = 12 * 1024 };
    cay_array *live = cay_array_new(SLOTS);
    for (size_t i = 0; i < (size_t)8 * SLOTS; i++) {
        cay_array_set(live, i % SLOTS, cay_bytes_new(1000));
        if (i % 256 == 0) CHECK(get_used_bytes() <= LIMIT_BYTES + MIB);
    }
}

SCENARIO(busy_heaps_share_the_limit, "") {
    cay_port busy[3];
    for (size_t i = 0; i < 3; i++) busy[i] = spawn_isolate(replace_live_data, nullptr);
    for (size_t i = 0; i < 3; i++) OK(cay_join(busy[i], 4 * TIMEOUT, nullptr));
}

SCENARIO(lowering_the_limit_fails_the_largest_isolate, "") {
    cay_port largest = start_holder(hold_in_loop, 30), smaller = start_holder(hold_in_loop, 4);
    OK(cay_set_process_limit(16 * MIB));
    CHECK(cay_join(largest, TIMEOUT, nullptr) == CAY_NO_MEMORY);
    check_alive_and_stop(smaller);
}

SCENARIO(queued_messages_are_refused_and_fail_no_isolate, "") {
    cay_port bystander = start_holder(hold_in_loop, 8);
    const size_t lengths[] = {100, 3000, 200000};
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
        cay_port port = open_port(nullptr, nullptr, 1024 * MIB);
        cay_bytes *message = cay_bytes_new(lengths[i]);
        cay_status status;
        while (!(status = cay_send(port, message))) continue;
        CHECK(status == CAY_NO_MEMORY);
        cay_process_stats stats = cay_get_process_stats();
        CHECK(stats.queued_bytes > LIMIT_BYTES / 2 && stats.used_bytes <= LIMIT_BYTES);
        CHECK(cay_length(receive_message(port)) == lengths[i]);
        OK(cay_port_close(port));
        while (cay_get_process_stats().queued_bytes > MIB)
            CHECK(cay_receive(cay_self(), CAY_MS(1), &(void *){}) == CAY_TIMED_OUT);
    }
    check_alive_and_stop(bystander);
}

SCENARIO(a_frozen_buffer_is_charged_once_for_each_heap, "") {
    cay_buffer *buffer = cay_buffer_new(8 * MIB);
    cay_buffer_freeze(buffer);
    cay_array *many = cay_array_new(5000); /* enough for a heap fragment */
    for (size_t i = 0; i < cay_length(many); i++) cay_array_set(many, i, cay_clone(buffer));
    cay_list *received = cay_list_new();
    for (int i = 0; i < 100; i++) {
        OK(cay_send(cay_self(), i % 50 ? (void *)buffer : many));
        cay_list_push(received, receive_message(cay_self()));
    }
    CHECK(cay_stats().native_bytes == 8 * MIB && get_used_bytes() < 16 * MIB);
    cay_dispose(buffer);
    CHECK(cay_stats().native_bytes == 8 * MIB);
    cay_keep(received);
}

static void receive_frozen_buffers(void *) {
    enum { COUNT = 40 };
    cay_array *received = cay_array_new((size_t)3 * COUNT);
    for (size_t i = 0; i < cay_length(received); i++)
        cay_array_set(received, i, receive_message(cay_self()));
    CHECK(cay_stats().native_bytes == (size_t)COUNT * 1000);
    for (size_t i = 0; i < cay_length(received); i++) {
        cay_dispose(cay_array_get(received, i));
        size_t held_count = i < (size_t)2 * COUNT ? COUNT : (size_t)3 * COUNT - 1 - i;
        CHECK(cay_stats().native_bytes == held_count * 1000);
    }
}

SCENARIO(a_second_heap_is_charged_once_too, "") {
    cay_port receiver = spawn_isolate(receive_frozen_buffers, nullptr);
    cay_array *buffers = cay_array_new(40);
    for (size_t i = 0; i < 40; i++) {
        cay_array_set(buffers, i, cay_buffer_new(1000));
        cay_buffer_freeze(cay_array_get(buffers, i));
    }
    for (size_t i = 0; i < 120; i++) OK(cay_send(receiver, cay_array_get(buffers, i % 40)));
    OK(cay_join(receiver, TIMEOUT, nullptr));
    cay_keep(buffers);
}

static void *post_once(void *port) {
    static const char data[2000];
    OK(cay_post_bytes(*(cay_port *)port, data, sizeof data, 0));
    return nullptr;
}

SCENARIO(threads_that_exit_leave_the_count_exact, "") {
    size_t queued_bytes = cay_get_process_stats().queued_bytes;
    cay_port port = open_port(nullptr, nullptr, 0);
    for (int i = 0; i < 200; i++) {
        pthread_t thread;
        CHECK(!pthread_create(&thread, nullptr, post_once, &port) &&
              !pthread_join(thread, nullptr));
    }
    CHECK(cay_get_process_stats().queued_bytes >= queued_bytes + (size_t)190 * 2000);
}

static void create_resources_forever(void *) {
    send_int(cay_parent(), 0);
    for (;;) cay_dispose(cay_resource_new(nullptr, nullptr, nullptr));
}

static void wrap_buffers_forever(void *) {
    send_int(cay_parent(), 0);
    for (;;) cay_buffer_wrap(nullptr, 0, nullptr, nullptr);
}

SCENARIO(a_loop_that_allocates_only_resources_can_be_killed, "") {
    cay_port loops[] = {start_holder(create_resources_forever, 0),
                        start_holder(wrap_buffers_forever, 0)};
    for (size_t i = 0; i < 2; i++) OK(cay_kill(loops[i]));
    for (size_t i = 0; i < 2; i++) CHECK(cay_join(loops[i], TIMEOUT, nullptr) == CAY_KILLED);
}

static void the_default_limit_is_below_the_system_memory(void **) {
    assert_int_equal(cay_set_process_limit(1000), CAY_INVALID);
    cay_process_stats stats = cay_get_process_stats();
    assert_int_equal(stats.limit_bytes, stats.system_bytes / 5 * 4);
    assert_in_range(stats.system_bytes, MIB, (size_t)sysconf(_SC_PHYS_PAGES) * getpagesize());
}

#define LIMITED_TEST(test) cmocka_unit_test_setup_teardown(test, set_limit, restore_limit)

int main(void) {
    const struct CMUnitTest tests[] = {
        LIMITED_TEST(a_growing_isolate_fails_alone),
        LIMITED_TEST(the_largest_isolate_fails_when_a_smaller_one_grows),
        LIMITED_TEST(one_large_allocation_waits_for_the_largest_isolate_to_end),
        LIMITED_TEST(a_request_that_would_be_the_largest_is_refused),
        LIMITED_TEST(garbage_in_an_idle_heap_fails_no_isolate),
        LIMITED_TEST(the_largest_isolate_evicts_before_it_fails),
        LIMITED_TEST(busy_heaps_share_the_limit),
        LIMITED_TEST(lowering_the_limit_fails_the_largest_isolate),
        LIMITED_TEST(queued_messages_are_refused_and_fail_no_isolate),
        LIMITED_TEST(a_frozen_buffer_is_charged_once_for_each_heap),
        LIMITED_TEST(a_second_heap_is_charged_once_too),
        LIMITED_TEST(threads_that_exit_leave_the_count_exact),
        LIMITED_TEST(a_loop_that_allocates_only_resources_can_be_killed),
        cmocka_unit_test(the_default_limit_is_below_the_system_memory),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
