/* Lists, long arrays and maps. */
#include "tests/heap/support.h"

static void pop_list(void *list) { cay_list_pop(list); }

static void a_list_grows_and_shrinks(void **state) {
    size_t length = select_size(100000, 2200);
    cay_list *list = cay_list_new();
    for (size_t i = 0; i < length; i++) cay_list_push(list, cay_from_int((int64_t)i));
    cay_list_set(list, 700, cay_string_new("set"));
    cay_list *copy = cay_clone(list);
    cay_array *array = cay_list_to_array(list);
    for (size_t i = length; i--;) {
        assert_ptr_equal(cay_list_get(copy, i), cay_array_get(array, i));
        assert_ptr_equal(cay_list_pop(list), cay_array_get(array, i));
        if (i != 700) assert_int_equal(cay_to_int(cay_array_get(array, i)), i);
    }
    assert_fails(pop_list, list, CAY_OUT_OF_RANGE, "empty");
    for (size_t i = 0; i < 2000; i++) cay_list_push(list, cay_from_int((int64_t)i));
    assert_int_equal(cay_to_int(cay_list_get(list, 1999)), 1999);
    cay_list_clear(copy);
    assert_int_equal(cay_length(copy), 0);
}

/* The copies double the young objects, from a few up to more than the remembered set holds. */
static void long_copies_keep_young_objects(void **state) {
    size_t length = select_size(200000, 5000);
    uint64_t seed = 1;
    int64_t *expected = calloc(length, sizeof *expected), number = 0;
    cay_array *array = cay_array_new(length);
    for (size_t young = 1; young < select_size(20000, 20); young *= 3) {
        for (size_t i = 0; i < young; i++) {
            size_t index = random_below(&seed, length);
            cay_array_set(array, index, cell_new(expected[index] = ++number, NULL));
        }
        for (int i = 0; i < 12; i++) {
            size_t count = length / 2, to = random_below(&seed, count);
            size_t from = random_below(&seed, count);
            cay_array_copy(array, to, array, from, count);
            memmove(expected + to, expected + from, count * sizeof *expected);
        }
        array = cay_clone(array);
        cay_collect_young();
        allocate_garbage(select_size(MIB, KIB));
        for (size_t i = 0; i < length; i++) {
            const cell *element = cay_array_get(array, i);
            assert_int_equal(element ? element->number : 0, expected[i]);
        }
    }
    free(expected);
}

/* A third each of integers, strings and objects. */
static void *get_key(const cay_array *objects, size_t i) {
    if (i % 3 == 0) return cay_from_int((int64_t)i);
    return i % 3 == 1 ? (void *)cay_string_format("%0*zu", (int)(i % 40), i)
                      : cay_array_get(objects, i);
}

static void a_map_agrees_with_a_plain_table(void **state) {
    size_t keys = select_size(20000, 500), count = 0;
    uint64_t seed = 1;
    int64_t *expected = calloc(keys, sizeof *expected);
    cay_array *objects = cay_array_new(keys);
    for (size_t i = 2; i < keys; i += 3) cay_array_set(objects, i, cay_bytes_new(0));
    cay_map *map = cay_map_new();
    for (int64_t step = 1; step < (int64_t)keys * 8; step++) {
        size_t i = random_below(&seed, keys);
        void *key = get_key(objects, i);
        assert_ptr_equal(cay_map_get(map, key), expected[i] ? cay_from_int(expected[i]) : NULL);
        count -= expected[i] != 0;
        if (random_below(&seed, 3)) {
            cay_map_set(map, key, cay_from_int(expected[i] = step));
            count++;
        } else {
            assert_int_equal(cay_map_remove(map, key), expected[i] != 0);
            expected[i] = 0;
        }
        assert_int_equal(cay_length(map), count);
    }
    cay_map *copy = cay_clone(map);
    cay_map_clear(map);
    for (size_t i = 0; i < keys; i++) {
        assert_int_equal(cay_map_has(copy, get_key(objects, i)), expected[i] != 0);
        assert_false(cay_map_has(map, get_key(objects, i)));
    }
    free(expected);
}

static void entries_can_be_removed_while_iterating(void **state) {
    int64_t count = (int64_t)select_size(50000, 1000), sum = 0;
    cay_map *map = cay_map_new();
    for (int64_t i = 0; i < count; i++) cay_map_set(map, cay_from_int(i), NULL);
    void *key;
    for (uint64_t position = 0; cay_map_next(map, &position, &key, NULL);) {
        sum += cay_to_int(key);
        assert_true(cay_map_remove(map, key));
    }
    assert_int_equal(sum, count * (count - 1) / 2);
    assert_int_equal(cay_length(map), 0);
}

static void set_null_key(void *map) { cay_map_set(map, NULL, NULL); }

static void string_keys_are_their_bytes(void **state) {
    cay_map *map = cay_map_new();
    cay_map_set(map, cay_string_from("a\0b", 3), cay_from_int(1));
    cay_map_set(map, cay_string_new(""), cay_from_int(2));
    assert_int_equal(cay_to_int(cay_map_get_chars(map, "a\0b", 3)), 1);
    assert_int_equal(cay_to_int(cay_map_get_chars(map, NULL, 0)), 2);
    assert_null(cay_map_get_chars(map, "a", 1));
    assert_null(cay_map_get(map, cay_bytes_from("a\0b", 3)));
    assert_fails(set_null_key, map, CAY_INVALID, "`key` is NULL");
}

static void push_to_list(void *list) { cay_list_push(list, NULL); }
static void get_from_map(void *map) { cay_map_get(map, cay_from_int(1)); }
static void remove_from_weak_map(void *map) { cay_weak_map_remove(map, map); }
static void read_weak(void *weak) { cay_weak_get(weak); }
static void sort_array(void *array) { cay_array_sort(array, NULL, NULL); }
static void make_string(void *text) { cay_string_new(text); }

static void an_object_of_another_type_is_rejected(void **state) {
    assert_fails(push_to_list, cay_map_new(), CAY_INVALID, "cay_list_push needs a cay_list");
    assert_fails(get_from_map, NULL, CAY_INVALID, "needs a cay_map, and was given NULL");
    assert_fails(remove_from_weak_map, cay_map_new(), CAY_INVALID, "was given cay_map");
    assert_fails(read_weak, cay_from_int(1), CAY_INVALID, "was given an integer");
    assert_fails(sort_array, cay_list_new(), CAY_INVALID, "needs a cay_array");
    assert_fails(make_string, NULL, CAY_INVALID, "`text` is NULL");
}

static void prefetching_changes_nothing(void **state) {
    enum { SPANS = 70 };
    static const char text[SPANS] = "present";
    cay_span spans[SPANS] = {{NULL, 0}};
    for (size_t i = 1; i < SPANS; i++) spans[i] = (cay_span){text, i};
    cay_map *map = cay_map_new();
    for (size_t count = 0; count < 600; count++) {
        cay_map_prefetch(map, spans, count % (SPANS + 1));
        assert_int_equal(cay_length(map), count);
        cay_map_set(map, count < SPANS / 2 ? cay_string_from(text, count) : cay_from_int(count),
                    count % 2 ? cay_from_int(count) : NULL);
    }
    for (size_t i = 1; i < SPANS; i += 2)
        assert_ptr_equal(cay_map_get_chars(map, text, i), i < SPANS / 2 ? cay_from_int(i) : NULL);
}

static void a_sent_map_finds_its_identity_keys(void **state) {
    size_t count = select_size(3000, 50);
    cay_map *map = cay_map_new();
    for (size_t i = 0; i < count; i++)
        cay_map_set(map, cell_new((int64_t)i, NULL), cay_from_int((int64_t)i));
    cay_map *copy = copy_by_message(copy_by_message(map));
    void *key;
    for (uint64_t position = 0; cay_map_next(copy, &position, &key, NULL); count--) {
        assert_int_equal(cay_to_int(cay_map_get(copy, key)), ((cell *)key)->number);
        assert_false(cay_map_has(map, key));
    }
    assert_int_equal(count, 0);
}

static void many_copies_of_one_key_fit_in_a_map(void **state) {
    cell *original = cell_new(0, NULL);
    cay_map *map = cay_map_new();
    cay_map_set(map, original, NULL);
    for (size_t i = 1; i < 600; i++) cay_map_set(map, copy_by_message(original), NULL);
    assert_int_equal(cay_length(map), 600);
    assert_true(cay_stats().used_bytes < MIB);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        HEAP_TEST(a_list_grows_and_shrinks),
        HEAP_TEST(long_copies_keep_young_objects),
        HEAP_TEST(a_map_agrees_with_a_plain_table),
        HEAP_TEST(entries_can_be_removed_while_iterating),
        HEAP_TEST(string_keys_are_their_bytes),
        HEAP_TEST(an_object_of_another_type_is_rejected),
        HEAP_TEST(prefetching_changes_nothing),
        HEAP_TEST(a_sent_map_finds_its_identity_keys),
        HEAP_TEST(many_copies_of_one_key_fit_in_a_map),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
