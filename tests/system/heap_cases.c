/* Fault-injection test cases that need one isolate. */
#include "test_cases.h"

#include <string.h>

static int compare_descending(void *a, void *b, void *context) {
    return (int)(cay_to_int(b) - cay_to_int(a));
}

void test_objects(void *unused) {
    enum { COUNT = 3000 };
    const cay_type *type;
    REQUIRE_OK(cay_type_new("pair", (cay_field[]){{.name = "left"}, {.name = "right"}}, 2, &type));
    void *pair = cay_new_of(type);
    cay_list *list = cay_list_new();
    cay_map *map = cay_map_new();
    cay_set_field(pair, &type->fields[1], chain_new(100));
    cay_collect();
    for (int i = 0; i < COUNT; i++) {
        cay_list_push(list, cay_from_int(i));
        cay_map_set(map, cay_string_format("%*d", i % 600, i), cay_array_new(2));
    }
    cay_array *sorted = cay_list_to_array(cay_clone(list));
    cay_array_sort(sorted, compare_descending, NULL);
    cay_bytes *large = cay_bytes_new(KIB * KIB);
    cay_collect_young();
    cay_map *copy = cay_clone(map);
    cay_map_clear(map);
    cay_compact();
    cay_idle(cay_now() + CAY_MS(1));
    cay_trim();
    CHECK(cay_array_get(sorted, 0) == cay_from_int(COUNT - 1) && !cay_data(large)[KIB]);
    CHECK(cay_length(copy) == COUNT && cay_map_get_chars(copy, " 2", 2));
    chain_check(cay_get_field(pair, &type->fields[1]), 100);
    record_checkpoint();
}

static void release_claim(void *claim) { cay_claim_release(claim); }

static void allocate_over_limit(void *unused) { cay_keep(cay_bytes_new(CAY_MAX_LENGTH + 1)); }

static void evict_nothing(size_t used_bytes, void *context) {}

/* No resources: where the isolate cannot unwind, a failed resource allocation can only abort. */
static void allocate_at_exit(void *unused) { CHECK(cay_length(cay_string_new("last")) == 4); }

void test_lifetimes(void *unused) {
    enum { COUNT = 200 };
    static void *slots[COUNT];
    static char wrapped[64];
    memset(slots, 0, sizeof slots);
    REQUIRE_OK(cay_roots_add(slots, COUNT));
    cay_set_soft_limit(KIB, evict_nothing, NULL);
    cay_weak_map *weak_map = cay_weak_map_new();
    cay_array *weak = cay_array_new(COUNT);
    cay_pool pool = cay_pool_push();
    for (int i = 0; i < COUNT; i++) {
        slots[i] = cay_autorelease(cay_retain(cay_new(chain)));
        cay_array_set(weak, i, cay_weak_new(slots[i]));
        cay_weak_map_set(weak_map, i ? slots[i - 1] : weak, slots[i]);
    }
    cay_collect();
    cay_pool_pop(pool);
    memset(slots, 0, sizeof slots);
    cay_roots_remove(slots);

    cay_buffer *buffer = cay_buffer_wrap(wrapped, sizeof wrapped, native_destroy, native_new());
    cay_claim *claim = cay_claim_new(cay_clone(buffer));
    cay_status status = cay_defer(release_claim, claim);
    if (status) cay_claim_release(claim);
    REQUIRE_OK(status);
    cay_buffer_freeze(buffer);
    cay_dispose(cay_clone(buffer));
    REQUIRE_OK(cay_at_exit(allocate_at_exit, NULL));
    CHECK(cay_try(allocate_over_limit, NULL) == CAY_NO_MEMORY);
    cay_compact();

    void *key = weak;
    for (int i = 0; i < COUNT; i++) {
        key = cay_weak_map_get(weak_map, key);
        CHECK(key && key == cay_weak_get(cay_array_get(weak, i)));
    }
    record_checkpoint();
}

/* Large enough for concurrent marking, with old objects that are written to meanwhile. */
void test_large_heap(void *unused) {
    enum { SLOTS = 8192, ENTRY_LENGTH = 64, ROUNDS = 4 };
    cay_array *table = cay_array_new(SLOTS);
    for (int i = 0; i < ROUNDS * SLOTS; i++) {
        cay_array *entry = cay_array_new(ENTRY_LENGTH);
        cay_array_set(entry, 0, cay_new(chain));
        ((chain *)cay_array_get(entry, 0))->number = i % SLOTS;
        cay_array_set(table, i % SLOTS, entry);
    }
    cay_compact();
    for (int i = 0; i < SLOTS; i++)
        CHECK(((chain *)cay_array_get(cay_array_get(table, i), 0))->number == i);
    record_checkpoint();
}

void test_inspection(void *unused) {
    chain *retained = chain_new(2000);
    REQUIRE_OK(cay_write_snapshot("/dev/null"));
    chain_check(retained, 2000);
    cay_inspection *all;
    REQUIRE_OK(cay_inspect(&all));
    CHECK(all->count == 1 && all->isolates[0].port_count == 1);
    cay_inspection_free(all);
    record_checkpoint();
}
