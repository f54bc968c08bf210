/* Random graphs survive encoding. CAY_SEED replays or varies a run. */
#include "tests/cbor/graphs.h"

#include "extensions/cbor/item.h"
#include "tests/isolate/scenario.h"
#include <stdio.h>

static uint64_t random_state;

static uint64_t next_random(void) {
    random_state ^= random_state << 13;
    random_state ^= random_state >> 7;
    return random_state ^= random_state << 17;
}

static size_t random_below(size_t limit) { return limit ? next_random() % limit : 0; }

/* Of a random width, to cover each size of CBOR head. */
static uint64_t random_bits(void) {
    return random_below(2) ? next_random() >> random_below(64)
                           : ~(next_random() >> random_below(64));
}

static void *make_sequence(int kind) {
    static const char *const fragments[] = {"a",    "plain text",   "é", "漢", "😀",
                                            "\xff", "\xed\xa0\x80", ""};
    char bytes[400];
    size_t size = 0;
    for (size_t count = random_below(random_below(8) ? 4 : 40); count; count--) {
        const char *fragment = fragments[random_below(random_below(4) ? 5 : 8)];
        do bytes[size++] = *fragment;
        while (*fragment && *++fragment);
    }
    if (kind == 0) return cay_string_from(bytes, size);
    if (kind == 1) return cay_bytes_from(bytes, size);
    cay_buffer *buffer = cay_buffer_new(size);
    if (size) memcpy(cay_data(buffer), bytes, size);
    if (random_below(2)) cay_buffer_freeze(buffer);
    return buffer;
}

static node *make_node(void) {
    node *record = cay_new(node);
    record->flag = random_below(2);
    record->i8 = (int8_t)random_bits();
    record->u16 = (uint16_t)random_bits();
    record->i32 = (int32_t)random_bits();
    record->i64 = (int64_t)random_bits();
    record->u64 = random_bits();
    record->f32 = (float)(int64_t)random_bits() / 7;
    memcpy(&record->f64, &(uint64_t){random_bits()}, sizeof record->f64);
    return record;
}

static void *make_number_array(void) {
    cay_element_type type = {CAY_KIND_INT + random_below(3), (size_t)1 << random_below(4)};
    if (type.kind == CAY_KIND_FLOAT && type.size < sizeof(float)) type.size = sizeof(float);
    uint64_t elements[] = {next_random(), next_random(), next_random()};
    return cay_number_array_new(type, elements, random_below(4));
}

static void *make_object(void) {
    int kind = (int)random_below(9);
    if (kind == 8) return make_number_array();
    if (kind < 3) return make_sequence(kind);
    if (kind == 3) return cay_array_new(random_below(random_below(8) ? 5 : 300));
    if (kind == 4) return cay_list_new();
    return kind == 5 ? (void *)cay_map_new() : (void *)make_node();
}

static void *choose_value(const cay_array *objects) {
    if (random_below(5)) return cay_array_get(objects, random_below(cay_length(objects)));
    double real;
    memcpy(&real, &(uint64_t){next_random()}, sizeof real);
    switch (random_below(5)) {
    case 0: return cay_from_int((int64_t)random_bits() >> 1);
    case 1: return cay_from_bool(random_below(2));
    case 2: return cay_from_double(real);
    case 3: return cay_from_double((double)random_below(1000) / 4);
    default: return nullptr;
    }
}

static void add_references(void *object, const cay_array *objects) {
    node *record = cay_as(node, object);
    for (size_t count = random_below(12); count; count--) {
        void *other = choose_value(objects);
        if (cay_as(cay_list, object)) cay_list_push(object, other);
        if (cay_as(cay_array, object) && cay_length(object))
            cay_array_set(object, random_below(cay_length(object)), other);
        if (cay_as(cay_map, object) && (cay_is_int(other) || cay_as(cay_string, other)))
            cay_map_set(object, other, choose_value(objects));
        if (!record) continue;
        if (cay_as(node, other)) cay_set(record, next, other);
        if (cay_as(cay_string, other)) cay_set(record, name, other);
        if (cay_as(cay_array, other)) cay_set(record, array, other);
        if (!record->any) cay_set(record, any, other);
    }
}

/* Fills `objects`, and returns a root. */
static void *make_graph(cay_array *objects) {
    size_t size = cay_length(objects);
    for (size_t i = 0; i < size; i++) cay_array_set(objects, i, make_object());
    for (size_t i = 0; i < size; i++) add_references(cay_array_get(objects, i), objects);
    return random_below(2) ? objects : choose_value(objects);
}

static cay_bytes *encode(const void *value) {
    cay_bytes *encoding;
    return OK(cay_cbor_encode(value, nullptr, &encoding)) ? encoding : cay_bytes_new(0);
}

static void *decode(const cay_bytes *encoding, cay_cbor_options options) {
    void *value;
    OK(cay_cbor_decode(cay_data(encoding), cay_length(encoding), &options, &value));
    return value;
}

static void check_round_trip(void *graph) {
    cay_cbor_options options = get_node_options(0, 0);
    const cay_bytes *encoding = encode(graph);
    CHECK(are_isomorphic(graph, decode(encoding, options)));
    void *value;
    CHECK(cay_cbor_decode(cay_data(encoding), random_below(cay_length(encoding)), &options,
                          &value) == CAY_INVALID);
}

SCENARIO(random_graphs_round_trip, "") {
    for (int round = 0; round < 1000; round++)
        check_round_trip(make_graph(cay_array_new(1 + random_below(round % 100 ? 40 : 3000))));
}

/* Copies one item, with an indefinite length for a random half of its containers and strings. */
static void rewrite_item(reader *input, vector *output) {
    const uint8_t *start = input->cursor;
    item_head head;
    item_read(input, &head);
    bool is_string = head.kind == ITEM_BYTES || head.kind == ITEM_TEXT;
    bool is_indefinite = head.kind >= ITEM_BYTES && head.kind <= ITEM_MAP && random_below(2);
    if (is_indefinite)
        vector_append(output, &(uint8_t){(uint8_t)(head.kind << 5 | 31)}, 1);
    else
        vector_append(output, start, (size_t)(input->cursor - start));
    for (size_t offset = 0, size; is_indefinite && is_string && offset < head.argument;
         offset += size) {
        size = random_below(head.argument - offset + 1);
        item_put_string(output, head.kind, head.data + offset, size);
    }
    size_t child_count = head.kind == ITEM_ARRAY ? head.argument
                         : head.kind == ITEM_MAP ? 2 * head.argument
                                                 : head.kind == ITEM_TAG;
    while (child_count--) rewrite_item(input, output);
    if (is_indefinite) vector_append(output, &(uint8_t){BYTE_BREAK}, 1);
}

static cay_bytes *make_indefinite(const cay_bytes *encoding) {
    const uint8_t *data = cay_data(encoding);
    vector output = {};
    rewrite_item(&(reader){data, data + cay_length(encoding)}, &output);
    cay_bytes *rewritten = cay_bytes_from(output.data, output.size);
    vector_free(&output);
    return rewritten;
}

SCENARIO(indefinite_lengths_decode_to_the_same_graph, "") {
    for (int round = 0; round < 500; round++) {
        void *graph = make_graph(cay_array_new(1 + random_below(40)));
        CHECK(
            are_isomorphic(graph, decode(make_indefinite(encode(graph)), get_node_options(0, 0))));
    }
}

/* An older program knows only `any`, and must build what that shares with the other fields. */
SCENARIO(an_older_reader_keeps_the_fields_that_it_knows, "") {
    const cay_type *old_type;
    OK(cay_type_new("node", &(cay_field){.name = "any"}, 1, &old_type));
    for (int round = 0; round < 600; round++) {
        cay_array *objects = cay_array_new(1 + random_below(40));
        void *graph = make_graph(objects);
        const cay_bytes *encoding = round % 2 ? make_indefinite(encode(graph)) : encode(graph);
        void *reduced = decode(encoding, (cay_cbor_options){.types = &old_type, .type_count = 1});
        void *restored = decode(encode(reduced), get_node_options(0, 0));

        for (size_t i = 0; i < cay_length(objects); i++) {
            node *record = cay_as(node, cay_array_get(objects, i));
            if (!record) continue;
            for (const cay_field *field = CAY_TYPE(node)->fields; field->kind == CAY_KIND_REF;
                 field++)
                if (strcmp(field->name, "any") != 0) cay_set_field(record, field, NULL);
            memset(&record->flag, 0, sizeof *record - offsetof(node, flag));
        }
        CHECK(are_isomorphic(graph, restored));
    }
}

SCENARIO(depth_takes_no_stack, "") {
    enum { DEPTH = 100000 };
    void *nested = nullptr;
    for (int i = 0; i < DEPTH; i++) {
        cay_array *outer = cay_array_new(2);
        cay_array_set(outer, 0, nested);
        nested = outer;
    }
    check_round_trip(nested);

    /* Counting each level's children separately would take ten billion steps. */
    cay_bytes *indefinite = cay_bytes_new(3 * DEPTH + 1);
    memset(cay_data(indefinite), 0x9F, DEPTH);
    cay_data(indefinite)[DEPTH] = BYTE_NULL;
    for (size_t i = 0; i < DEPTH; i++)
        memcpy(cay_data(indefinite) + DEPTH + 1 + 2 * i, (uint8_t[]){BYTE_NULL, BYTE_BREAK}, 2);
    CHECK(are_isomorphic(nested, decode(indefinite, get_node_options(0, 0))));
}

int main(void) {
    const char *seed = getenv("CAY_SEED");
    random_state = seed ? strtoull(seed, NULL, 10) : 0;
    if (!random_state) random_state = 20240607;
    printf("CAY_SEED=%llu\n", (unsigned long long)random_state);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_round_trip),
        cmocka_unit_test(indefinite_lengths_decode_to_the_same_graph),
        cmocka_unit_test(an_older_reader_keeps_the_fields_that_it_knows),
        cmocka_unit_test(depth_takes_no_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
