/* The bytes that docs/cbor.md specifies, and the inputs and values that the codec rejects. */
#include "tests/cbor/graphs.h"
#include "tests/isolate/scenario.h"

#include <math.h>
#include <stdio.h>

#define TYPED "d81b 82 "
#define NODE TYPED "'node' "
#define MARK " d81c "
#define SHARED " d81d "

CAY_RECORD(point, CAY_FIELD(int, x), CAY_REF(cay_string, label));
CAY_RECORD(logger, CAY_RAW(FILE *, file));

static cay_cbor_options options;

static void *decode_hex(const char *notation) {
    const cay_bytes *input = parse_hex(notation);
    void *value;
    if (!OK(cay_cbor_decode(cay_data(input), cay_length(input), &options, &value)))
        printf("  input: %s\n", notation);
    return value;
}

static void check_bytes_rejected(const cay_bytes *input, const char *expected_detail) {
    void *value;
    uint64_t allocated_bytes = cay_stats().allocated_bytes;
    cay_status status = cay_cbor_decode(cay_data(input), cay_length(input), &options, &value);
    if (!CHECK(status == CAY_INVALID && strstr(cay_error_detail(), expected_detail)))
        printf("  expected: %s\n", expected_detail);
    CHECK(!value && cay_stats().allocated_bytes - allocated_bytes < 100000);
}

static void check_rejected(const char *notation, const char *expected_detail) {
    check_bytes_rejected(parse_hex(notation), expected_detail);
}

static void check_encoding(const void *value, const char *notation) {
    cay_bytes *actual;
    OK(cay_cbor_encode(value, &options, &actual));
    if (!CHECK(are_isomorphic(actual, parse_hex(notation)))) printf("  expected: %s\n", notation);
}

SCENARIO(the_encoding_is_the_documented_one, "") {
    point *origin = cay_new(point);
    origin->x = -2;
    cay_set(origin, label, cay_string_new("é"));
    check_encoding(origin, TYPED "'point' a2 'x' 21 'label' 'é'");
    cay_array *cycle = cay_array_new(3);
    cay_array_set(cycle, 0, cycle);
    cay_array_set(cycle, 1, origin->label);
    cay_array_set(cycle, 2, origin->label);
    check_encoding(cycle, MARK "83" SHARED "00" MARK "'é'" SHARED "01");
    check_encoding(cay_string_new("\xc0\x80"), TYPED "'cay_string' 42 c080");
    check_encoding(cay_list_new(), TYPED "'cay_list' 80");
    cay_buffer *buffer = cay_buffer_new(1);
    check_encoding(buffer, TYPED "'cay_buffer' 41 00");
    CHECK(cay_length(buffer) == 1);
    check_encoding(cay_map_new(), "a0");
    check_encoding(cay_i16_array_from((int16_t[]){1, -2}, 2), "d84d 44 0100 feff");
    check_encoding(cay_u8_array_from((uint8_t[]){7}, 1), "d840 41 07");
    check_encoding(cay_f64_array_from((double[]){2}, 1), "d856 48 0000000000000040");
    CHECK(cay_f32_array_get(decode_hex("d851 44 40200000"), 0) == 2.5F); /* big-endian */
    check_encoding(NULL, "f6");
    check_encoding(cay_from_bool(true), "f5");
    check_encoding(cay_from_double(2.5), "fa 40200000");
    check_encoding(cay_from_double(0.3), "fb 3fd3333333333333");
    check_encoding(cay_from_int(-65537), "3a 00010000");
}

SCENARIO(json_data_decodes, "") {
    const cay_map *product =
        decode_hex("bf 'price' f93e00 'sold' f4 7f 'ta' 60 'gs' ff 9f 07 ff ff");
    CHECK(cay_to_double(cay_map_get_chars(product, "price", 5)) == 1.5);
    CHECK(cay_map_get_chars(product, "sold", 4) == cay_from_bool(false));
    CHECK(cay_array_get(cay_map_get_chars(product, "tags", 4), 0) == cay_from_int(7));
    CHECK(cay_to_double(decode_hex("f9 8003")) == -3 * 0x1p-24);
    CHECK(cay_to_double(decode_hex("f9 fc00")) == -INFINITY);
    CHECK(isnan(cay_to_double(decode_hex("f9 7c01"))));
    CHECK(cay_to_double(decode_hex("fb 7000000000000000")) == 0x1p769);
    CHECK(!cay_length(decode_hex("5f ff")) && !decode_hex("f7"));
    CHECK(decode_hex("d9d9f7 09") == cay_from_int(9));
}

SCENARIO(fields_may_be_missing_unknown_or_in_any_order, "") {
    const node *record =
        decode_hex(NODE "a4 'f64' 22 'new'" TYPED "'unknown' a1 'x' f5 'f32' f93e00 'i8' 387f");
    CHECK(record->f64 == -3 && record->f32 == 1.5F && record->i8 == -128 && !record->next);

    /* Any well-formed item: tags, simple values, a 64-bit integer, a null key, chunks. */
    record = decode_hex(NODE "a2 'new' 9f c6 00 d4 c2 4101 e5 f899 1b ffffffffffffffff bf f6 00 ff"
                             "5f 4101 40 ff ff 'u16' 05");
    CHECK(record->u16 == 5);

    /* The shared values first appear in an unknown field, and the inner one is needed first. */
    record = decode_hex(NODE "a4 'new'" MARK "82" MARK "'hi'" SHARED "00 'name'" SHARED
                             "01 'array'" SHARED "00 'any'" SHARED "00");
    CHECK(!strcmp(cay_chars(record->name), "hi") && record->any == record->array);
    CHECK(cay_array_get(record->array, 0) == record->name &&
          cay_array_get(record->array, 1) == record->array);
}

SCENARIO(only_well_typed_graphs_are_built, "") {
    check_rejected(NODE "a1 'next' 'hi'", "offset 14: node.next: expected node, found cay_string");
    check_rejected(NODE "a1 'name' 01", "node.name: expected cay_string, found an integer");
    check_rejected(NODE "a1 'name' f5", "found cay_bool");
    check_rejected(NODE "a1 'next' fb 7000000000000000", "found cay_double");
    check_rejected(MARK NODE "a1 'array'" SHARED "00", "expected cay_array, found node");
    check_rejected(NODE "a1 'i8' 1880", "node.i8: an integer does not fit");
    check_rejected(NODE "a1 'i8' 3880", "does not fit");
    check_rejected(NODE "a1 'u64' 20", "does not fit");
    check_rejected(NODE "a1 'i32' f93c00", "a float does not fit");
    check_rejected(NODE "a1 'flag' 01", "does not fit");
    check_rejected(NODE "a1 'port' 4100", "expected null, found bytes");
    check_rejected(NODE "a1 01 01", "expected text, found an integer");
    check_rejected(TYPED "'point\n' a0", "the type point? is not allowed");
    check_rejected(TYPED "'cay_resource' a0", "not allowed");
    check_rejected("a1 f6 01", "key is null");
    check_rejected("1b 4000000000000000", "more than 63 bits");
    check_rejected("e5", "unassigned simple value");
}

SCENARIO(malformed_input_is_rejected_with_its_offset, "") {
    check_rejected("", "empty");
    check_rejected("01 01", "offset 1: 1 bytes after the end");
    check_rejected("82 00 1c", "offset 2: expected a value, found malformed");
    check_rejected("81 ff", "offset 1: expected a value, found a break");
    check_rejected("9f 01 02", "offset 3: expected a value, found truncated");
    check_rejected("bf 01 ff", "offset 2: expected a value, found malformed");
    check_rejected("9f 81 ff ff", "offset 2: expected a value, found malformed");
    check_rejected("7f 4101 ff", "offset 1: expected a value, found malformed");
    check_rejected("5f 5f ff ff", "offset 1: expected a value, found malformed");
    check_rejected(NODE "a1 '?' f810", "offset 11: expected a value, found malformed");
    check_rejected("d84d 43 010203", "no whole number of 2-byte elements");
    check_rejected("d84c 40", "unsupported tag 76");
    check_rejected("d857 40", "unsupported tag 87");
    check_rejected("c2 4101", "unsupported tag 2");
    check_rejected("d81b 81 'node'", "[name, content]");
    check_rejected(SHARED "00", "has not appeared");
    check_rejected(MARK SHARED "00", "unsupported tag 29");
    check_rejected("82" SHARED "00" MARK "80", "has not appeared");
    check_rejected("9f" SHARED "00" MARK "80 ff", "has not appeared");
}

SCENARIO(a_declared_length_alone_allocates_nothing, "") {
    check_rejected("9a ffffffff", "truncated");
    check_rejected("bb 8000000000000000", "truncated");
    check_rejected("5a ffffffff", "truncated");
    check_rejected("7b ffffffffffffffff", "truncated");
    check_rejected(NODE "a1 '?' 9b ffffffffffffffff", "truncated");

    /* The rest of the input could fill any one of these arrays, but not all of them. */
    cay_bytes *nested = cay_bytes_new(4000);
    for (size_t i = 0; i < 900; i += 3)
        memcpy(cay_data(nested) + i, (uint8_t[]){0x99, 0x0b, 0xb8}, 3);
    check_bytes_rejected(nested, "truncated");
}

/* Decodes an array of `count` copies. `expected_detail` is nullptr if that must succeed. */
static void check_limit(const char *notation, size_t count, const char *expected_detail) {
    const cay_bytes *element = parse_hex(notation);
    size_t size = cay_length(element);
    cay_bytes *input = cay_bytes_new(3 + count * size);
    memcpy(cay_data(input), (uint8_t[]){0x99, (uint8_t)(count >> 8), (uint8_t)count}, 3);
    for (size_t i = 0; i < count; i++)
        memcpy(cay_data(input) + 3 + i * size, cay_data(element), size);
    void *value;
    if (expected_detail)
        check_bytes_rejected(input, expected_detail);
    else
        OK(cay_cbor_decode(cay_data(input), cay_length(input), &options, &value));
}

SCENARIO(size_objects_and_memory_are_limited, "") {
    check_limit("18ff", 2046, nullptr);
    check_limit("18ff", 2047, "4097 bytes");
    check_limit("80", 499, nullptr);
    check_limit("80", 500, "limit of 500 objects");
    check_limit(MARK "00", 501, "limit of 500 objects");
    check_limit("9f", 501, "limit of 500 objects");
    check_limit(NODE "a0", 400, "limit of 32768 bytes of objects");
}

static void check_unencodable(const void *value, const char *expected_detail) {
    cay_bytes *encoding;
    CHECK(cay_cbor_encode(value, &options, &encoding) == CAY_UNSENDABLE && !encoding);
    DETAIL_HAS(expected_detail);
}

SCENARIO(the_encoder_reports_the_path_or_the_limit, "") {
    node *root = cay_new(node);
    cay_set(root, array, cay_array_new(2));
    cay_array_set(root->array, 1, cay_new(logger));
    check_unencodable(root, "cay_cbor_encode: node.array[1].file is a raw field");
    cay_set(root, array, cay_from_double(1));
    check_unencodable(root, "node.array is a number or boolean in place of a cay_array");
    root = cay_new(node);
    root->port = cay_self();
    check_unencodable(root, "node.port is a cay_port");
    check_unencodable(cay_array_new(4094), "limit of 4096 bytes");
}

SCENARIO(invalid_arguments_are_named, "") {
    void *value;
    CHECK(cay_cbor_decode(nullptr, 1, nullptr, &value) == CAY_INVALID && DETAIL_HAS("`data`"));
    CHECK(cay_cbor_encode(nullptr, nullptr, nullptr) == CAY_INVALID && DETAIL_HAS("`encoding`"));
    cay_cbor_options invalid = {.type_count = 1};
    CHECK(cay_cbor_decode("\1", 1, &invalid, &value) == CAY_INVALID && DETAIL_HAS("types"));
    invalid.types = (const cay_type *[]){CAY_TYPE(logger)};
    CHECK(cay_cbor_decode("\1", 1, &invalid, &value) == CAY_INVALID && DETAIL_HAS("logger.file"));
}

static void decode_large_array(void *unused) {
    enum { LENGTH = 2 << 20 };
    static uint8_t input[5 + LENGTH] = {0x9a, 0, LENGTH >> 16};
    void *value;
    CHECK(cay_cbor_decode(input, sizeof input, nullptr, &value) == CAY_NO_MEMORY);
}

SCENARIO(a_full_heap_is_an_error_and_no_failure, "") {
    cay_isolate_options small = {.heap.limit_bytes = 8 << 20};
    OK(cay_join(spawn_isolate_with(decode_large_array, nullptr, small), TIMEOUT, nullptr));
}

int main(void) {
    options = get_node_options(4096, 500);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_encoding_is_the_documented_one),
        cmocka_unit_test(json_data_decodes),
        cmocka_unit_test(fields_may_be_missing_unknown_or_in_any_order),
        cmocka_unit_test(only_well_typed_graphs_are_built),
        cmocka_unit_test(malformed_input_is_rejected_with_its_offset),
        cmocka_unit_test(a_declared_length_alone_allocates_nothing),
        cmocka_unit_test(size_objects_and_memory_are_limited),
        cmocka_unit_test(the_encoder_reports_the_path_or_the_limit),
        cmocka_unit_test(invalid_arguments_are_named),
        cmocka_unit_test(a_full_heap_is_an_error_and_no_failure),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
