/* Weak references and weak maps. */
#include "tests/heap/support.h"

static OUT_OF_LINE cay_weak *weak_to_state(void) {
    cay_set_state(chain_new(3));
    cay_weak *weak = cay_weak_new(cay_state());
    allocate_garbage(KIB);
    return weak;
}

static OUT_OF_LINE bool refers_to_state(const cay_weak *weak) {
    return cay_weak_get(weak) == cay_state();
}

static void a_young_collection_clears_a_weak_reference(void **state) {
    cay_weak *weak = weak_to_state();
    cay_set_state(NULL);
    scrub_stack();
    cay_collect_young();
    assert_null(cay_weak_get(weak));
    assert_int_equal(cay_stats().old_collections, 0);
}

static void a_weak_reference_follows_its_target_until_it_dies(void **state) {
    cay_weak *weak = weak_to_state();
    void (*const collections[])(void) = {cay_collect_young, cay_collect_young, cay_compact};
    for (size_t i = 0; i < 3; i++) {
        scrub_stack();
        collections[i]();
        assert_true(refers_to_state(weak));
    }
    cay_set_state(NULL);
    collect_garbage();
    assert_null(cay_weak_get(weak));
    assert_int_equal(cay_to_int(cay_weak_get(cay_weak_new(cay_from_int(5)))), 5);
}

static OUT_OF_LINE void store_weak_in(cell *container, void *target) {
    cay_set(container, payload, cay_weak_new(target));
    allocate_garbage(KIB);
}

static void an_old_weak_reference_can_have_a_pinned_young_target(void **state) {
    cell *container = cell_new(0, NULL), *volatile target = cell_new(1, NULL);
    store_weak_in(container, target);
    for (int i = 0; i < 3; i++) {
        scrub_stack();
        cay_collect_young();
    }
    cay_set(container, next, target);
    target = NULL;
    scrub_stack();
    cay_collect_young();
    assert_ptr_equal(cay_weak_get(container->payload), container->next);
}

/* Each value is the next entry's key, and refers to its own. The first key is the state. */
static OUT_OF_LINE void add_chain_of_entries(cay_weak_map *map, size_t length) {
    cay_array *keys = cay_array_new(length + 1);
    for (size_t i = 0; i <= length; i++)
        cay_array_set(keys, i, cell_new((int64_t)i, i ? cay_array_get(keys, i - 1) : NULL));
    for (size_t i = 0; i < length; i++) {
        size_t scattered = i * 7919 % length;
        cay_weak_map_set(map, cay_array_get(keys, scattered), cay_array_get(keys, scattered + 1));
    }
    cay_set_state(cay_array_get(keys, 0));
    allocate_garbage(KIB);
}

static OUT_OF_LINE size_t follow_entries(const cay_weak_map *map) {
    size_t length = 0;
    for (cell *key = cay_state(); (key = cay_weak_map_get(map, key));)
        assert_int_equal(key->number, ++length);
    return length;
}

/* Inline, the address of the map's header could stay in a register, and hold its neighbour. */
static OUT_OF_LINE size_t get_entry_count(const cay_weak_map *map) { return cay_length(map); }

/* In quadratic time this would exceed the test's timeout. */
static void a_long_chain_of_entries_lives_and_dies_with_its_first_key(void **state) {
    size_t length = select_size(300000, 200);
    cay_weak_map *map = cay_weak_map_new();
    add_chain_of_entries(map, length);
    collect_garbage();
    cay_compact();
    assert_int_equal(get_entry_count(map), length);
    assert_int_equal(follow_entries(map), length);
    cay_set_state(NULL);
    collect_garbage();
    assert_int_equal(get_entry_count(map), 0);
}

static void set_integer_key(void *map) { cay_weak_map_set(map, cay_from_int(1), NULL); }

static void a_weak_map_replaces_and_removes(void **state) {
    cay_weak_map *map = cay_weak_map_new();
    cay_string *key = cay_string_new("k");
    cay_weak_map_set(map, key, cay_from_int(1));
    cay_weak_map_set(map, key, cay_from_int(2));
    assert_int_equal(cay_to_int(cay_weak_map_get(map, key)), 2);
    assert_null(cay_weak_map_get(map, cay_string_new("k")));
    assert_true(cay_weak_map_remove(map, key) && !cay_weak_map_remove(map, key));
    assert_int_equal(cay_length(map), 0);
    assert_fails(set_integer_key, map, CAY_INVALID, "an integer is not a key");
}

static void dead_entries_do_not_accumulate(void **state) {
    cay_weak_map *map = cay_weak_map_new();
    for (size_t i = 0; i < select_size(200000, 1000); i++) {
        cay_weak_map_set(map, cell_new(0, NULL), NULL);
        if (i % 500 == 0) cay_collect();
    }
    cay_collect();
    assert_true(cay_stats().used_bytes < 128 * KIB);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        HEAP_TEST(a_long_chain_of_entries_lives_and_dies_with_its_first_key),
        HEAP_TEST(a_weak_reference_follows_its_target_until_it_dies),
        HEAP_TEST(an_old_weak_reference_can_have_a_pinned_young_target),
        HEAP_TEST(a_weak_map_replaces_and_removes),
        HEAP_TEST(dead_entries_do_not_accumulate),
    };
    const struct CMUnitTest without_debug_modes[] = {
        HEAP_TEST(a_young_collection_clears_a_weak_reference)};
    return cmocka_run_group_tests(tests, NULL, NULL) +
           (getenv("CAY_DEBUG") ? 0 : cmocka_run_group_tests(without_debug_modes, NULL, NULL));
}
