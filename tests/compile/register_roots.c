/* An object whose only root is a callee-saved register stays alive and in place, also if an
 * optimiser has left there the address of its header word, of its middle or of its end. */
#include <cay/cay.h>
#include <cay/weak.h>

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#if defined(__x86_64__)
#define EACH_REGISTER(X) X(rbx) X(rbp) X(r12) X(r13) X(r14) X(r15)
#define EXCLUSIVE_OR "xor %1, %0"
#elif defined(__aarch64__)
#define EACH_REGISTER(X) X(x19) X(x20) X(x21) X(x22) X(x23) X(x24) X(x25) X(x26) X(x27) X(x28)
#define EXCLUSIVE_OR "eor %0, %0, %1"
#endif

#define ADDRESS_MASK UINT64_C(0xa5a5000000000000)

enum { HEADER = -8, SMALL = 16, LARGE = 2 * CAY_BLOCK_BYTES - 8, FILL_BYTE = 0x5c };

typedef struct root_case {
    size_t length;
    ptrdiff_t offset; /* of the root, from the object's pointer */
    bool old;
} root_case;

/* A large object's header is the first word of a block, and this one ends where a block does. */
static const root_case root_cases[] = {
    {SMALL, 0, false},     {SMALL, HEADER, false}, {SMALL, HEADER, true}, {LARGE, HEADER, false},
    {LARGE, HEADER, true}, {SMALL, 5, false},      {SMALL, SMALL, false}, {LARGE, LARGE, true}};
static const root_case *current_case;

/* Makes an object that is only weakly reachable, and returns its root xor ADDRESS_MASK. */
__attribute__((noinline)) static uintptr_t make_masked_root(void) {
    cay_bytes *bytes = cay_bytes_new(current_case->length);
    memset(cay_data(bytes), FILL_BYTE, current_case->length);
    cay_set_state(cay_weak_new(bytes));
    if (current_case->old) cay_collect();
    return ((uintptr_t)bytes + (uintptr_t)current_case->offset) ^ ADDRESS_MASK;
}

__attribute__((noinline)) static void clear_dead_stack(void) {
    volatile char dead[32768];
    for (size_t i = 0; i < sizeof dead; i++) dead[i] = 0;
}

/* Collects while the register holds the masked address xor `key`. The assembly keeps the
 * compiler from making a second copy of the true address. */
#define DEFINE_TEST(name)                                                                          \
    __attribute__((noinline)) static uintptr_t collect_with_##name(uintptr_t key) {                \
        uintptr_t masked = make_masked_root();                                                     \
        clear_dead_stack();                                                                        \
        register uintptr_t root __asm__(#name) = masked;                                           \
        __asm__ volatile(EXCLUSIVE_OR : "+r"(root) : "r"(key) : "cc");                             \
        cay_collect_young();                                                                       \
        cay_collect_young();                                                                       \
        cay_compact();                                                                             \
        __asm__ volatile(EXCLUSIVE_OR : "+r"(root) : "r"(key) : "cc");                             \
        return root;                                                                               \
    }                                                                                              \
    static void test_root_in_##name(void **state) { check_all_cases(collect_with_##name); }

typedef uintptr_t collect_function(uintptr_t key);

/* Out of line, so that no pointer from one case is left in a register for the next. */
__attribute__((noinline)) static void check_case(collect_function *collect_with) {
    /* While masked it is no root, which shows that nothing else holds the object. */
    collect_with(0);
    assert_null(cay_weak_get(cay_state()));

    uintptr_t root = collect_with(ADDRESS_MASK) ^ ADDRESS_MASK;
    cay_bytes *bytes = (cay_bytes *)(root - (uintptr_t)current_case->offset);
    assert_ptr_equal(cay_weak_get(cay_state()), bytes);
    assert_int_equal(cay_length(bytes), current_case->length);
    assert_int_equal(cay_data(bytes)[current_case->length - 1], FILL_BYTE);
}

static void check_all_cases(collect_function *collect_with) {
    for (current_case = root_cases;
         current_case < root_cases + sizeof root_cases / sizeof *root_cases; current_case++) {
        clear_dead_stack();
        check_case(collect_with);
    }
}

EACH_REGISTER(DEFINE_TEST)

static int attach_isolate(void **state) { return cay_attach(NULL); }

static int detach_isolate(void **state) { return cay_detach(); }

#define LIST_TEST(name)                                                                            \
    cmocka_unit_test_setup_teardown(test_root_in_##name, attach_isolate, detach_isolate),

int main(void) {
    const struct CMUnitTest tests[] = {EACH_REGISTER(LIST_TEST)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
