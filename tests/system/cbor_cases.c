/* The fault-injection test case of libcay-cbor. */
#include "test_cases.h"

#include <cay/cbor.h>
#include <stdio.h>
#include <unistd.h>

enum { DEPTH = 40 }; /* beyond the inline stacks */

static char path[64];

static void remove_file(void *) { unlink(path); }

static void *make_nested_value(void) {
    cay_string *shared = cay_string_new("shared");
    void *nested = cay_bytes_new(KIB);
    for (int i = 0; i < DEPTH; i++) {
        cay_array *outer = cay_array_new(2);
        cay_array_set(outer, 0, nested);
        cay_array_set(outer, 1, shared);
        nested = outer;
    }
    chain *root = cay_new(chain);
    cay_set(root, payload, nested);
    return root;
}

static void check_depth(const chain *root) {
    const void *nested = root->payload;
    for (int i = 0; i < DEPTH; i++) nested = cay_array_get(nested, 0);
    CHECK(cay_length(nested) == KIB);
}

void test_cbor(void *) {
    snprintf(path, sizeof path, "/tmp/cay-cbor-%d", (int)getpid());
    REQUIRE_OK(cay_at_exit(remove_file, nullptr));
    cay_cbor_options options = {.types = (const cay_type *[]){CAY_TYPE(chain)}, .type_count = 1};
    cay_bytes *encoding;
    void *value;
    REQUIRE_OK(cay_cbor_decode("\x9f\x7f\x61\x61\xff\xff", 6, nullptr, &value));
    CHECK(cay_length(cay_array_get(value, 0)) == 1);
    REQUIRE_OK(cay_cbor_encode(make_nested_value(), nullptr, &encoding));
    REQUIRE_OK(cay_cbor_decode(cay_data(encoding), cay_length(encoding), &options, &value));
    REQUIRE_OK(cay_cbor_save(path, value, nullptr));
    REQUIRE_OK(cay_cbor_load(path, &options, &value));
    check_depth(value);
    record_checkpoint();
}
