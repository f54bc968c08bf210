/* Fault-injection test cases with frozen graphs, isolate-local slots and parallel maps. */
#include "test_cases.h"

#include <string.h>

enum { ITEM_COUNT = 4, PADDING_BYTES = 1100 * KIB };

static cay_slot index_slot;

static void *read_item(void *item, size_t, void *argument) {
    void *published;
    REQUIRE_OK(cay_get_published("items", &published));
    CHECK(published == argument && !strcmp(cay_chars(item), "item"));
    return cay_array_get(published, 0);
}

static void *keep_left(void *left, void *right, void *) {
    CHECK(left == right);
    return left;
}

static cay_array *create_items(void) {
    cay_array *items = cay_array_new(ITEM_COUNT);
    for (size_t i = 0; i < ITEM_COUNT; i++) cay_array_set(items, i, cay_string_new("item"));
    return items;
}

void test_frozen(void *) {
    cay_array *graph = cay_array_new(3);
    cay_buffer *shared = cay_buffer_wrap("data", 4, native_destroy, native_new());
    cay_buffer_freeze(shared);
    cay_array_set(graph, 0, shared);
    cay_array_set(graph, 1, cay_buffer_new(KIB));
    cay_array_set(graph, 2, cay_bytes_new(PADDING_BYTES));
    void *frozen;
    for (int version = 0; version < 3; version++) {
        REQUIRE_OK(cay_freeze(version ? create_items() : graph, &frozen));
        REQUIRE_OK(cay_publish("graph", frozen));
        cay_slot_set(&index_slot, cay_autorelease(cay_retain(frozen)));
    }
    cay_array_set(graph, 0, frozen);
    REQUIRE_OK(cay_send(cay_self(), graph));
    REQUIRE_OK(cay_receive(cay_self(), 0, &frozen));
    CHECK(cay_array_get(frozen, 0) == cay_slot_get(&index_slot));
    cay_inspection *inspection;
    REQUIRE_OK(cay_inspect(&inspection));
    CHECK(inspection->frozen_count == 3);
    cay_inspection_free(inspection);
    cay_array_set(graph, 0, cay_weak_new(NULL));
    REQUIRE_STATUS(cay_freeze(graph, &frozen), CAY_UNSENDABLE);
    record_checkpoint();
}

static void *map_from_job(void *frozen) {
    void *result;
    cay_parallel_options options = {.reduce = keep_left, .argument = frozen};
    REQUIRE_OK(cay_parallel_map_wait(read_item, frozen, &options, CAY_FOREVER, &result));
    return result;
}

void test_parallel(void *) {
    void *frozen, *result;
    REQUIRE_OK(cay_freeze(create_items(), &frozen));
    REQUIRE_OK(cay_publish("items", frozen));
    REQUIRE_OK(cay_offload_wait(map_from_job, frozen, CAY_FOREVER, &result));
    CHECK(result == cay_array_get(frozen, 0));
    REQUIRE_OK(cay_parallel_map(read_item, create_items(), record_checkpoint_if_ok, NULL,
                                &(cay_parallel_options){.argument = frozen}, NULL));
}
