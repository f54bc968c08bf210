/* Large objects and buffers: the work of finding runs, resident memory, and long array copies. */
#include "support.h"

#include "heap/memory/block_allocator.h"
#include "heap/state.h"

static void finding_a_run_skips_the_holes_that_are_too_short(void **) {
    enum { HOLE_COUNT = 4000, RUN_COUNT = 1000 };
    list_node singles;
    list_init(&singles);
    for (size_t count = 0; count < (size_t)2 * HOLE_COUNT;)
        count += block_allocator_acquire(&(block_request){}, 64, &singles);
    for (list_node *link = singles.next, *next; link != &singles; link = next) {
        next = link->next;
        if ((uintptr_t)block_in(link)->base / BLOCK_BYTES % 2) continue;
        list_remove(link);
        block_allocator_release(block_in(link), nullptr);
    }
    block_request request = {};
    for (size_t i = 0; i < RUN_COUNT; i++)
        list_append(&singles, &block_allocator_acquire_run(&request, 2)->all);
    assert_in_range(request.scanned_segments, 1, RUN_COUNT);
    while (!list_is_empty(&singles)) {
        block *b = block_in(list_pop_first(&singles));
        block_clear(b);
        block_allocator_release(b, nullptr);
    }
    heap_purge_free_blocks();
}

static void an_object_that_grows_by_copying_stays_within_the_limit(void **) {
    constexpr size_t limit_bytes = 96 * MIB;
    attach_with((cay_heap_options){.limit_bytes = limit_bytes});
    size_t base_bytes = get_resident_bytes();
    for (cay_bytes *text = cay_bytes_new(4096); cay_length(text) < 22 * MIB;) {
        size_t length = cay_length(text);
        text = cay_bytes_new(length + length / 10);
        memset(cay_data(text), 'x', cay_length(text));
        if (can_measure_memory())
            assert_in_range(get_resident_bytes(), 0, base_bytes + limit_bytes + limit_bytes / 8);
    }
}

static OUT_OF_LINE cay_list *create_sparse_survivors(size_t length) {
    cay_list *all = cay_list_new(), *survivors = cay_list_new();
    for (size_t i = 0; i < 48 * MIB / length; i++) {
        cay_list_push(all, cay_buffer_new(length));
        memset(cay_data(cay_list_get(all, i)), 1, length);
    }
    cay_list_push(survivors, cay_list_pop(all)); /* at the top of `malloc`'s heap */
    while (cay_length(all)) cay_dispose(cay_list_pop(all));
    return survivors;
}

static void an_idle_isolate_returns_the_memory_of_freed_buffers(void **) {
    if (!can_measure_memory()) skip();
    const size_t lengths[] = {8 * KIB, 100 * KIB};
    for (size_t i = 0; i < 2; i++) {
        size_t base_bytes = get_resident_bytes();
        cay_list *survivors = create_sparse_survivors(lengths[i]);
        for (uint64_t deadline = cay_now() + CAY_SECONDS(60);
             get_resident_bytes() > base_bytes + 16 * MIB;) {
            assert_true(cay_now() < deadline);
            assert_int_equal(cay_receive(cay_self(), CAY_MS(500), &(void *){}), CAY_TIMED_OUT);
        }
        cay_keep(survivors);
    }
}

static void run_cycle_step(heap *h) { cycle_run(h, 0, true); }

static void start_cycle(void) {
    cay_collect();
    collect_pause(current_heap, cycle_start, "test");
}

/* Rotates the array left by `distance`, through a second array. */
static OUT_OF_LINE void rotate(cay_array *array, size_t distance) {
    size_t length = cay_length(array);
    cay_array *first = cay_slice(array, 0, distance);
    cay_array_copy(array, 0, array, distance, length - distance);
    cay_array_copy(array, length - distance, first, 0, distance);
}

/* The marker scans an array from its start, so each rotation moves unscanned values behind it. */
static void values_that_move_during_marking_survive(void **) {
    enum { LENGTH = 60000 };
    attach_with((cay_heap_options){.no_helpers = true});
    cay_array *array = cay_array_new(LENGTH);
    for (size_t i = 0; i < LENGTH; i++) cay_array_set(array, i, cell_new((int64_t)i, nullptr));
    uint64_t seed = 11;
    size_t offset = 0;
    for (int round = 0; round < 12; round++) {
        start_cycle();
        for (int step = 0; current_heap->cycle.phase != GC_IDLE; step++) {
            collect_pause(current_heap, run_cycle_step, "test");
            if (step % 4 != round % 4 || (round % 2 && step > 3)) continue;
            size_t distance = random_below(&seed, LENGTH / 3);
            rotate(array, distance);
            offset += distance;
        }
        scrub_stack();
        allocate_garbage(2 * MIB);
        for (size_t i = 0; i < LENGTH; i++) {
            const cell *element = cay_array_get(array, i);
            assert_true(bitmap_test(block_live(block_of(element)), word_in_block(inside(element))));
            assert_int_equal(element->number, (i + offset) % LENGTH);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finding_a_run_skips_the_holes_that_are_too_short),
        OWN_HEAP_TEST(an_object_that_grows_by_copying_stays_within_the_limit),
        HEAP_TEST(an_idle_isolate_returns_the_memory_of_freed_buffers),
        OWN_HEAP_TEST(values_that_move_during_marking_survive),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
