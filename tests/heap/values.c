/* Booleans, doubles, number arrays and builders, and the calls of <cay/data.h>. */
#include "support.h"

#include <float.h>
#include <math.h>

CAY_RECORD(order, CAY_FIELD(int, id), CAY_REF(cay_list, tags), CAY_REF(order, next),
           CAY_FIELD(float, weight), CAY_FIELD(bool, paid), CAY_FIELD(int8_t, change));

static uint64_t get_bits(double number) {
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static void *freeze(const void *value) {
    void *frozen;
    assert_ok(cay_freeze(value, &frozen));
    return frozen;
}

static void assert_text(const void *value, const char *expected) {
    assert_string_equal(cay_chars(cay_format_value(value, 0)), expected);
}

static void doubles_keep_their_bits(void **) {
    uint64_t seed = 1;
    for (size_t i = 0; i < select_size(100000, 2048); i++) {
        uint64_t bits = (uint64_t)i << 52 ^ (i % 3 ? random_below(&seed, UINT64_C(1) << 52) : 0);
        double number;
        memcpy(&number, &bits, sizeof number);
        void *value = cay_from_double(number);
        assert_true(cay_is_double(value) && !cay_is_int(value) && !cay_is_bool(value));
        assert_null(cay_as(cell, value));
        assert_int_equal(get_bits(cay_to_double(value)), bits);
    }
    assert_true(cay_to_double(cay_from_int(-3)) == -3.0);
}

static void common_doubles_take_no_memory(void **) {
    const double numbers[] = {0.0, -0.0, 1.5, -1e-38, 6e38, INFINITY, NAN, FLT_MAX, FLT_MIN};
    uint64_t allocated_bytes = cay_stats().allocated_bytes;
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        cay_keep(cay_from_double(numbers[i]));
    assert_int_equal(cay_stats().allocated_bytes, allocated_bytes);
}

static void *make_scalar(size_t index) {
    const double numbers[] = {0.0, -0.0, 1.0, NAN, 1e100, -1e-100};
    return index < 2    ? cay_from_bool(index)
           : index == 2 ? cay_from_int(1)
                        : cay_from_double(numbers[index - 3]);
}

static void scalars_are_keys_fields_and_messages(void **) {
    enum { COUNT = 9 };
    cay_map *map = cay_map_new();
    cay_collect(); /* so that the stores take the barrier's slow path */
    for (size_t i = 0; i < COUNT; i++) {
        cell *holder = cell_new(0, nullptr);
        cay_collect();
        cay_set(holder, payload, make_scalar(i));
        cay_map_set(map, make_scalar(i), holder);
        assert_true(cay_equal(copy_by_message(make_scalar(i)), make_scalar(i)));
        cay_release(cay_retain(make_scalar(i)));
    }
    cay_compact();
    const cay_map *maps[] = {map, copy_by_message(map), freeze(map), cay_deep_clone(map)};
    for (size_t i = 0; i < (size_t)4 * COUNT; i++) {
        assert_int_equal(cay_length(maps[i / COUNT]), COUNT);
        const cell *holder = cay_map_get(maps[i / COUNT], make_scalar(i % COUNT));
        assert_true(cay_equal(holder->payload, make_scalar(i % COUNT)));
    }
    assert_true(cay_to_bool(cay_from_bool(true)) && !cay_to_bool(cay_from_bool(false)));
    assert_string_equal(cay_type_of(cay_from_double(1e100))->name, "cay_double");
    assert_ptr_equal(cay_type_of(cay_from_double(1.0)), cay_type_of(cay_from_double(1e100)));
}

static void a_weak_reference_keeps_a_double(void **) {
    cay_weak *weak = cay_weak_new(cay_from_double(1e100));
    collect_garbage();
    assert_true(cay_to_double(cay_weak_get(weak)) == 1e100);
}

static void set_first_element(void *array) { cay_i16_array_set(array, 0, 1); }
static void get_fourth_element(void *array) { (void)cay_i16_array_get(array, 3); }
static void create_huge_array(void *) { cay_f64_array_new(SIZE_MAX / 4); }

static void number_arrays_are_typed_and_checked(void **) {
    cay_i16_array *array = cay_i16_array_from((const int16_t[]){-1, 2, 300}, 3);
    cay_i16_array_set(array, 1, -7);
    assert_text(copy_by_message(array), "cay_i16_array[-1, -7, 300]");
    assert_null(cay_as(cay_u16_array, array));
    assert_int_equal(cay_element_type_of(array).size, 2);
    assert_fails(get_fourth_element, array, CAY_OUT_OF_RANGE, "cay_i16_array_get: index 3");
    assert_fails(get_fourth_element, nullptr, CAY_INVALID, "NULL");
    assert_fails(create_huge_array, nullptr, CAY_NO_MEMORY, "CAY_MAX_LENGTH");
    cay_i16_array *frozen = freeze(array), *clone = cay_clone(frozen);
    assert_fails(set_first_element, frozen, CAY_FROZEN, "cay_i16_array_set");
    set_first_element(clone);
    assert_int_equal(cay_i16_array_get(clone, 0) - cay_i16_array_get(frozen, 0), 2);
}

static void a_pointer_to_elements_holds_them(void **) {
    double *elements = cay_elements(cay_f64_array_new(100));
    for (int i = 1000; i < 1100; i++) {
        allocate_garbage(select_size(64 * KIB, KIB));
        elements[i - 1000] = i;
    }
    cay_compact();
    for (int i = 0; i < 100; i++) assert_true(elements[i] == 1000 + i);
}

static void append_to_builder(void *builder) { cay_builder_append_text(builder, "x"); }

static void builders_append_in_linear_space(void **) {
    cay_builder *builder = cay_builder_new();
    assert_int_equal(cay_length(cay_builder_to_string(builder)), 0);
    cay_builder_append(builder, "a\0b", 3);
    cay_builder_append_string(builder, cay_string_new("c"));
    cay_builder_append_format(builder, "%d", 42);
    assert_text(builder, "cay_builder\"a\\x00bc42\"");
    assert_fails(append_to_builder, freeze(builder), CAY_FROZEN, "cay_builder_append");
    append_to_builder(cay_clone(builder));
    cay_builder_append_format(builder, "%2000d", 7);
    assert_int_equal(cay_length(builder), 2006);
    assert_string_equal(cay_chars(cay_builder_to_string(builder)) + 2004, " 7");

    cay_builder_clear(builder);
    uint64_t allocated_bytes = cay_stats().allocated_bytes;
    for (size_t i = 0; i < MIB; i++) append_to_builder(builder);
    assert_in_range(cay_stats().allocated_bytes - allocated_bytes, MIB, 5 * MIB);
    assert_int_equal(strspn(cay_chars(cay_builder_to_string(builder)), "x"), MIB);
}

static void slice_past_end(void *object) { cay_slice(object, 2, SIZE_MAX); }

static void slices_copy_a_range(void **) {
    cay_list *list = cay_list_new();
    for (int i = 0; i < 4; i++) cay_list_push(list, cay_from_int(i));
    cay_buffer *buffer = cay_buffer_new(4);
    cay_data(buffer)[1] = 0xfe;
    const struct {
        void *object;
        const char *expected;
    } cases[] = {
        {cay_string_new("abcd"), "\"bc\""},
        {cay_bytes_from("abcd", 4), "cay_bytes<6263>"},
        {buffer, "cay_buffer<fe00>"},
        {list, "cay_list[1, 2]"},
        {cay_list_to_array(list), "[1, 2]"},
        {cay_f32_array_from((const float[]){0, 0.1f, 2, 3}, 4), "cay_f32_array[0.1, 2.0]"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_text(cay_slice(cases[i].object, 1, 2), cases[i].expected);
        assert_int_equal(cay_length(cay_slice(cases[i].object, 4, 0)), 0);
        assert_fails(slice_past_end, cases[i].object, CAY_OUT_OF_RANGE, "cay_slice");
    }
    assert_fails(slice_past_end, cay_map_new(), CAY_INVALID, "cay_map");
    cay_span span = cay_span_of(cases[0].object, 2, 2);
    assert_memory_equal(span.bytes, "cd", span.length);
}

static order *make_order(int id) {
    order *first = cay_new(order);
    first->id = id;
    first->weight = 0.25f;
    first->change = -2;
    cay_set(first, tags, cay_list_new());
    cay_list_push(first->tags, cay_string_new("a\n"));
    cay_map *map = cay_map_new();
    cay_map_set(map, cay_string_new("z"), cay_from_double(1e100));
    cay_map_set(map, cay_string_new("b"), first->tags);
    cay_map_set(map, cay_from_int(-5), cay_from_bool(true));
    cay_list_push(first->tags, map);
    cay_set(first, next, first);
    return first;
}

static cell *make_ring(size_t length) {
    cell *last = cell_new(0, nullptr), *first = last;
    for (size_t i = 1; i < length; i++) first = cell_new(0, first);
    cay_set(last, next, first);
    return first;
}

/* Two to the power of `depth` paths lead to the leaf. */
static cell *make_diamonds(size_t depth, int64_t leaf_number) {
    cell *top = cell_new(leaf_number, nullptr);
    for (size_t i = 0; i < depth; i++) {
        top = cell_new(0, top);
        cay_set(top, payload, top->next);
    }
    return top;
}

static void equality_is_deep(void **) {
    order *a = make_order(1), *b = make_order(1);
    assert_true(cay_equal(a, b) && cay_equal(a, freeze(b)) && cay_equal(a, copy_by_message(a)));
    assert_false(cay_equal(a, make_order(2)));
    cay_map_set(cay_list_get(b->tags, 1), cay_string_new("z"), cay_from_double(2e100));
    assert_false(cay_equal(a, b));
    assert_false(cay_equal(a->tags, cay_list_to_array(a->tags)));
    assert_false(cay_equal(cay_from_int(1), cay_from_double(1.0)));
    assert_false(cay_equal(cay_string_new("a"), cay_bytes_from("a", 1)));
    assert_false(cay_equal(cay_u8_array_new(1000), cay_u8_array_new(1001)));
    assert_true(cay_equal(cay_buffer_new(9), cay_buffer_new(9)));
    cay_resource *resource = cay_resource_new(nullptr, nullptr, nullptr);
    assert_true(cay_equal(resource, cay_clone(resource)));
    assert_false(cay_equal(resource, cay_resource_new(nullptr, nullptr, nullptr)));

    assert_true(cay_equal(make_ring(997), make_ring(1009)));
    assert_true(cay_equal(make_diamonds(200, 1), make_diamonds(200, 1)));
    assert_false(cay_equal(make_diamonds(200, 1), make_diamonds(200, 2)));
    size_t length = select_size(300000, 300);
    assert_true(cay_equal(chain_new(length), chain_new(length)));
}

static void deep_clones_are_mutable_and_keep_their_shape(void **) {
    order *original = freeze(make_order(1)), *copy = cay_deep_clone(original);
    assert_true(cay_equal(copy, original));
    assert_ptr_equal(copy->next, copy);
    cay_map *map = cay_list_get(copy->tags, 1);
    assert_ptr_equal(cay_map_get_chars(map, "b", 1), copy->tags);
    assert_false(cay_is_frozen(cay_list_get(copy->tags, 0)));
    cay_map_set(map, copy, cay_from_int(3));
    order *second = cay_deep_clone(copy);
    assert_ptr_equal(cay_map_get(cay_list_get(second->tags, 1), second), cay_from_int(3));
    assert_int_equal(cay_length(cay_list_get(original->tags, 1)), 3);

    const cell *diamonds = cay_deep_clone(make_diamonds(200, 1));
    assert_ptr_equal(diamonds->next, diamonds->payload);
    size_t length = select_size(100000, 100);
    assert_chain(cay_deep_clone(chain_new(length)), length);
}

static void on_order(order *message, int *result) { *result = message->id; }
static void on_string(cay_string *message, int *result) { *result = (int)cay_length(message); }
static void on_int(int64_t message, int *result) { *result = (int)message; }
static void on_double(double message, int *result) { *result = (int)(2 * message); }
static void on_bool(bool message, int *result) { *result = 10 + message; }
static void on_other(void *, int *result) { *result = -1; }

static int dispatch(void *message) {
    int result = 0;
    assert_true(cay_dispatch(message, &result, CAY_ON(order, on_order),
                             CAY_ON(cay_string, on_string), CAY_ON_INT(on_int),
                             CAY_ON_DOUBLE(on_double), CAY_ON_BOOL(on_bool),
                             CAY_OTHERWISE(on_other)));
    return result;
}

static void dispatch_calls_one_handler(void **) {
    assert_int_equal(dispatch(make_order(7)), 7);
    assert_int_equal(dispatch(cay_string_new("abc")), 3);
    assert_int_equal(dispatch(cay_from_int(5)), 5);
    assert_int_equal(dispatch(cay_from_double(4.5)), 9);
    assert_int_equal(dispatch(cay_from_bool(false)), 10);
    assert_int_equal(dispatch(nullptr), -1);
    assert_int_equal(dispatch(cell_new(0, nullptr)), -1);
    assert_false(cay_dispatch(cay_from_int(1), (int *)nullptr, CAY_ON(order, on_order)));
}

static void values_format_as_text(void **) {
    assert_text(make_order(7),
                "order{id: 7, tags: cay_list[\"a\\n\", {-5: true, \"b\": <cycle>, "
                "\"z\": 1e+100}], next: <cycle>, weight: 0.25, paid: false, change: -2}");
    assert_text(make_diamonds(1, 3),
                "cell{next: cell{next: null, payload: null, number: 3}, "
                "payload: cell{next: null, payload: null, number: 3}, number: 0}");
    assert_text(cay_string_new("\"\\\x1b\xff\xc3\xa9\xe2\x80\xae"),
                "\"\\\"\\\\\\x1b\\xff\xc3\xa9\\u202e\"");
    assert_text(cay_f64_array_from((const double[]){0.1 + 0.2, -0.0, -INFINITY, NAN, 1.5e-7}, 5),
                "cay_f64_array[0.30000000000000004, -0.0, -inf, nan, 1.5e-07]");
    cay_buffer *buffer = cay_buffer_new(1);
    cay_dispose(buffer);
    assert_text(buffer, "cay_buffer<disposed>");
}

static void text_is_bounded(void **) {
    cay_string *accents = cay_string_new("\xc3\xa9\xc3\xa9\xc3\xa9");
    assert_string_equal(cay_chars(cay_format_value(accents, 8)), "\"\xc3\xa9\xc3\xa9\xc3\xa9\"");
    assert_string_equal(cay_chars(cay_format_value(accents, 7)), "\"\xc3\xa9...");
    assert_string_equal(cay_chars(cay_format_value(accents, 2)), "..");
    assert_int_equal(cay_length(cay_format_value(make_diamonds(200, 0), 0)), 4096);
    size_t length = select_size(100000, 100);
    const char *text = cay_chars(cay_format_value(chain_new(length), SIZE_MAX));
    assert_true(strlen(text) > 30 * length && text[strlen(text) - 1] == '}');
}

static void call_length(void *value) { (void)cay_length(value); }
static void call_data(void *value) { cay_keep(cay_data(value)); }
static void call_chars(void *value) { cay_keep(cay_chars(value)); }
static void call_array_get(void *value) { cay_array_get(value, 0); }
static void call_array_set(void *value) { cay_array_set(value, 0, nullptr); }
static void call_list_get(void *value) { cay_list_get(value, 0); }
static void call_list_set(void *value) { cay_list_set(value, 0, nullptr); }
static void call_native(void *value) { cay_keep(cay_native(value)); }
static void call_elements(void *value) { cay_keep(cay_elements((cay_u8_array *)value)); }
static void call_to_bool(void *value) { (void)cay_to_bool(value); }

static void accessors_reject_values_that_are_not_objects(void **) {
    const struct {
        cay_callback *call;
        const char *name;
    } cases[] = {{call_length, "cay_length"},       {call_data, "cay_data"},
                 {call_chars, "cay_chars"},         {call_array_get, "cay_array_get"},
                 {call_array_set, "cay_array_set"}, {call_list_get, "cay_list_get"},
                 {call_list_set, "cay_list_set"},   {call_native, "cay_native"},
                 {call_elements, "cay_elements"},   {call_to_bool, "cay_to_bool"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_fails(cases[i].call, nullptr, CAY_INVALID, cases[i].name);
        assert_fails(cases[i].call, nullptr, CAY_INVALID, "NULL");
        assert_fails(cases[i].call, cay_from_int(4), CAY_INVALID, "an integer");
        assert_fails(cases[i].call, cay_from_double(1.0), CAY_INVALID, "cay_double");
    }
    assert_fails(call_length, cell_new(0, nullptr), CAY_INVALID, "cell");
    assert_fails(call_data, cay_string_new(""), CAY_INVALID, "cay_string");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        HEAP_TEST(doubles_keep_their_bits),
        HEAP_TEST(common_doubles_take_no_memory),
        HEAP_TEST(scalars_are_keys_fields_and_messages),
        HEAP_TEST(a_weak_reference_keeps_a_double),
        HEAP_TEST(number_arrays_are_typed_and_checked),
        HEAP_TEST(a_pointer_to_elements_holds_them),
        HEAP_TEST(builders_append_in_linear_space),
        HEAP_TEST(slices_copy_a_range),
        HEAP_TEST(equality_is_deep),
        HEAP_TEST(deep_clones_are_mutable_and_keep_their_shape),
        HEAP_TEST(dispatch_calls_one_handler),
        HEAP_TEST(values_format_as_text),
        HEAP_TEST(text_is_bounded),
        HEAP_TEST(accessors_reject_values_that_are_not_objects),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
