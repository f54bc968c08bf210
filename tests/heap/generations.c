/* Generations, and each kind of root. */
#include "tests/heap/support.h"

#include <pthread.h>

/* An address that is not a root. */
static uintptr_t hide_address(const void *object) { return ~(uintptr_t)object; }

static OUT_OF_LINE void store_new_cell_in_state(void) { cay_set_state(cell_new(7, NULL)); }
static OUT_OF_LINE cay_generation get_state_generation(void) {
    return cay_generation_of(cay_state());
}
static OUT_OF_LINE uintptr_t get_state_address(void) { return hide_address(cay_state()); }

static void an_object_is_promoted_when_it_survives_twice(void **state) {
    store_new_cell_in_state();
    allocate_garbage(KIB); /* the allocator's own pointer is just past the newest object */
    uintptr_t first = get_state_address();
    assert_int_equal(get_state_generation(), CAY_NEW);
    scrub_stack();
    cay_collect_young();
    assert_int_equal(get_state_generation(), CAY_SURVIVOR);
    assert_int_not_equal(get_state_address(), first);
    scrub_stack();
    cay_collect_young();
    assert_int_equal(get_state_generation(), CAY_OLD);
    assert_int_equal(((cell *)cay_state())->number, 7);
    assert_int_equal(cay_stats().young_collections, 2);
}

static void an_old_object_keeps_a_young_one(void **state) {
    cell *old = cell_new(0, NULL);
    cay_collect();
    assert_int_equal(cay_generation_of(old), CAY_OLD);
    cay_set(old, next, chain_new(100));
    scrub_stack();
    allocate_garbage(4 * MIB);
    assert_chain(old->next, 100);
}

enum { LIVE_BYTE = 0x5a, POISON_BYTE = 0xa5 };

/* Returns the data pointer of a new object plus `offset`, and adds a weak reference to the object
 * to the list in the state. The padding keeps pointers to its neighbours from being roots for it.
 */
static OUT_OF_LINE uint8_t *point_into_new_bytes(size_t length, ptrdiff_t offset) {
    allocate_garbage(KIB);
    cay_bytes *bytes = cay_bytes_new(length);
    allocate_garbage(KIB);
    cay_list_push(cay_state(), cay_weak_new(bytes));
    return (uint8_t *)memset(cay_data(bytes), LIVE_BYTE, length) + offset;
}

/* Overwrites freed memory by allocating it again. */
static OUT_OF_LINE void poison_free_memory(size_t length) {
    for (size_t total = 0; total < 2 * MIB; total += length)
        memset(cay_data(cay_bytes_new(length)), POISON_BYTE, length);
}

static OUT_OF_LINE void assert_live_at(size_t weak_index, const uint8_t *data, size_t length) {
    cay_bytes *bytes = cay_weak_get(cay_list_get(cay_state(), weak_index));
    assert_non_null(bytes);
    assert_ptr_equal(cay_data(bytes), data);
    for (size_t i = 0; i < length; i++) assert_int_equal(data[i], LIVE_BYTE);
}

static OUT_OF_LINE void assert_inner_pointers_are_roots(size_t length) {
    cay_set_state(cay_list_new());
    point_into_new_bytes(length, 0); /* the control, to which nothing points */
    uint8_t *volatile middle = point_into_new_bytes(length, (ptrdiff_t)length / 2 + 1);
    uint8_t *volatile header = point_into_new_bytes(length, -8);
    uint8_t *volatile end = point_into_new_bytes(length, (ptrdiff_t)length);
    for (int round = 0; round < 3; round++) {
        scrub_stack();
        poison_free_memory(length);
        cay_compact();
    }
    assert_null(cay_weak_get(cay_list_get(cay_state(), 0)));
    assert_live_at(1, middle - length / 2 - 1, length);
    assert_live_at(2, header + 8, length);
    assert_live_at(3, end - length, length);
}

static void header_interior_and_end_pointers_are_roots(void **state) {
    for (size_t length = 64; length < MIB; length *= 40) {
        scrub_stack();
        assert_inner_pointers_are_roots(length);
    }
}

static void garbage_is_reclaimed_without_explicit_collection(void **state) {
    enum { WINDOW = 20000 };
    cay_array *window = cay_array_new(WINDOW);
    size_t max_block_bytes = 0;
    for (size_t i = 0; i < 40 * (size_t)WINDOW; i++) {
        cay_array_set(window, i % WINDOW, cay_bytes_new(i % 5000 ? 500 : MIB));
        if (i % 1000 == 0 && cay_stats().block_bytes > max_block_bytes)
            max_block_bytes = cay_stats().block_bytes;
    }
    assert_true(cay_stats().old_collections > 0);
    assert_true(max_block_bytes < cay_stats().allocated_bytes / 2);
}

static void *use_long_chain(void *argument) {
    size_t *length = argument;
    if (cay_attach(NULL)) return NULL;
    cell *head = chain_new(1000000);
    cay_compact();
    void *copy = NULL;
    if (!cay_send(cay_self(), head) && !cay_receive(cay_self(), 0, &copy))
        for (head = copy; head; head = head->next) ++*length;
    cay_detach();
    return NULL;
}

static void nothing_recurses_over_a_million_nodes(void **state) {
    pthread_attr_t attributes;
    pthread_t thread;
    size_t length = 0;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, getenv("TSAN_OPTIONS") ? 2 * MIB : 128 * KIB);
    assert_int_equal(pthread_create(&thread, &attributes, use_long_chain, &length), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    assert_int_equal(length, 1000000);
}

static OUT_OF_LINE void fill_slots(void **slots) {
    slots[0] = chain_new(10);
    slots[1] = cay_from_int(3);
    slots[2] = slots;
}

static OUT_OF_LINE cay_weak *weak_to_first_slot(void **slots) { return cay_weak_new(slots[0]); }

static void registered_slots_are_roots_until_removed(void **state) {
    static void *slots[4];
    assert_ok(cay_roots_add(slots, 4));
    fill_slots(slots);
    cay_weak *weak = weak_to_first_slot(slots);
    scrub_stack();
    allocate_garbage(MIB);
    cay_compact();
    assert_chain(slots[0], 10);
    assert_true(slots[1] == cay_from_int(3) && slots[2] == slots && !slots[3]);
    cay_roots_remove(slots);
    collect_garbage();
    assert_null(cay_weak_get(weak));
}

static cell
    *external_pointer; /* as a toolkit's user data would be: the collector does not see it */

static OUT_OF_LINE cay_weak *retain_cycle(int times) {
    cell *first = chain_new(2);
    cay_set(first->next, payload, first);
    while (times--) external_pointer = cay_retain(first);
    cay_weak *weak = cay_weak_new(first);
    allocate_garbage(KIB);
    return weak;
}

static OUT_OF_LINE bool is_alive(const cay_weak *weak) {
    collect_garbage();
    return cay_weak_get(weak) != NULL;
}

static OUT_OF_LINE void release_external(void) { cay_release(external_pointer); }
static OUT_OF_LINE void autorelease_external(void) { cay_autorelease(external_pointer); }
static OUT_OF_LINE bool refers_to_external(const cay_weak *weak) {
    return cay_weak_get(weak) == external_pointer;
}

static void retain_counts_nest_and_a_released_cycle_dies(void **state) {
    cay_weak *weak = retain_cycle(2);
    scrub_stack();
    allocate_garbage(MIB);
    cay_compact();
    assert_true(refers_to_external(weak));
    release_external();
    assert_true(is_alive(weak));
    release_external();
    assert_false(is_alive(weak));
}

static void a_pool_releases_what_was_added_since_its_push(void **state) {
    cay_weak *weak = retain_cycle(2);
    cay_pool outer = cay_pool_push();
    autorelease_external();
    cay_pool inner = cay_pool_push();
    autorelease_external();
    cay_pool_pop(inner);
    assert_true(is_alive(weak));
    cay_pool_pop(outer);
    assert_false(is_alive(weak));
}

static void *release_from_thread(void *unused) {
    release_external();
    return NULL;
}

static void release_on_another_thread(void) {
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, release_from_thread, NULL), 0);
    pthread_join(thread, NULL);
}

static void another_thread_can_release(void **state) {
    cay_weak *weak = retain_cycle(1);
    release_on_another_thread();
    assert_false(is_alive(weak));
}

static void a_late_release_does_not_affect_a_later_heap(void **state) {
    retain_cycle(2);
    cell *stale = external_pointer;
    assert_ok(cay_detach());
    attach(state);
    cay_weak *weak = retain_cycle(1);
    cay_release(stale);
    cay_release(stale);
    assert_true(is_alive(weak));
    release_external();
}

static void many_retained_objects_do_not_move(void **state) {
    enum { COUNT = 200000 };
    cell **cells = calloc(COUNT, sizeof *cells);
    for (size_t i = 0; i < COUNT; i++) cells[i] = cay_retain(cell_new((int64_t)i, chain_new(1)));
    for (size_t i = 0; i < COUNT; i += 2) cay_release(cells[i]);
    cay_compact();
    allocate_garbage(8 * MIB);
    for (size_t i = 1; i < COUNT; i += 2) {
        assert_true(cells[i]->number == (int64_t)i && cells[i]->next->number == 0);
        cay_release(cells[i]);
    }
    free(cells);
    collect_garbage();
    assert_true(cay_stats().used_bytes < KIB);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        HEAP_TEST(an_object_is_promoted_when_it_survives_twice),
        HEAP_TEST(an_old_object_keeps_a_young_one),
        HEAP_TEST(header_interior_and_end_pointers_are_roots),
        HEAP_TEST(garbage_is_reclaimed_without_explicit_collection),
        cmocka_unit_test(nothing_recurses_over_a_million_nodes),
        HEAP_TEST(registered_slots_are_roots_until_removed),
        HEAP_TEST(retain_counts_nest_and_a_released_cycle_dies),
        HEAP_TEST(a_pool_releases_what_was_added_since_its_push),
        HEAP_TEST(another_thread_can_release),
        HEAP_TEST(a_late_release_does_not_affect_a_later_heap),
        HEAP_TEST(many_retained_objects_do_not_move),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
