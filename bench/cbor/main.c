/* Usage: cay-bench-cbor [N]. Times encoding and decoding of N elements beside libcbor's tree API on
 * the same bytes, and prints one JSON line for each data set. libcbor serializes an existing tree,
 * into a buffer that it sizes and into one of the known size. Its decoding includes freeing the
 * tree, as Cay's includes collection.
 */
#include "../bench.h"

#include <cay/cbor.h>
#include <cbor.h>
#include <stdio.h>

enum { DEFAULT_COUNT = 100000, ROUND_COUNT = 9 };

CAY_RECORD(product, CAY_REF(cay_string, name), CAY_FIELD(int64_t, id), CAY_FIELD(double, price),
           CAY_FIELD(bool, in_stock));

static void *make_record(int index) {
    product *record = cay_new(product);
    cay_set(record, name, cay_string_format("product number %d", index));
    record->id = index;
    record->price = index * 0.01;
    record->in_stock = index % 2;
    return record;
}

static void *make_map(int index) {
    cay_map *map = cay_map_new();
    cay_map_set(map, cay_string_new("name"), cay_string_format("product number %d", index));
    cay_map_set(map, cay_string_new("id"), cay_from_int(index));
    cay_map_set(map, cay_string_new("price"), cay_from_double(index * 0.01));
    cay_map_set(map, cay_string_new("in_stock"), cay_from_bool(index % 2));
    return map;
}

static void *make_number(int index) {
    return index % 2 ? cay_from_int(index) : cay_from_double(index * 0.01);
}

static void *make_string(int index) { return cay_string_format("product number %d", index); }

typedef struct data_set {
    const void *value;
    const cay_bytes *encoding;
    cbor_item_t *tree;
} data_set;

static void encode_with_cay(const data_set *data) {
    cay_bytes *encoding;
    MUST(cay_cbor_encode(data->value, nullptr, &encoding));
}

static void decode_with_cay(const data_set *data) {
    cay_cbor_options options = {.types = (const cay_type *[]){CAY_TYPE(product)}, .type_count = 1};
    void *value;
    MUST(cay_cbor_decode(cay_data(data->encoding), cay_length(data->encoding), &options, &value));
}

static void encode_with_libcbor(const data_set *data) {
    uint8_t *buffer;
    size_t capacity, size = cbor_serialize_alloc(data->tree, &buffer, &capacity);
    if (size != cay_length(data->encoding)) die("cbor_serialize_alloc wrote %zu bytes", size);
    free(buffer);
}

static void encode_presized_with_libcbor(const data_set *data) {
    size_t capacity = cay_length(data->encoding);
    uint8_t *buffer = check_allocation(malloc(capacity));
    size_t size = cbor_serialize(data->tree, buffer, capacity);
    if (size != capacity) die("cbor_serialize wrote %zu bytes", size);
    free(buffer);
}

static cbor_item_t *load_tree(const cay_bytes *encoding) {
    struct cbor_load_result result;
    cbor_item_t *tree = cbor_load(cay_data(encoding), cay_length(encoding), &result);
    if (!tree) die("cbor_load: error %d at offset %zu", result.error.code, result.error.position);
    return tree;
}

static void decode_with_libcbor(const data_set *data) {
    cbor_decref(&(cbor_item_t *){load_tree(data->encoding)});
}

static void print_median_time(const char *key, void (*run)(const data_set *),
                              const data_set *data) {
    double times[ROUND_COUNT];
    for (int round = 0; round < ROUND_COUNT; round++) {
        uint64_t start = cay_now();
        run(data);
        times[round] = (double)(cay_now() - start) / 1e6;
    }
    printf(",\"%s\":%.3f", key, get_median(times, ROUND_COUNT));
}

static void measure(const char *name, void *(*make_element)(int), int count) {
    cay_array *value = cay_array_new((size_t)count);
    for (int i = 0; i < count; i++) cay_array_set(value, (size_t)i, make_element(i));
    cay_bytes *encoding;
    MUST(cay_cbor_encode(value, nullptr, &encoding));
    data_set data = {value, encoding, load_tree(encoding)};
    printf("{\"data\":\"%s\",\"n\":%d,\"bytes\":%zu", name, count, cay_length(encoding));
    print_median_time("libcbor_encode_ms", encode_with_libcbor, &data);
    print_median_time("libcbor_presized_encode_ms", encode_presized_with_libcbor, &data);
    print_median_time("encode_ms", encode_with_cay, &data);
    print_median_time("libcbor_decode_ms", decode_with_libcbor, &data);
    print_median_time("decode_ms", decode_with_cay, &data);
    puts("}");
    cbor_decref(&data.tree);
}

static void measure_all(void *context) {
    int count = *(int *)context;
    measure("records", make_record, count);
    measure("maps", make_map, count);
    measure("numbers", make_number, count);
    measure("strings", make_string, count);
}

int main(int argc, char **argv) {
    char *end = "";
    long count = argc > 1 ? strtol(argv[1], &end, 10) : DEFAULT_COUNT;
    if (argc > 2 || *end || count < 1 || count > 10000000) {
        fputs("usage: cay-bench-cbor [N], with N from 1 to 10000000\n", stderr);
        return 2;
    }
    return cay_run(measure_all, &(int){(int)count}, nullptr) != CAY_OK;
}
