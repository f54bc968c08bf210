/* What a message's copy preserves, for both flat messages and heap fragments. */
#include "tests/heap/support.h"

static void sharing_and_cycles_are_preserved(void **state) {
    for (size_t length = 1; length < select_size(40000, 1000); length *= 8) {
        cay_array *array = cay_array_new(length);
        for (size_t i = 0; i < length; i++) cay_array_set(array, i, cell_new((int64_t)i, NULL));
        for (size_t i = 0; i < length; i++) {
            cell *element = cay_array_get(array, i);
            cay_set(element, next, cay_array_get(array, i * 7 % length));
            cay_set(element, payload, array);
        }
        cay_array *copy = copy_by_message(array);
        cay_compact();
        for (size_t i = 0; i < length; i++) {
            const cell *element = cay_array_get(copy, i);
            assert_ptr_not_equal(element, cay_array_get(array, i));
            assert_int_equal(element->number, i);
            assert_ptr_equal(element->next, cay_array_get(copy, i * 7 % length));
            assert_ptr_equal(element->payload, copy);
        }
    }
}

static void objects_of_every_size_arrive_intact(void **state) {
    const size_t boundaries[] = {16, 256, 2 * KIB, 16 * KIB, 32 * KIB, 64 * KIB};
    for (size_t k = 0; k < 6 * 20; k++) {
        size_t length = boundaries[k / 20] - 16 + k % 20;
        cay_bytes *bytes = cay_bytes_new(length);
        uint8_t *data = cay_data(bytes);
        for (size_t i = 0; i < length; i++) data[i] = (uint8_t)(i * 31 + length);
        cay_bytes *copy = copy_by_message(bytes);
        assert_int_equal(cay_length(copy), length);
        assert_memory_equal(cay_data(copy), data, length);
    }
    assert_int_equal(cay_length(copy_by_message(cay_array_new(0))), 0);
}

static void an_unsendable_object_is_named_by_its_path(void **state) {
    cay_list *list = cay_list_new();
    cay_map *map = cay_map_new();
    cay_array *array = cay_array_new(3);
    for (size_t i = 0; i < 2000; i++) cay_list_push(list, i == 1234 ? (void *)map : NULL);
    cay_map_set(map, cay_from_int(1), array);
    cay_array_set(array, 2, cay_weak_new(NULL));
    cell *message = cell_new(0, NULL);
    cay_set(message, payload, list);
    assert_int_equal(cay_send(cay_self(), message), CAY_UNSENDABLE);
    assert_string_equal(cay_error_detail(), "cell.payload[1234][a value][2] is a weak reference");

    cay_array_set(array, 2, NULL);
    assert_int_equal(cay_length(((cell *)copy_by_message(message))->payload), 2000);
}

static void a_long_path_keeps_its_end(void **state) {
    cell *head = cell_new(0, NULL);
    cay_set(head, payload, cay_weak_map_new());
    for (size_t i = 0; i < select_size(10000, 100); i++) head = cell_new(0, head);
    assert_int_equal(cay_send(cay_self(), head), CAY_UNSENDABLE);
    assert_contains(cay_error_detail(), "cell....next");
    assert_contains(cay_error_detail(), ".next.payload is a weak map");
}

static void received_graphs_are_collected(void **state) {
    size_t length = select_size(100000, 600), copy_count = select_size(200, 20);
    cell *head = chain_new(length);
    size_t chain_bytes = cay_stats().used_bytes;
    for (size_t i = 0; i < copy_count; i++) assert_chain(copy_by_message(head), length);
    assert_true(cay_stats().young_collections + cay_stats().old_collections > 0);
    /* Marking is paced by the clock, and a sanitizer slows it far more than it slows sending. */
    if (can_measure_memory()) assert_true(cay_stats().block_bytes < 256 * MIB);
    collect_garbage();
    /* A stale word on the stack may keep a copy or two. */
    assert_in_range(cay_stats().used_bytes, chain_bytes, 4 * chain_bytes);
    assert_chain(head, length);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        HEAP_TEST(sharing_and_cycles_are_preserved),
        HEAP_TEST(objects_of_every_size_arrive_intact),
        HEAP_TEST(an_unsendable_object_is_named_by_its_path),
        HEAP_TEST(a_long_path_keeps_its_end),
        HEAP_TEST(received_graphs_are_collected),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
