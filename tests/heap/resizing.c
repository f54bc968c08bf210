/* Lists and maps as they grow and shrink, against models, and in bytes and steps of work. */
#include "support.h"

#include "heap/gc/ephemeron.h"
#include "heap/objects/map_table.h"

static size_t measure_live_bytes(void) {
    collect_garbage();
    return cay_stats().used_bytes;
}

static void *freeze(const void *value) {
    void *frozen;
    assert_ok(cay_freeze(value, &frozen));
    return frozen;
}

/* The list holds cells numbered first, first + 1, ... end - 1. */
static void a_list_is_a_double_ended_queue(void **) {
    uint64_t seed = 7;
    cay_list *list = cay_list_new();
    int64_t first = 0, end = 0;
    for (size_t phase = 0; phase < select_size(600, 12); phase++) {
        uint64_t operations = 1 + random_below(&seed, 15);
        for (uint64_t i = random_below(&seed, phase % 2 ? 40 : 1500); i--;) {
            uint64_t operation = 1 << random_below(&seed, 4) & operations;
            if (operation == 1) cay_list_push(list, cell_new(end++, nullptr));
            if (operation == 2) cay_list_push_front(list, cell_new(--first, nullptr));
            if (first == end) continue;
            if (operation == 4) assert_int_equal(((cell *)cay_list_pop(list))->number, --end);
            if (operation == 8)
                assert_int_equal(((cell *)cay_list_pop_front(list))->number, first++);
        }
        if (phase % 16 == 0) list = copy_by_message(list);
        const cay_array *array = cay_list_to_array(list);
        assert_int_equal(cay_length(array), end - first);
        for (size_t i = 0; i < cay_length(list); i++) {
            assert_int_equal(((cell *)cay_list_get(list, i))->number, first + (int64_t)i);
            assert_ptr_equal(cay_array_get(array, i), cay_list_get(list, i));
        }
        if (phase % 64 == 63) {
            cay_list_clear(list);
            first = end;
        }
    }
}

static void a_queue_keeps_memory_for_its_length_only(void **) {
    cay_list *list = cay_list_new();
    size_t peak_length = select_size(500000, 5000);
    for (size_t i = 0; i < peak_length; i++) cay_list_push(list, cay_from_int(0));
    while (cay_length(list) > 1000) cay_list_pop_front(list);
    for (size_t i = 0; i < peak_length; i++) cay_list_push(list, cay_list_pop_front(list));
    assert_in_range(measure_live_bytes(), 8000, 80 * KIB);
    cay_keep(list);
}

static cay_map *make_int_map(size_t count) {
    cay_map *map = cay_map_new();
    for (size_t i = 0; i < count; i++) cay_map_set(map, cay_from_int((int64_t)i), nullptr);
    return map;
}

static OUT_OF_LINE void assert_int_map(const cay_map *map, size_t count) {
    assert_true(cay_equal(map, make_int_map(count)) && cay_equal(make_int_map(count), map));
    assert_true(cay_equal(cay_clone(map), copy_by_message(map)));
}

static void a_map_shrinks_as_entries_are_removed(void **) {
    size_t count = select_size(400000, 4000);
    cay_map *map = make_int_map(count);
    const size_t kept_counts[] = {2000, 10};
    for (size_t i = 0; i < 2; i++) {
        while (count > kept_counts[i])
            assert_true(cay_map_remove(map, cay_from_int((int64_t)--count)));
        assert_in_range(measure_live_bytes(), 1, 16 * KIB + 200 * count);
        for (size_t key = 0; key < count; key++)
            assert_true(cay_map_has(map, cay_from_int((int64_t)key)));
    }
    assert_int_map(map, count);
    for (size_t i = 0; i < 3000; i++) cay_map_set(map, cay_from_int((int64_t)i), nullptr);
    assert_int_map(map, 3000);
}

/* Each step removes a few entries anywhere, so tables merge on both sides of the position. */
static void removal_never_disturbs_an_iteration(void **) {
    enum : uint8_t { PRESENT, VISITED, REMOVED };
    uint64_t seed = 3;
    for (size_t round = 0; round < select_size(40, 3); round++) {
        size_t count = round == 1 ? select_size(100000, 1000) : 1 + random_below(&seed, 3000);
        cay_map *map = make_int_map(count);
        uint8_t *states = calloc(count, 1);
        for (int pass = 0; pass < 3; pass++) {
            void *key;
            for (uint64_t position = 0; cay_map_next(map, &position, &key, nullptr);) {
                assert_int_equal(states[cay_to_int(key)], PRESENT);
                states[cay_to_int(key)] = VISITED;
                cay_map_set(map, key, key);
                for (uint64_t i = random_below(&seed, 2 + round % 16); i--;) {
                    uint64_t index = i ? random_below(&seed, count) : (uint64_t)cay_to_int(key);
                    assert_int_equal(cay_map_remove(map, cay_from_int((int64_t)index)),
                                     states[index] != REMOVED);
                    states[index] = REMOVED;
                }
            }
            for (size_t i = 0; i < count; i++) {
                assert_int_not_equal(states[i], PRESENT);
                if (states[i] == VISITED) states[i] = PRESENT;
            }
        }
        free(states);
    }
}

/* Removes the first entry, and returns the tables that the search for it visited. */
static size_t take_first(cay_map *map) {
    void *key;
    uint64_t position = 0;
    assert_true(cay_map_next(map, &position, &key, nullptr));
    size_t table_count = 0;
    for (uint64_t rank = position >> 33 << 1, end = rank + (uint32_t)position; rank < end;
         table_count++) {
        const map_entry *table = map_get_table(map, (uint32_t)rank);
        rank = (rank | table_get_suffix_mask(table_get_index(table, map->capacity))) + 1;
    }
    assert_true(cay_map_remove(map, key));
    return table_count;
}

static void draining_a_map_by_its_first_key_is_linear(void **) {
    size_t count = select_size(100000, 2000), table_count = 0;
    for (cay_map *map = make_int_map(count); cay_length(map);) table_count += take_first(map);
    assert_in_range(table_count, count, 2 * count);
}

static void evicting_the_first_key_keeps_a_map_balanced(void **) {
    size_t count = select_size(5000, 500), step_count = select_size(500000, 2000), table_count = 0;
    cay_map *map = make_int_map(count);
    for (size_t i = count; i < count + step_count; i++) {
        table_count += take_first(map);
        cay_map_set(map, cay_from_int((int64_t)i), nullptr);
    }
    assert_in_range(table_count, step_count, 2 * step_count);
    assert_in_range(map->depth, 1, 8);
}

static void a_reserved_map_allocates_little_more(void **) {
    size_t count = select_size(50000, 1000);
    cay_map *map = cay_map_new();
    cay_map_reserve(map, count);
    uint64_t reserved_bytes = cay_stats().allocated_bytes;
    for (size_t i = 0; i < count; i++) cay_map_set(map, cay_from_int((int64_t)i), nullptr);
    assert_in_range(cay_stats().allocated_bytes, reserved_bytes, reserved_bytes * 3 / 2);
    assert_true(cay_equal(make_int_map(count), map));
}

static void assert_keys_are_found(const cay_map *map, size_t count) {
    void *key;
    assert_int_equal(cay_length(map), count);
    for (uint64_t position = 0; cay_map_next(map, &position, &key, nullptr);)
        assert_ptr_equal(cay_map_get(map, key), cay_from_int(((cell *)key)->number));
}

/* cay_freeze returns a frozen root as it is, but copies one that a mutable object refers to. */
static cay_map *freeze_again(cay_map *map) {
    cell *holder = cell_new(0, nullptr);
    cay_set(holder, payload, map);
    return ((cell *)freeze(holder))->payload;
}

static void frozen_and_mutable_keys_survive_every_copy(void **) {
    uint64_t seed = 5;
    cay_map *map = cay_map_new();
    size_t count = 0;
    for (size_t step = 0; step < select_size(300, 60); step++) {
        uint64_t operation = random_below(&seed, 4);
        if (operation == 0) {
            map = copy_by_message(map);
        } else if (operation == 1) {
            assert_keys_are_found(map = freeze(map), count);
            assert_keys_are_found(freeze_again(map), count);
            map = cay_clone(map);
        } else {
            cell *key = cell_new((int64_t)count, nullptr);
            cay_map_set(map, operation == 2 ? key : freeze(key), cay_from_int((int64_t)count++));
        }
        assert_keys_are_found(map, count);
    }
}

static void weak_maps_spread_strided_keys_and_shrink(void **) {
    size_t count = select_size(2000, 20);
    cay_weak_map *map = cay_weak_map_new();
    cay_list *keys = cay_list_new();
    for (size_t i = 0; i < 256 * count; i++) {
        cell *key = cell_new(0, nullptr);
        (void)cay_identity_hash(key);
        if (i % 256) continue;
        cay_list_push(keys, key);
        cay_weak_map_set(map, key, key);
    }
    for (size_t i = 0; i < cay_length(map->buckets); i++) {
        size_t chain_length = 0;
        for (const weak_entry *entry = cay_list_get(map->buckets, i); entry; entry = entry->next)
            assert_in_range(++chain_length, 1, 16);
    }
    while (cay_length(keys) > 3) assert_true(cay_weak_map_remove(map, cay_list_pop(keys)));
    assert_in_range(cay_length(map->buckets), 1, 16);
    for (size_t i = 0; i < 3; i++)
        assert_ptr_equal(cay_weak_map_get(map, cay_list_get(keys, i)), cay_list_get(keys, i));
}

static void push_front(void *list) { cay_list_push_front(list, nullptr); }
static void pop_front(void *list) { cay_list_pop_front(list); }
static void remove_zero(void *map) { cay_map_remove(map, cay_from_int(0)); }

static void frozen_and_empty_containers_refuse_changes(void **) {
    assert_fails(pop_front, cay_list_new(), CAY_OUT_OF_RANGE, "cay_list_pop_front");
    assert_fails(push_front, freeze(cay_list_new()), CAY_FROZEN, "cay_list_push_front");
    assert_fails(remove_zero, freeze(make_int_map(1)), CAY_FROZEN, "cay_map_remove");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        HEAP_TEST(a_list_is_a_double_ended_queue),
        HEAP_TEST(a_queue_keeps_memory_for_its_length_only),
        HEAP_TEST(a_map_shrinks_as_entries_are_removed),
        HEAP_TEST(removal_never_disturbs_an_iteration),
        HEAP_TEST(draining_a_map_by_its_first_key_is_linear),
        HEAP_TEST(evicting_the_first_key_keeps_a_map_balanced),
        HEAP_TEST(a_reserved_map_allocates_little_more),
        HEAP_TEST(frozen_and_mutable_keys_survive_every_copy),
        HEAP_TEST(weak_maps_spread_strided_keys_and_shrink),
        HEAP_TEST(frozen_and_empty_containers_refuse_changes),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
