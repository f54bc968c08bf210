/* Compaction, idle work, and returning memory to the system. */
#include "tests/heap/support.h"

enum { OBJECT_BYTES = 256, SURVIVOR_INTERVAL = 10 };

/* Leaves every tenth of `bytes` of old objects in the state's array, each holding its index. */
static OUT_OF_LINE void make_sparse_heap(size_t bytes) {
    size_t count = bytes / OBJECT_BYTES;
    cay_array *all = cay_array_new(count), *survivors = cay_array_new(count / SURVIVOR_INTERVAL);
    for (size_t i = 0; i < count; i++) {
        cay_bytes *object = cay_bytes_new(OBJECT_BYTES - 8);
        memcpy(cay_data(object), &i, sizeof i);
        cay_array_set(all, i, object);
    }
    cay_collect();
    for (size_t i = 0; i < count; i++) {
        if (i % SURVIVOR_INTERVAL == 0 && i / SURVIVOR_INTERVAL < cay_length(survivors))
            cay_array_set(survivors, i / SURVIVOR_INTERVAL, cay_array_get(all, i));
        cay_array_set(all, i, NULL);
    }
    cay_set_state(survivors);
}

static void assert_intact_and_compacted(void) {
    for (size_t i = 0; i < cay_length(cay_state()); i++) {
        size_t number = 0;
        memcpy(&number, cay_data(cay_array_get(cay_state(), i)), sizeof number);
        assert_int_equal(number, i * SURVIVOR_INTERVAL);
    }
    assert_true(cay_stats().compactions > 0 && cay_stats().fragmentation < 0.3);
}

static size_t get_sparse_heap_bytes(void) { return can_measure_memory() ? 1024 * MIB : 32 * MIB; }

static void assert_resident_near_live(size_t baseline) {
    if (can_measure_memory())
        assert_true(get_resident_bytes() <
                    baseline + 2 * get_sparse_heap_bytes() / SURVIVOR_INTERVAL);
}

static void short_deadlines_compact_a_heap_and_release_memory(void **state) {
    size_t baseline = get_resident_bytes();
    make_sparse_heap(get_sparse_heap_bytes());
    scrub_stack();
    uint64_t pauses = cay_stats().pauses;
    while (cay_idle(cay_now() + CAY_MS(2))) continue;
    assert_intact_and_compacted();
    assert_resident_near_live(baseline);
    assert_int_equal(cay_stats().pauses, pauses);
}

static void an_idle_isolate_compacts_and_releases_memory(void **state) {
    size_t baseline = get_resident_bytes();
    make_sparse_heap(get_sparse_heap_bytes());
    scrub_stack();
    void *message;
    for (int waits = 0; waits < 30; waits++) {
        assert_int_equal(cay_receive(cay_self(), CAY_SECONDS(1), &message), CAY_TIMED_OUT);
        if (cay_stats().block_bytes < get_sparse_heap_bytes() / 5 &&
            (!can_measure_memory() ||
             get_resident_bytes() < baseline + get_sparse_heap_bytes() / 5))
            break;
    }
    assert_intact_and_compacted();
    assert_resident_near_live(baseline);
}

static void an_expired_deadline_does_nothing(void **state) {
    make_sparse_heap(16 * MIB);
    cay_heap_stats before = cay_stats();
    for (int i = 0; i < 1000; i++) assert_true(cay_idle(0));
    assert_int_equal(cay_stats().old_collections, before.old_collections);
    assert_int_equal(cay_stats().used_bytes, before.used_bytes);
}

static void trim_releases_all_free_memory(void **state) {
    size_t baseline = get_resident_bytes();
    make_sparse_heap(64 * MIB);
    cay_set_state(NULL);
    scrub_stack();
    cay_trim();
    assert_true(cay_stats().block_bytes <= 2 * (size_t)CAY_BLOCK_BYTES);
    if (can_measure_memory()) assert_true(get_resident_bytes() < baseline + 12 * MIB);
}

static void sliding_preserves_order_and_pinned_objects(void **state) {
    make_sparse_heap(16 * MIB);
    collect_garbage();
    cay_array *survivors = cay_state();
    size_t count = cay_length(survivors), moved = 0;
    uintptr_t *before = calloc(count, sizeof *before);
    for (size_t i = 0; i < count; i++) before[i] = (uintptr_t)cay_array_get(survivors, i);
    void *volatile on_stack = cay_array_get(survivors, count / 3);
    cay_retain(cay_array_get(survivors, count / 2));
    cay_compact();
    assert_ptr_equal(cay_array_get(survivors, count / 3), on_stack);
    assert_int_equal((uintptr_t)cay_array_get(survivors, count / 2), before[count / 2]);
    for (size_t i = 1; i < count; i++) {
        uintptr_t now = (uintptr_t)cay_array_get(survivors, i);
        assert_int_equal(now > (uintptr_t)cay_array_get(survivors, i - 1),
                         before[i] > before[i - 1]);
        moved += now != before[i];
    }
    assert_true(moved > count / 2);
    assert_intact_and_compacted();
    cay_release(cay_array_get(survivors, count / 2));
    free(before);
}

static void a_dense_heap_is_not_compacted(void **state) {
    cell *head = chain_new(500000);
    cay_compact();
    uint64_t compactions = cay_stats().compactions;
    cay_compact();
    while (cay_idle(CAY_FOREVER)) continue;
    assert_int_equal(cay_stats().compactions, compactions);
    assert_chain(head, 500000);
}

static void the_block_map_matches_the_statistics(void **state) {
    make_sparse_heap(4 * MIB);
    cay_collect();
    allocate_garbage(10 * KIB);
    size_t count = cay_blocks(NULL, 0), used = 0, young = 0;
    cay_block_info *blocks = calloc(count, sizeof *blocks);
    assert_int_equal(cay_blocks(blocks, count), count);
    for (size_t i = 0; i < count; i++) *(blocks[i].young ? &young : &used) += blocks[i].used_bytes;
    assert_int_equal(used, cay_stats().old_bytes);
    assert_int_equal(young, cay_stats().young_bytes);
    free(blocks);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        HEAP_TEST(trim_releases_all_free_memory),
        HEAP_TEST(short_deadlines_compact_a_heap_and_release_memory),
        HEAP_TEST(an_idle_isolate_compacts_and_releases_memory),
        HEAP_TEST(an_expired_deadline_does_nothing),
        HEAP_TEST(sliding_preserves_order_and_pinned_objects),
        HEAP_TEST(a_dense_heap_is_not_compacted),
        HEAP_TEST(the_block_map_matches_the_statistics),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
