/* Records, types, strings, bytes and arrays. */
#include "tests/heap/support.h"

typedef struct pet pet;
CAY_RECORD(person, CAY_FIELD(uint8_t, age), CAY_REF(cay_string, name), CAY_RAW(char[3], tag),
           CAY_REF(struct pet, pet), CAY_FIELD(double, height));
CAY_RECORD(pet, CAY_REF(person, owner));

static void new_objects_are_zero_in_used_memory(void **state) {
    for (size_t i = 0; i < select_size(20000, 100); i++) {
        size_t length = i % 100 ? i % 300 : 40 * KIB;
        uint8_t *data = cay_data(cay_bytes_new(length)), combined_bits = 0;
        for (size_t j = 0; j < length; j++) combined_bits |= data[j];
        assert_int_equal(combined_bits, 0);
        memset(data, 0xff, length);
        person *record = cay_new(person);
        assert_true(!record->age && !record->name && !record->pet && !cay_raw(record, tag)[2] &&
                    record->height == 0);
        assert_null(cay_array_get(cay_array_new(length + 1), length));
    }
}

static void types_describe_their_fields(void **state) {
    const cay_type *type = cay_type_of(cay_new(person));
    assert_ptr_equal(type, CAY_TYPE(person));
    assert_string_equal(type->name, "person");
    assert_int_equal(type->field_count, 5);
    assert_int_equal(type->fields[0].kind, CAY_KIND_UINT);
    assert_int_equal(type->fields[0].offset, offsetof(person, age));
    assert_int_equal(type->fields[2].size, 3);
    assert_string_equal(type->fields[3].target, "pet");
    assert_string_equal(cay_type_of(cay_map_new())->name, "cay_map");
    assert_null(cay_type_of(cay_from_int(4)));
}

static void a_type_defined_at_run_time_equals_the_declared_one(void **state) {
    const cay_field fields[] = {{.name = "next", .kind = CAY_KIND_REF, .target = "cell"},
                                {.name = "payload", .kind = CAY_KIND_REF},
                                {.name = "number", .kind = CAY_KIND_INT}};
    const cay_type *type = NULL;
    assert_ok(cay_type_new("cell", fields, 3, &type));
    assert_ptr_equal(type, CAY_TYPE(cell));
    cell *record = cay_new_of(type);
    cay_set_field(record, &type->fields[1], cay_string_new("kept"));
    cay_collect();
    assert_string_equal(cay_chars(cay_get_field(record, &type->fields[1])), "kept");

    assert_ok(cay_type_new("cell", fields, 2, &type));
    assert_null(cay_as(cell, cay_new_of(type)));
    const cay_field duplicates[] = {fields[2], fields[2]},
                    bad_size = {"n", CAY_KIND_INT, 3, NULL, 0};
    assert_int_equal(cay_type_new("bad", duplicates, 2, &type), CAY_INVALID);
    assert_contains(cay_error_detail(), "two fields named number");
    assert_int_equal(cay_type_new("bad", &bad_size, 1, &type), CAY_INVALID);
}

static void downcasts_are_checked(void **state) {
    void *text = cay_string_new("x"), *animal = cay_new(pet);
    assert_ptr_equal(cay_as(cay_string, text), text);
    assert_ptr_equal(cay_as(pet, animal), animal);
    assert_true(!cay_as(cay_bytes, text) && !cay_as(person, animal) && !cay_as(pet, text));
    assert_true(!cay_as(pet, NULL) && !cay_as(pet, cay_from_int(0)));
    assert_null(cay_as(cay_resource, cay_buffer_new(1)));
}

static void integers_keep_63_bits(void **state) {
    const int64_t numbers[] = {0, -1, INT64_MAX / 2, INT64_MIN / 2};
    for (size_t i = 0; i < 4; i++)
        assert_true(cay_to_int(copy_by_message(cay_from_int(numbers[i]))) == numbers[i]);
}

static void strings_hold_any_bytes(void **state) {
    cay_string *text = cay_string_from("a\0b", 3);
    assert_int_equal(cay_length(text), 3);
    assert_memory_equal(cay_chars(text), "a\0b", 4);
    assert_true(cay_string_compare(cay_string_new("a"), text) < 0);
    assert_true(cay_string_compare(cay_string_new("\xff"), text) > 0);
    assert_int_equal(cay_string_compare(cay_string_from(NULL, 0), cay_string_new("")), 0);
    for (int width = 4094; width < 50000; width += width < 4098 ? 1 : 20000) {
        cay_string *wide = cay_string_format("%*d", width, 7);
        assert_int_equal(cay_length(wide), width);
        assert_string_equal(cay_chars(wide) + width - 2, " 7");
    }
}

static void an_identity_hash_survives_moves(void **state) {
    enum { COUNT = 100 };
    cay_array *cells = cay_array_new(COUNT);
    uint32_t hashes[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        cay_array_set(cells, i, cell_new(0, NULL));
        hashes[i] = cay_identity_hash(cay_array_get(cells, i));
    }
    cay_compact();
    for (size_t i = 0; i < COUNT; i++)
        assert_int_equal(cay_identity_hash(cay_array_get(cells, i)), hashes[i]);
    assert_int_not_equal(hashes[0], hashes[1]);
    assert_int_not_equal(cay_identity_hash(cay_clone(cay_array_get(cells, 0))), hashes[0]);
}

static void a_clone_is_shallow(void **state) {
    cell *original = chain_new(2), *copy = cay_clone(original);
    assert_true(copy != original && copy->next == original->next && copy->number == 1);
    cay_bytes *bytes = cay_bytes_from("abc", 3), *other = cay_clone(bytes);
    cay_data(other)[0] = 'x';
    assert_memory_equal(cay_data(bytes), "abc", 3);
    assert_memory_equal(cay_data(other), "xbc", 3);
}

static int64_t get_number_at(const cay_array *array, size_t index) {
    return ((const cell *)cay_array_get(array, index))->number;
}

static cay_array *numbered_cells_new(size_t length) {
    cay_array *array = cay_array_new(length);
    for (size_t i = 0; i < length; i++) cay_array_set(array, i, cell_new((int64_t)i, NULL));
    return array;
}

static void array_copies_may_overlap(void **state) {
    for (size_t length = 10; length < select_size(20000, 3000); length *= 15) {
        cay_array *array = numbered_cells_new(length), *copy = cay_clone(array);
        cay_array_copy(array, 3, array, 0, length - 3);
        cay_array_copy(copy, 0, copy, 3, length - 3);
        cay_collect_young();
        allocate_garbage(select_size(MIB, KIB));
        for (size_t i = 0; i < length; i++) {
            assert_int_equal(get_number_at(array, i), i < 3 ? i : i - 3);
            assert_int_equal(get_number_at(copy, i), i < length - 3 ? i + 3 : i);
        }
    }
}

static int compare_while_allocating(void *a, void *b, void *context) {
    allocate_garbage(1);
    return (int)(((cell *)a)->number % 97 - ((cell *)b)->number % 97);
}

static void sorting_is_stable_while_values_move(void **state) {
    const size_t lengths[] = {0, 1, 2, 33, select_size(10000, 120)};
    for (size_t k = 0; k < 5; k++) {
        cay_array *array = numbered_cells_new(lengths[k]);
        cay_array_sort(array, compare_while_allocating, NULL);
        size_t index = 0;
        for (size_t remainder = 0; remainder < 97; remainder++)
            for (size_t i = remainder; i < lengths[k]; i += 97)
                assert_int_equal(get_number_at(array, index++), i);
    }
}

static void read_past_end(void *array) { cay_array_get(array, 3); }
static void copy_past_end(void *array) { cay_array_copy(array, 1, array, 0, SIZE_MAX); }
static void allocate_oversized_array(void *unused) { cay_array_new(SIZE_MAX / 8 + 2); }

static void bad_indexes_and_sizes_fail(void **state) {
    assert_fails(read_past_end, cay_array_new(3), CAY_OUT_OF_RANGE, "index 3 is out of range");
    assert_fails(copy_past_end, cay_array_new(3), CAY_OUT_OF_RANGE, "cay_array_copy");
    assert_fails(allocate_oversized_array, NULL, CAY_NO_MEMORY, "CAY_MAX_LENGTH");
    assert_null(cay_try_bytes_new(SIZE_MAX));
    assert_null(cay_try_array_new(CAY_MAX_LENGTH));
    assert_null(cay_try_buffer_new(SIZE_MAX));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        HEAP_TEST(new_objects_are_zero_in_used_memory),
        HEAP_TEST(types_describe_their_fields),
        HEAP_TEST(a_type_defined_at_run_time_equals_the_declared_one),
        HEAP_TEST(downcasts_are_checked),
        HEAP_TEST(integers_keep_63_bits),
        HEAP_TEST(strings_hold_any_bytes),
        HEAP_TEST(an_identity_hash_survives_moves),
        HEAP_TEST(a_clone_is_shallow),
        HEAP_TEST(array_copies_may_overlap),
        HEAP_TEST(sorting_is_stable_while_values_move),
        HEAP_TEST(bad_indexes_and_sizes_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
