/* Resources and buffers. */
#include "tests/heap/support.h"

static char destroyed[16];
static size_t destroyed_count;

static void log_destructor(void *name) {
    if (destroyed_count < sizeof destroyed - 1) destroyed[destroyed_count] = *(const char *)name;
    destroyed_count++;
}

static int set_up(void **state) {
    memset(destroyed, 0, sizeof destroyed);
    destroyed_count = 0;
    return attach(state);
}

static cay_resource *named_resource_new(const char *name) {
    return cay_resource_new((void *)name, log_destructor, NULL);
}

static void use_native(void *resource) { cay_keep(cay_native(resource)); }

static void dispose_destroys_at_once_and_later_use_fails(void **state) {
    cay_resource *resource = named_resource_new("a");
    assert_string_equal(cay_native(resource), "a");
    cay_dispose(resource);
    cay_dispose(resource);
    assert_true(cay_is_disposed(resource));
    assert_fails(use_native, resource, CAY_DISPOSED, "after cay_dispose");
    assert_int_equal(cay_send(cay_self(), resource), CAY_UNSENDABLE);
    assert_ok(cay_detach());
    assert_string_equal(destroyed, "a");
}

static OUT_OF_LINE void store_resource_in_state(const char *name) {
    cay_set_state(named_resource_new(name));
    allocate_garbage(KIB);
}

static void each_generation_destroys_its_dead(void **state) {
    store_resource_in_state("o");
    cay_collect();
    store_resource_in_state("y");
    cay_set_state(NULL);
    scrub_stack();
    cay_collect_young();
    assert_string_equal(destroyed, "y");
    collect_garbage();
    assert_string_equal(destroyed, "yo");
}

static void isolate_exit_destroys_the_newest_first(void **state) {
    cay_list *retained = cay_list_new();
    cay_list_push(retained, named_resource_new("1"));
    cay_resource *volatile pinned = named_resource_new("2");
    cay_list_push(retained, named_resource_new("3"));
    cay_collect_young();
    cay_collect_young();
    cay_list_push(retained, named_resource_new("4"));
    cay_keep(pinned);
    assert_ok(cay_detach());
    assert_string_equal(destroyed, "4321");
}

static void the_last_handle_runs_the_destructor(void **state) {
    cay_resource *first = named_resource_new("a"), *sent = copy_by_message(first),
                 *cloned = cay_clone(first);
    cay_claim *claim = cay_claim_new(first);
    cay_dispose(first);
    cay_dispose(cloned);
    assert_string_equal(cay_native(sent), "a");
    assert_ok(cay_send(cay_self(), sent)); /* never received */
    assert_ok(cay_detach());
    assert_string_equal(destroyed, "");
    cay_claim_release(claim);
    assert_string_equal(destroyed, "a");
}

static void a_send_transfers_a_buffer_without_a_copy(void **state) {
    static char memory[100] = "w";
    for (size_t padding = 1; padding < MIB; padding *= 100000) { /* a small and a large message */
        cay_array *message = cay_array_new(padding + 2);
        cay_buffer *buffer = cay_buffer_wrap(memory, sizeof memory, log_destructor, memory);
        cay_array_set(message, 0, buffer);
        cay_array_set(message, 1, buffer);
        cay_array *copy = copy_by_message(message);
        assert_true(cay_length(buffer) == 0 && !cay_data(buffer));
        assert_ptr_equal(cay_array_get(copy, 0), cay_array_get(copy, 1));
        assert_ptr_equal(cay_data(cay_array_get(copy, 0)), memory);
        assert_int_equal(cay_stats().native_bytes, sizeof memory);
        cay_dispose(cay_array_get(copy, 0));
    }
    assert_string_equal(destroyed, "ww");
}

static void a_frozen_buffer_is_shared(void **state) {
    cay_buffer *buffer = cay_buffer_new(1000);
    cay_buffer_freeze(buffer);
    cay_buffer *copy = copy_by_message(buffer);
    assert_true(cay_buffer_is_frozen(copy) && cay_length(buffer) == 1000);
    assert_ptr_equal(cay_data(copy), cay_data(buffer));
    cay_buffer_clear(buffer);
    assert_true(cay_length(buffer) == 0 && cay_length(copy) == 1000);
}

static void a_failed_send_leaves_the_buffer(void **state) {
    cell *message = cell_new(0, cell_new(1, NULL));
    cay_set(message, payload, cay_buffer_new(10));
    cay_set(message->next, payload,
            cay_resource_new("t", log_destructor, &(cay_resource_options){.thread_bound = true}));
    assert_int_equal(cay_send(cay_self(), message), CAY_UNSENDABLE);
    assert_string_equal(cay_error_detail(),
                        "cell.next.payload is a resource that is bound to its thread");
    assert_int_equal(cay_send((cay_port){0}, message->payload), CAY_CLOSED);
    assert_int_equal(cay_length(message->payload), 10);
}

static void native_bytes_drive_collection(void **state) {
    const cay_resource_options large = {.bytes = 4 * MIB};
    cay_array *window = cay_array_new(4);
    for (size_t i = 0; i < 1000; i++) {
        cay_array_set(window, i % 4, cay_resource_new("n", log_destructor, &large));
        assert_true(cay_stats().native_bytes < 512 * MIB);
    }
}

static void handles_without_a_size_are_also_collected(void **state) {
    for (size_t created = 1; created < 20000; created++) {
        named_resource_new("h");
        assert_true(created - destroyed_count < 900);
    }
}

static void *external_pointer; /* as a toolkit would keep it */

static void notify_parent(void *port) {
    if (cay_post_int(*(const cay_port *)port, 0, 0)) abort();
}

static OUT_OF_LINE void publish_resource(cay_port *parent) {
    external_pointer = cay_retain(cay_resource_new(parent, notify_parent, NULL));
    allocate_garbage(KIB);
    if (cay_send(*parent, NULL)) abort();
}

static void publish_and_wait(void *unused) {
    static cay_port parent;
    parent = cay_parent();
    publish_resource(&parent);
    scrub_stack();
    void *message;
    if (!cay_receive(cay_self(), CAY_FOREVER, &message)) abort();
}

static void a_release_reaches_a_sleeping_isolate(void **state) {
    void *message;
    assert_ok(cay_spawn(publish_and_wait, NULL, NULL, NULL));
    assert_ok(cay_receive(cay_self(), CAY_FOREVER, &message));
    assert_int_equal(cay_receive(cay_self(), CAY_MS(400), &message), CAY_TIMED_OUT);
    cay_release(external_pointer);
    assert_ok(cay_receive(cay_self(), CAY_SECONDS(30), &message));
}

#define RESOURCE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, detach)

int main(void) {
    const struct CMUnitTest tests[] = {
        RESOURCE_TEST(dispose_destroys_at_once_and_later_use_fails),
        RESOURCE_TEST(each_generation_destroys_its_dead),
        RESOURCE_TEST(isolate_exit_destroys_the_newest_first),
        RESOURCE_TEST(the_last_handle_runs_the_destructor),
        RESOURCE_TEST(a_send_transfers_a_buffer_without_a_copy),
        RESOURCE_TEST(a_frozen_buffer_is_shared),
        RESOURCE_TEST(a_failed_send_leaves_the_buffer),
        RESOURCE_TEST(a_release_reaches_a_sleeping_isolate),
        RESOURCE_TEST(native_bytes_drive_collection),
        RESOURCE_TEST(handles_without_a_size_are_also_collected),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
