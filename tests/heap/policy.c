/* The collection policy on programs with large fixed costs, tight limits and bursts of garbage.
 * Each test bounds a count of collections or of bytes, never a time. */
#include "tests/heap/support.h"

#include <pthread.h>
#include <unistd.h>

constexpr size_t CELL_BYTES = sizeof(cell) + 8;
constexpr int MAX_WAIT_SECONDS = 60;

/* Sanitizers slow every allocation down. */
static size_t scale_work(size_t count) { return can_measure_memory() ? count : count / 4; }

/* Fixed costs. At the smallest nursery there is a scavenge for each 128 KiB. */

enum { DEPTH = 50000, TEMPORARIES_PER_FRAME = 20 };

static OUT_OF_LINE cell *build_recursively(size_t depth) {
    if (!depth) return nullptr;
    cell *head = cell_new((int64_t)depth - 1, nullptr);
    for (int i = 0; i < TEMPORARIES_PER_FRAME; i++) cay_keep(cay_new(cell));
    cay_set(head, next, build_recursively(depth - 1));
    return head;
}

static void *recurse_in_isolate(void *stats) {
    if (cay_attach(nullptr)) return nullptr;
    size_t length = 0;
    for (const cell *next = build_recursively(DEPTH); next; next = next->next) length++;
    if (length == DEPTH) *(cay_heap_stats *)stats = cay_stats();
    cay_detach();
    return nullptr;
}

static void a_deep_stack_does_not_shrink_the_nursery(void **) {
    cay_heap_stats stats = {};
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 128 * MIB);
    assert_int_equal(pthread_create(&thread, &attributes, recurse_in_isolate, &stats), 0);
    pthread_join(thread, nullptr);
    pthread_attr_destroy(&attributes);
    assert_in_range(stats.young_collections, 1, stats.allocated_bytes / (512 * KIB));
}

static void a_large_root_range_does_not_shrink_the_nursery(void **) {
    enum { COUNT = 500000 };
    void **slots = (void **)calloc(COUNT, sizeof *slots);
    assert_ok(cay_roots_add(slots, COUNT));
    for (size_t i = 0; i < COUNT; i++) slots[i] = cell_new((int64_t)i, nullptr);
    cay_collect();
    uint64_t earlier_count = cay_stats().young_collections;
    for (size_t i = 0; i < scale_work(128); i++) {
        slots[i * 1001] = cell_new((int64_t)i * 1001, nullptr);
        allocate_garbage(MIB);
    }
    assert_in_range(cay_stats().young_collections - earlier_count, 1, scale_work(256));
    for (size_t i = 0; i < COUNT; i++) assert_int_equal(((cell *)slots[i])->number, i);
    cay_roots_remove(slots);
    free((void *)slots);
}

static void fail_on_expiry(void *) { fail_msg("a timer expired"); }

static void pending_contexts_share_their_blocks(void **state) {
    enum { PENDING = 2000, REQUESTS = 20000 };
    const size_t temporary_sizes[] = {100, 1500, 4000, 12000};
    for (size_t size = 0; size < sizeof temporary_sizes / sizeof *temporary_sizes; size++) {
        cay_task timers[PENDING];
        size_t peak_bytes = 0;
        attach(state);
        for (size_t i = 0; i < scale_work(REQUESTS); i++) {
            if (i >= PENDING) cay_cancel(timers[i % PENDING]);
            assert_ok(
                cay_after(CAY_SECONDS(3600), fail_on_expiry, cay_new(cell), &timers[i % PENDING]));
            for (size_t bytes = 0; bytes < 12000; bytes += temporary_sizes[size])
                cay_keep(cay_bytes_new(temporary_sizes[size]));
            if (i % 64 == 0 && cay_stats().block_bytes > peak_bytes)
                peak_bytes = cay_stats().block_bytes;
        }
        assert_in_range(peak_bytes, 0, 16 * MIB);
        for (size_t i = 0; i < PENDING; i++) cay_cancel(timers[i]);
        detach(state);
    }
}

/* Headroom and limits. */

typedef struct churn_result {
    size_t peak_bytes, limit_pause_count;
    uint64_t cycle_count;
} churn_result;

static void count_limit_pause(const cay_pause_info *pause, void *result) {
    ((churn_result *)result)->limit_pause_count += strcmp(pause->cause, "memory limit") == 0;
}

/* Keeps `live_bytes` in objects of `object_bytes`, and replaces them at random, `rounds` times each
 * on average. */
static churn_result churn(size_t limit_bytes, size_t live_bytes, size_t object_bytes,
                          size_t rounds) {
    churn_result result = {};
    attach_with((cay_heap_options){.limit_bytes = limit_bytes, .no_helpers = true});
    size_t count = live_bytes / (object_bytes + sizeof(void *));
    cay_array *table = cay_array_new(count);
    for (size_t i = 0; i < count; i++) cay_array_set(table, i, cay_bytes_new(object_bytes - 8));
    cay_observe_pauses(count_limit_pause, &result);
    uint64_t seed = 1, earlier_count = cay_stats().old_collections;
    for (size_t i = 0; i < rounds * count; i++) {
        cay_array_set(table, random_below(&seed, count), cay_bytes_new(object_bytes - 8));
        if (i % 256 == 0 && cay_stats().block_bytes > result.peak_bytes)
            result.peak_bytes = cay_stats().block_bytes;
    }
    result.cycle_count = cay_stats().old_collections - earlier_count;
    assert_ok(cay_detach());
    return result;
}

static void a_busy_heap_takes_at_most_three_times_its_live_size(void **) {
    for (size_t live_bytes = 64 * KIB; live_bytes <= 4 * MIB; live_bytes *= 8)
        assert_in_range(churn(0, live_bytes, 104, scale_work(64 * MIB) / live_bytes).peak_bytes,
                        live_bytes, 3 * live_bytes + 4 * MIB);
}

static void cycles_are_planned_in_blocks(void **) {
    /* Only two of these objects fit in a block. */
    churn_result result = churn(100 * MIB, 52 * MIB, 11008, 5);
    assert_in_range(result.limit_pause_count, 0, 5);
    assert_in_range(result.cycle_count, 1, 5 * 20);
}

static void a_heap_at_85_percent_of_its_limit_uses_the_rest(void **) {
    const size_t object_sizes[] = {32, 200, 1024, 8192, 65536};
    for (size_t i = can_measure_memory() ? 0 : 1; i < sizeof object_sizes / sizeof *object_sizes;
         i++) {
        churn_result result = churn(16 * MIB, 16 * MIB / 100 * 85, object_sizes[i], 1);
        /* Each cycle must on average free a fifth of the free space. */
        assert_in_range(result.cycle_count, 1, 85 / 3);
    }
}

static void leak_slowly(void *) {
    cell *leaked = chain_new(8 * MIB / CELL_BYTES / 100 * 92);
    for (;;) {
        allocate_garbage(4 * KIB);
        leaked = cell_new(0, leaked);
    }
}

static void a_heap_that_only_thrashes_fails(void **) {
    attach_with((cay_heap_options){.limit_bytes = 8 * MIB, .no_helpers = true});
    assert_fails(leak_slowly, nullptr, CAY_NO_MEMORY, "limit of 8388608");
    assert_in_range(cay_stats().old_collections, 1, 150);
    assert_in_range(cay_stats().used_bytes, 8 * MIB / 100 * 96, 8 * MIB);
    scrub_stack();
    allocate_garbage(16 * MIB);
}

/* Nepotism. */

static OUT_OF_LINE void rotate_queue(cell *queue) {
    cell *tail = cay_new(cell);
    cay_set((cell *)queue->payload, next, tail);
    cay_set(queue, payload, tail);
    cay_set(queue, next, queue->next->next);
}

static void a_short_queue_beside_old_data_dies_young(void **) {
    enum { OLD_LENGTH = 24 * MIB / CELL_BYTES };
    cell *old_data = chain_new(OLD_LENGTH), *queue = cell_new(0, chain_new(10)),
         *tail = queue->next;
    while (tail->next) tail = tail->next;
    cay_set(queue, payload, tail);
    tail = nullptr;
    /* Until many nurseries pass without the old generation growing. */
    for (size_t mebibytes = 0, stable_mebibytes = 0; stable_mebibytes < scale_work(64);
         mebibytes++) {
        assert_in_range(mebibytes, 0, 1024);
        size_t old_bytes = cay_stats().old_bytes;
        for (size_t i = 0; i < MIB / CELL_BYTES; i++) rotate_queue(queue);
        bool is_stable = cay_stats().old_bytes <= old_bytes && cay_stats().young_bytes < 8 * MIB;
        stable_mebibytes = is_stable ? stable_mebibytes + 1 : 0;
    }
    assert_chain(old_data, OLD_LENGTH);
}

/* Garbage that no promotion follows. */

constexpr size_t BURST_BYTES = 48 * MIB;

/* Keeps one in `kept_period` of the objects, or none for 0. */
static OUT_OF_LINE void make_burst(size_t kept_period) {
    enum { COUNT = BURST_BYTES / KIB };
    cay_array *burst = cay_array_new(COUNT);
    for (size_t i = 0; i < COUNT; i++) cay_array_set(burst, i, cay_bytes_new(KIB - 8));
    cay_collect();
    cay_list *kept = cay_list_new();
    for (size_t i = 0; kept_period && i < COUNT; i += kept_period)
        cay_list_push(kept, cay_array_get(burst, i));
    cay_set_state(kept);
}

static bool has_shrunk(void) { return cay_stats().block_bytes < BURST_BYTES / 4; }

static void exit_once_shrunk(void *) {
    if (has_shrunk()) cay_exit(nullptr);
}

static void drop_burst_beside_timer(void *period) {
    make_burst(0);
    if (cay_every((uint64_t)cay_to_int(period), exit_once_shrunk, nullptr, nullptr))
        cay_fail("cannot start the timer");
}

static void a_timer_does_not_keep_garbage(void **) {
    const uint64_t periods[] = {CAY_MS(100), CAY_MS(2)};
    cay_port children[2];
    for (size_t i = 0; i < 2; i++)
        assert_ok(cay_spawn(drop_burst_beside_timer, cay_from_int((int64_t)periods[i]), nullptr,
                            &children[i]));
    for (size_t i = 0; i < 2; i++)
        assert_ok(cay_join(children[i], CAY_SECONDS(MAX_WAIT_SECONDS), nullptr));
}

static void a_busy_heap_frees_and_compacts_old_garbage(void **) {
    make_burst(16);
    scrub_stack();
    for (uint64_t deadline = cay_now() + CAY_SECONDS(MAX_WAIT_SECONDS); !has_shrunk();
         usleep(500)) {
        assert_true(cay_now() < deadline);
        allocate_garbage(64 * KIB);
    }
    assert_true(cay_stats().compactions > 0);
    assert_int_equal(cay_length(cay_state()), BURST_BYTES / KIB / 16);
}

static void idle_work_ends_under_a_tiny_pause_target(void **) {
    attach_with((cay_heap_options){.pause_aim = 2});
    allocate_garbage(100 * KIB);
    cay_set_state(chain_new(20000));
    cay_set_state(nullptr);
    scrub_stack();
    void *message;
    for (int wait_count = 0; cay_stats().block_bytes > 4 * (size_t)CAY_BLOCK_BYTES; wait_count++) {
        assert_in_range(wait_count, 0, 2 * MAX_WAIT_SECONDS);
        assert_int_equal(cay_receive(cay_self(), CAY_MS(400), &message), CAY_TIMED_OUT);
    }
}

/* Exits. */

static void fill_heap(void *) {
    cay_list *list = cay_list_new();
    for (size_t i = 0; i < scale_work(96 * KIB); i++) cay_list_push(list, cay_bytes_new(1000));
}

static void a_joined_isolate_has_returned_its_memory(void **) {
    size_t baseline = get_resident_bytes();
    for (int round = 0; round < 3; round++) {
        cay_port child;
        assert_ok(cay_spawn(fill_heap, nullptr, nullptr, &child));
        assert_ok(cay_join(child, CAY_FOREVER, nullptr));
        if (can_measure_memory()) assert_in_range(get_resident_bytes(), 0, baseline + 40 * MIB);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        HEAP_TEST(a_joined_isolate_has_returned_its_memory),
        cmocka_unit_test(a_deep_stack_does_not_shrink_the_nursery),
        HEAP_TEST(a_large_root_range_does_not_shrink_the_nursery),
        OWN_HEAP_TEST(pending_contexts_share_their_blocks),
        OWN_HEAP_TEST(a_busy_heap_takes_at_most_three_times_its_live_size),
        OWN_HEAP_TEST(cycles_are_planned_in_blocks),
        OWN_HEAP_TEST(a_heap_at_85_percent_of_its_limit_uses_the_rest),
        OWN_HEAP_TEST(a_heap_that_only_thrashes_fails),
        HEAP_TEST(a_short_queue_beside_old_data_dies_young),
        HEAP_TEST(a_timer_does_not_keep_garbage),
        HEAP_TEST(a_busy_heap_frees_and_compacts_old_garbage),
        OWN_HEAP_TEST(idle_work_ends_under_a_tiny_pause_target),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
