/* Real limits of the process, reached by many isolates at once. Those that reach one get an error
 * or fail, and the others continue. */
#include "tests/isolate/scenario.h"

#include <malloc.h>
#include <sys/resource.h>

#define MIB ((size_t)1 << 20)
#define ADDRESS_SPACE (2048 * MIB)

enum { DESCRIPTORS = 64, ISOLATE_COUNT = 100, SMALL_STACK = 128 * 1024, NODES = 1000000 };

CAY_RECORD(node, CAY_REF(node, next), CAY_FIELD(int, number));

static node *list_new(int length) {
    node *head = NULL;
    for (int number = 0; number < length; number++) {
        node *link = cay_new(node);
        link->number = number;
        cay_set(link, next, head);
        head = link;
    }
    return head;
}

static bool is_list_intact(const node *head, int length) {
    while (head && head->number == --length) head = head->next;
    return !head && !length;
}

static void return_a_list(void *length) { cay_exit(list_new((int)cay_to_int(length))); }

static void check_that_isolates_work(void) {
    void *list = NULL;
    OK(cay_join(spawn_isolate(return_a_list, cay_from_int(ISOLATE_COUNT)), TIMEOUT, &list));
    CHECK(is_list_intact(list, ISOLATE_COUNT));
}

/* Address space. The objects are large and untouched, so they take little real memory. */

static void exhaust_address_space(void *unused) {
    for (cay_list *retained = cay_list_new();;) cay_list_push(retained, cay_bytes_new(8 * MIB));
}

SCENARIO(the_default_limit_is_half_of_the_address_space, "") {
    CHECK(cay_stats().limit_bytes == ADDRESS_SPACE / 2);
    CHECK(cay_join(spawn_isolate(exhaust_address_space, NULL), TIMEOUT, NULL) == CAY_NO_MEMORY);
    check_that_isolates_work();
}

SCENARIO(isolates_that_use_up_the_address_space_fail_alone, "") {
    enum { ATTEMPTS = 3 };
    node *retained = list_new(NODES / 10);
    cay_isolate_options unlimited = {.heap.limit_bytes = 8 * ADDRESS_SPACE};
    OK(cay_set_process_limit(8 * ADDRESS_SPACE));
    for (int i = 0; i < ATTEMPTS; i++) {
        cay_port child = spawn_isolate_with(exhaust_address_space, NULL, unlimited);
        CHECK(cay_join(child, TIMEOUT, NULL) == CAY_NO_MEMORY);
        DETAIL_HAS("the system refused");
    }
    OK(cay_set_process_limit(0));
    cay_compact();
    CHECK(is_list_intact(retained, NODES / 10));
    /* No parked thread has a stack of this size, so it takes fresh address space. */
    cay_isolate_options large_stack = {.stack_size = 16 * MIB};
    OK(cay_join(spawn_isolate_with(return_a_list, cay_from_int(1), large_stack), TIMEOUT, NULL));
    check_that_isolates_work();
}

/* Cay keeps the address space that it has once reserved, so this runs before it is exhausted. */
SCENARIO(stacks_that_use_up_the_address_space_are_an_error, "") {
    cay_isolate_options huge_stack = {.stack_size = ADDRESS_SPACE / 16, .bond = CAY_DEPENDENT};
    cay_status status = CAY_OK;
    int count = -1;
    for (; !status && count < ISOLATE_COUNT; count++)
        status = cay_spawn(block_forever, NULL, &huge_stack, NULL);
    CHECK(status == CAY_NO_THREADS && count > 0 && count < 16);
}

/* Descriptors. */

static void create_loop(void *unused) {
    struct uv_loop_s *loop;
    send_int(cay_parent(), cay_loop(&loop));
    receive_message(cay_self());
}

SCENARIO(only_loops_take_descriptors, "") {
    int before = count_directory_entries("/proc/self/fd"), loops = 0;
    cay_port isolates[ISOLATE_COUNT];
    for (int i = 0; i < ISOLATE_COUNT; i++) isolates[i] = spawn_isolate(create_loop, NULL);
    for (int i = 0; i < ISOLATE_COUNT; i++) {
        int64_t status = receive_int(cay_self());
        CHECK(status == CAY_OK || status == CAY_NO_DESCRIPTORS);
        loops += status == CAY_OK;
    }
    CHECK(loops >= 5 && loops < DESCRIPTORS / 4);
    check_that_isolates_work();
    for (int i = 0; i < ISOLATE_COUNT; i++) {
        send_int(isolates[i], 0);
        OK(cay_join(isolates[i], TIMEOUT, NULL));
    }
    /* libuv keeps a pipe for the process from its first loop on. */
    CHECK(count_directory_entries("/proc/self/fd") <= before + 2);
}

/* Stack. */

static void use_a_long_list(void *list) {
    node *own = list_new(NODES);
    OK(cay_set_process_limit(0));
    cay_compact();
    OK(cay_write_snapshot("/dev/null"));
    CHECK(is_list_intact(own, NODES) && is_list_intact(list, NODES));
    cay_exit(cay_clone(list));
}

SCENARIO(a_small_stack_is_enough_for_a_long_list, "") {
    cay_isolate_options small_stack = {.stack_size = SMALL_STACK};
    void *list = NULL;
    OK(cay_join(spawn_isolate_with(use_a_long_list, list_new(NODES), small_stack), CAY_FOREVER,
                &list));
    CHECK(is_list_intact(list, NODES));
}

static int lower_limits(void **state) {
    /* glibc would reserve 64 MiB for each thread, up to eight times for each core. */
    mallopt(M_ARENA_MAX, 4);
    return setrlimit(RLIMIT_AS, &(struct rlimit){ADDRESS_SPACE, ADDRESS_SPACE}) ||
           setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS, DESCRIPTORS});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_loops_take_descriptors),
        cmocka_unit_test(a_small_stack_is_enough_for_a_long_list),
        cmocka_unit_test(stacks_that_use_up_the_address_space_are_an_error),
        cmocka_unit_test(the_default_limit_is_half_of_the_address_space),
        cmocka_unit_test(isolates_that_use_up_the_address_space_fail_alone),
    };
    return cmocka_run_group_tests(tests, lower_limits, NULL);
}
