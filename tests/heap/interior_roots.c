/* Every kind of root keeps its object alive and in place through a pointer at any offset, also one
 * with the low bits of an integer or a double. Numbers that look like such pointers do no harm. */
#include "tests/heap/support.h"

#include <pthread.h>

enum { OFFSET_COUNT = 17, FILL = 0x5a, EXTRA_CONTEXTS = 12 };

typedef struct root_kind {
    void (*add)(void *pointer);
    void *(*get)(void); /* NULL if the root cannot be read back */
    void (*remove)(void *pointer);
} root_kind;

static void fail_on_expiry(void *) { fail_msg("a timer expired"); }

static cay_task timer;
static void add_context(void *pointer) {
    assert_ok(cay_after(CAY_SECONDS(3600), fail_on_expiry, pointer, &timer));
}
static void remove_context(void *) { cay_cancel(timer); }

static void add_retain(void *pointer) { cay_retain(pointer); }

static void *release_pointer(void *pointer) {
    cay_release(pointer);
    return nullptr;
}
static void release_on_another_thread(void *pointer) {
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, nullptr, release_pointer, pointer), 0);
    pthread_join(thread, nullptr);
}

static cay_pool pool;
static void add_to_pool(void *pointer) {
    pool = cay_pool_push();
    cay_autorelease(cay_retain(pointer));
}
static void pop_pool(void *) { cay_pool_pop(pool); }

static void clear_state(void *) { cay_set_state(nullptr); }

static cay_slot local;
static void set_local(void *pointer) { cay_slot_set(&local, pointer); }
static void *get_local(void) { return cay_slot_get(&local); }
static void clear_local(void *) { cay_slot_set(&local, nullptr); }

static void *range[130];
static void set_in_range(void *pointer) { range[70] = pointer; }
static void *get_from_range(void) { return range[70]; }
static void clear_range(void *) { range[70] = nullptr; }

static const root_kind root_kinds[] = {
    {add_context, nullptr, remove_context},     {add_retain, nullptr, cay_release},
    {add_to_pool, nullptr, pop_pool},           {add_retain, nullptr, release_on_another_thread},
    {cay_set_state, cay_state, clear_state},    {set_local, get_local, clear_local},
    {set_in_range, get_from_range, clear_range}};

static char *unrooted_pointer; /* a global is not a root */

static OUT_OF_LINE cay_weak *add_root(const root_kind *kind, size_t length, size_t offset) {
    allocate_garbage(KIB);
    cay_bytes *bytes = cay_bytes_new(length);
    memset(cay_data(bytes), FILL, length);
    allocate_garbage(KIB);
    unrooted_pointer = (char *)cay_data(bytes) + offset;
    kind->add(unrooted_pointer);
    return cay_weak_new(bytes);
}

static OUT_OF_LINE void assert_rooted(const root_kind *kind, const cay_weak *weak, size_t offset) {
    char *object = cay_weak_get(weak);
    assert_non_null(object);
    assert_ptr_equal(kind->get ? kind->get() : unrooted_pointer, object + offset);
    assert_int_equal(object[offset], FILL);
}

static OUT_OF_LINE void remove_root(const root_kind *kind) { kind->remove(unrooted_pointer); }

/* Returns whether the object died once the root was removed. */
static OUT_OF_LINE bool check_root(const root_kind *kind, size_t length, size_t offset) {
    cay_weak *weak = add_root(kind, length, offset);
    for (int round = 0; round < 4; round++) {
        scrub_stack();
        (round < 2 ? cay_collect_young : cay_compact)();
        allocate_garbage(KIB);
    }
    assert_rooted(kind, weak, offset);
    remove_root(kind);
    collect_garbage();
    return !cay_weak_get(weak);
}

static void check_all_roots(void) {
    assert_ok(cay_roots_add(range, sizeof range / sizeof *range));
    for (size_t kind = 0; kind < sizeof root_kinds / sizeof *root_kinds; kind++) {
        size_t survivor_count = 0;
        for (size_t offset = 0; offset < OFFSET_COUNT; offset++)
            for (size_t length = 100; length <= 100000; length *= 1000)
                survivor_count +=
                    !check_root(&root_kinds[kind], length, offset * (length / 100 | 1));
        /* Depending on the address layout, a stack word may look like a pointer into one object. */
        assert_in_range(survivor_count, 0, 1);
    }
}

static void a_root_may_point_at_any_byte(void **) { check_all_roots(); }

static void so_may_a_context_among_many(void **) {
    cay_task timers[EXTRA_CONTEXTS];
    for (size_t i = 0; i < EXTRA_CONTEXTS; i++)
        assert_ok(cay_after(CAY_SECONDS(3600), fail_on_expiry, cay_new(cell), &timers[i]));
    check_all_roots();
    for (size_t i = 0; i < EXTRA_CONTEXTS; i++) cay_cancel(timers[i]);
}

/* The blocks that the numbers point into are meanwhile freed, reused and acquired. */
static void numbers_may_look_like_heap_addresses(void **) {
    enum { COUNT = 400, STRIDE = 4098 };
    static cay_task timers[COUNT];
    static void *numbers[COUNT];
    uintptr_t first = (uintptr_t)cay_new(cell) + 1;
    for (size_t i = 0; i < COUNT; i++) {
        numbers[i] = (void *)(first + i * STRIDE);
        assert_true(cay_is_int(numbers[i]));
        assert_ok(cay_after(CAY_SECONDS(3600), fail_on_expiry, numbers[i], &timers[i]));
        cay_retain(numbers[i]);
        if (i % 100 == 0) allocate_garbage(select_size(256, 4) * KIB);
    }
    assert_ok(cay_roots_add(numbers, COUNT));
    size_t length = select_size(30000, 300);
    for (int round = 0; round < 4; round++) {
        cay_set_state(chain_new(length));
        cay_compact();
        assert_chain(cay_state(), length);
    }
    for (size_t i = 0; i < COUNT; i++) {
        assert_ptr_equal(numbers[i], (void *)(first + i * STRIDE));
        cay_cancel(timers[i]);
        cay_release(numbers[i]);
    }
    cay_roots_remove(numbers);
    cay_set_state(nullptr);
    collect_garbage();
    assert_in_range(cay_stats().used_bytes, 0, length * 32 * 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        HEAP_TEST(a_root_may_point_at_any_byte),
        HEAP_TEST(so_may_a_context_among_many),
        HEAP_TEST(numbers_may_look_like_heap_addresses),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
