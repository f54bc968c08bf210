/* Memory limits, the soft limit, and fixed regions. */
#include "tests/heap/support.h"

#define LIMIT (8 * MIB)

static void grow_by_small_objects(void *unused) {
    for (cell *head = NULL;;) head = cell_new(0, head);
}

static void make_huge_array(void *unused) { cay_array_new(LIMIT); }

static void grow_by_buffers(void *unused) {
    for (cay_list *retained = cay_list_new();;) cay_list_push(retained, cay_buffer_new(100 * KIB));
}

static void wait_for_message(void *unused) {
    void *message;
    cay_status status = cay_receive(cay_self(), CAY_FOREVER, &message);
    cay_exit(cay_from_int(status));
}

static void assert_ends_at_limit(cay_entry *entry, const void *message) {
    cay_port child;
    assert_ok(cay_spawn(entry, NULL, &(cay_isolate_options){.heap.limit_bytes = LIMIT}, &child));
    if (message) assert_ok(cay_send(child, message));
    assert_int_equal(cay_join(child, CAY_FOREVER, NULL), CAY_NO_MEMORY);
    assert_contains(cay_error_detail(), "limit of 8388608");
}

static void only_the_isolate_past_its_limit_fails(void **state) {
    cell *chain = chain_new(400000);
    assert_ends_at_limit(grow_by_small_objects, NULL);
    assert_ends_at_limit(make_huge_array, NULL);
    assert_ends_at_limit(grow_by_buffers, NULL);
    assert_ends_at_limit(wait_for_message, chain);
    assert_ends_at_limit(wait_for_message, cay_buffer_new(LIMIT));
    assert_chain(chain, 400000);
}

static OUT_OF_LINE size_t fill_with_cells(void) {
    size_t count = 0;
    for (cell *link; (link = cay_try_new(cell)); count++) {
        cay_set(link, next, cay_state());
        cay_set_state(link);
    }
    return count;
}

static void nearly_all_of_the_limit_can_be_used_repeatedly(void **state) {
    attach_with((cay_heap_options){.limit_bytes = LIMIT});
    for (int round = 0; round < 2; round++) {
        assert_in_range(fill_with_cells() * (sizeof(cell) + 8), LIMIT / 100 * 98, LIMIT);
        assert_true(cay_stats().block_bytes <= LIMIT);
        cay_set_state(NULL);
        scrub_stack();
    }
}

static OUT_OF_LINE void keep_every_other_cell(void) {
    for (cell *link = cay_state(); link && link->next; link = link->next)
        cay_set(link, next, link->next->next);
}

static void the_heap_compacts_before_it_fails(void **state) {
    attach_with((cay_heap_options){.limit_bytes = LIMIT});
    fill_with_cells();
    keep_every_other_cell();
    scrub_stack();
    assert_non_null(cay_try_bytes_new(LIMIT / 100 * 45));
    assert_true(cay_stats().compactions > 0);
}

static size_t evictions;

static void evict_all(size_t used_bytes, void *map) {
    evictions += used_bytes > LIMIT / 2;
    cay_map_clear(map);
}

static void fill_cache(void *polling) {
    cay_map *map = cay_map_new();
    cay_set_soft_limit(LIMIT / 2, evict_all, map);
    for (int64_t i = 0; i < 300000; i++) {
        cay_map_set(map, cay_from_int(i), cay_bytes_new(100));
        if (!cay_map_has(map, cay_from_int(i))) cay_fail("entry %lld was lost", (long long)i);
        if (cay_to_int(polling)) cay_poll();
    }
}

static void a_cache_evicts_instead_of_failing(void **state) {
    for (int polling = 0; polling < 2; polling++) {
        evictions = 0;
        attach_with((cay_heap_options){.limit_bytes = LIMIT});
        assert_ok(cay_try(fill_cache, cay_from_int(polling)));
        assert_true(evictions >= 3);
        assert_ok(cay_detach());
    }
}

static void set_flag(void *flag) { *(bool *)flag = true; }

static void create_oversized_resource(void *flag) {
    cay_resource_new(flag, set_flag, &(cay_resource_options){.bytes = 2 * LIMIT});
}

static void a_resource_that_does_not_fit_is_destroyed(void **state) {
    attach_with((cay_heap_options){.limit_bytes = LIMIT});
    bool destroyed = false;
    assert_fails(create_oversized_resource, &destroyed, CAY_NO_MEMORY, "do not fit the limit");
    assert_true(destroyed);
}

static void without_a_guard_allocation_exceeds_the_limit(void **state) {
    attach_with((cay_heap_options){.limit_bytes = LIMIT});
    assert_chain(chain_new(500000), 500000);
    assert_int_equal(cay_detach(), CAY_NO_MEMORY);
}

static void exceed_limit_while_masked(void *unused) {
    cay_hold_failure();
    chain_new(400000);
    cay_allow_failure();
}

static void allocate_half_of_limit(void *unused) { chain_new(LIMIT / 2 / 32); }

static void a_heap_recovers_from_exceeding_its_limit(void **state) {
    attach_with((cay_heap_options){.limit_bytes = LIMIT});
    assert_fails(exceed_limit_while_masked, NULL, CAY_NO_MEMORY, "limit");
    scrub_stack();
    assert_ok(cay_try(allocate_half_of_limit, NULL));
}

static void fill_cache_with_resources(void *unused) {
    cay_map *map = cay_map_new();
    cay_set_soft_limit(LIMIT / 2, evict_all, map);
    for (int64_t i = 0; i < 100; i++)
        cay_map_set(map, cay_from_int(i),
                    cay_resource_new(NULL, NULL, &(cay_resource_options){.bytes = MIB}));
}

static void a_cache_of_resources_evicts_too(void **state) {
    attach_with((cay_heap_options){.limit_bytes = LIMIT});
    assert_ok(cay_try(fill_cache_with_resources, NULL));
}

/* Fixed regions. */

static alignas(CAY_BLOCK_BYTES) char region[256 * KIB];
static void *slots[1024];

static bool is_in_region(const void *object) {
    return (uintptr_t)object - (uintptr_t)region <= sizeof region;
}

static void attach_region(size_t allowance) {
    attach_with((cay_heap_options){
        .region = region, .region_bytes = sizeof region, .allowance_bytes = allowance});
    memset(slots, 0, sizeof slots);
    assert_ok(cay_roots_add(slots, sizeof slots / sizeof *slots));
}

/* Returns the bytes charged. */
static OUT_OF_LINE size_t allocate_slot(size_t slot, size_t length) {
    size_t before = cay_stats().used_bytes;
    slots[slot] = cay_try_bytes_new(length);
    assert_non_null(slots[slot]);
    return cay_stats().used_bytes - before;
}

static void clear_slots(size_t first, size_t count) {
    memset(&slots[first], 0, count * sizeof *slots);
    collect_garbage();
}

static void a_region_charges_whole_blocks_and_reuses_them(void **state) {
    attach_region(512 * KIB);
    for (size_t i = 0; i < 512; i++) {
        assert_int_equal(allocate_slot(i, KIB - 8), KIB);
        assert_int_equal(is_in_region(slots[i]), i < 256);
    }
    assert_int_equal(cay_stats().free_bytes, 256 * KIB);
    assert_int_equal(allocate_slot(600, 40 * KIB), 64 * KIB);
    assert_int_equal(allocate_slot(601, 30 * KIB), 32 * KIB);
    assert_int_equal(allocate_slot(610, cay_stats().largest_bytes), 160 * KIB);
    assert_int_equal(cay_stats().free_bytes, 0);
    assert_int_equal(cay_stats().largest_bytes, 0);
    assert_null(cay_try_bytes_new(0));

    clear_slots(600, 2);
    assert_int_equal(cay_stats().free_bytes, 96 * KIB);
    for (size_t i = 0; i < 3; i++) allocate_slot(600 + i, 30 * KIB);
    assert_int_equal(cay_stats().free_bytes, 0);
    clear_slots(600, 3);
    allocate_slot(600, 40 * KIB);
    allocate_slot(601, 30 * KIB);
    clear_slots(600, 2);
    cay_compact();
    assert_int_equal(cay_stats().largest_bytes, 96 * KIB - 8);
    assert_int_equal(allocate_slot(600, 90 * KIB), 96 * KIB);
}

static void compaction_merges_the_holes_of_a_region(void **state) {
    attach_region(0);
    for (size_t i = 0; i < 256; i++) allocate_slot(i, KIB - 8);
    for (size_t i = 0; i < 256; i++)
        if (i % 2 || i / 32 % 4 == 1) slots[i] = NULL;
    collect_garbage();
    cay_heap_stats sparse = cay_stats();
    assert_int_equal(sparse.free_bytes, 160 * KIB);
    assert_int_equal(sparse.largest_bytes, 32 * KIB - 8);
    assert_true(sparse.fragmentation == 0.5);
    allocate_slot(600, 160 * KIB - 8);
    assert_true(is_in_region(slots[600]) && cay_stats().fragmentation == 0);
}

/* The wide array overflows the few worklist segments that such a heap has. */
static void a_region_alone_runs_a_program_and_takes_large_messages(void **state) {
    enum { WIDTH = 2000 };
    attach_region(0);
    cay_array *wide = cay_array_new(WIDTH);
    for (size_t i = 0; i < 100 * (size_t)WIDTH; i++) cay_array_set(wide, i % WIDTH, chain_new(1));
    cay_array *copy = copy_by_message(wide);
    cay_collect();
    for (size_t i = 0; i < WIDTH; i++) {
        assert_chain(cay_array_get(wide, i), 1);
        assert_chain(cay_array_get(copy, i), 1);
        assert_true(is_in_region(cay_array_get(copy, i)));
    }
}

/* Leaves nearly all of the heap free, but none of its blocks. */
static OUT_OF_LINE void pin_a_cell_in_each_block(void) {
    fill_with_cells();
    for (cell *link = cay_state(), *next; link; link = next) {
        next = link->next;
        cay_set(link, next, NULL);
        if ((uintptr_t)link % CAY_BLOCK_BYTES / 32 == 0) cay_retain(link);
    }
    cay_set_state(NULL);
}

static void send_cells_and_a_buffer(void *count) {
    cay_array *message = cay_array_new(3);
    cay_array_set(message, 0, chain_new((size_t)cay_to_int(count)));
    cay_array_set(message, 1, cay_array_get(message, 0));
    cay_array_set(message, 2, cay_buffer_new(0));
    cay_exit(message);
}

static OUT_OF_LINE cay_status receive_cells(size_t count) {
    cay_port sender;
    void *message;
    assert_ok(cay_spawn(send_cells_and_a_buffer, cay_from_int((int64_t)count), NULL, &sender));
    cay_status status = cay_join(sender, CAY_FOREVER, &message);
    if (status) return status;
    cay_collect();
    assert_chain(cay_array_get(message, 0), count);
    assert_ptr_equal(cay_array_get(message, 0), cay_array_get(message, 1));
    assert_non_null(cay_as(cay_buffer, cay_array_get(message, 2)));
    return CAY_OK;
}

static void a_large_message_fits_between_pinned_objects(void **state) {
    const cay_heap_options heaps[] = {{.region = region, .region_bytes = sizeof region},
                                      {.limit_bytes = sizeof region}};
    for (size_t i = 0; i < 2; i++) {
        attach_with(heaps[i]);
        pin_a_cell_in_each_block();
        scrub_stack();
        assert_ok(receive_cells(sizeof region / 32 * 3 / 4));
        assert_ok(cay_detach());
    }
}

static void send_half_blocks(void *unused) {
    cay_list *message = cay_list_new();
    cay_list_push(message, cay_buffer_new(0));
    cay_list_push(message, chain_new(100));
    for (int i = 0; i < 10; i++) cay_list_push(message, cay_bytes_new(CAY_BLOCK_BYTES / 2 - 8));
    cay_exit(message);
}

static void receive_half_blocks(void *unused) {
    cay_port sender;
    void *message;
    assert_ok(cay_spawn(send_half_blocks, NULL, NULL, &sender));
    assert_ok(cay_join(sender, CAY_FOREVER, &message));
}

static void a_message_that_fits_no_hole_leaves_the_heap_consistent(void **state) {
    attach_region(0);
    pin_a_cell_in_each_block();
    scrub_stack();
    assert_fails(receive_half_blocks, NULL, CAY_NO_MEMORY, "do not fit");
    assert_true(strtoul(strstr(cay_error_detail(), "with ") + 5, NULL, 10) < 8 * KIB);
    scrub_stack();
    assert_ok(receive_cells(sizeof region / 32 / 2));
}

static void invalid_options_are_rejected(void **state) {
    const cay_heap_options bad[] = {
        {.limit_bytes = 100},
        {.allowance_bytes = MIB},
        {.region = region + 8, .region_bytes = CAY_BLOCK_BYTES},
        {.region = region, .region_bytes = sizeof region, .limit_bytes = MIB}};
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(cay_attach(&(cay_attach_options){.run.main.heap = bad[i]}), CAY_INVALID);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        HEAP_TEST(only_the_isolate_past_its_limit_fails),
        OWN_HEAP_TEST(nearly_all_of_the_limit_can_be_used_repeatedly),
        OWN_HEAP_TEST(the_heap_compacts_before_it_fails),
        OWN_HEAP_TEST(a_cache_evicts_instead_of_failing),
        OWN_HEAP_TEST(a_resource_that_does_not_fit_is_destroyed),
        OWN_HEAP_TEST(without_a_guard_allocation_exceeds_the_limit),
        OWN_HEAP_TEST(a_heap_recovers_from_exceeding_its_limit),
        OWN_HEAP_TEST(a_cache_of_resources_evicts_too),
        OWN_HEAP_TEST(a_region_charges_whole_blocks_and_reuses_them),
        OWN_HEAP_TEST(compaction_merges_the_holes_of_a_region),
        OWN_HEAP_TEST(a_region_alone_runs_a_program_and_takes_large_messages),
        OWN_HEAP_TEST(a_large_message_fits_between_pinned_objects),
        OWN_HEAP_TEST(a_message_that_fits_no_hole_leaves_the_heap_consistent),
        OWN_HEAP_TEST(invalid_options_are_rejected),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
