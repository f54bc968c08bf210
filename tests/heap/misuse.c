/* API misuse aborts the process with a message that names it. Each case runs in a child process. */
#include "tests/heap/support.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#if __has_feature(address_sanitizer)
#include <sanitizer/common_interface_defs.h>
#endif

CAY_RECORD(wrapper, CAY_RAW(void *, foreign));

typedef struct misuse_case {
    const char *name, *debug, *message;
    void (*run)(void);
} misuse_case;

static void skip_barrier(void) {
    cell *old = cell_new(0, NULL);
    cay_collect();
    *(void **)(void *)old = cell_new(1, NULL);
    cay_collect_young();
}

static void keep_in_raw_field(void) {
    wrapper *container = cay_new(wrapper);
    container->foreign = cay_string_new("managed");
    cay_collect();
}

static void overrun_bytes(void) {
    uint8_t *data = cay_data(cay_bytes_new(8));
    cay_keep(cay_new(cell));
    __asm__ volatile("" : "+r"(data));
    memset(data, 0, 16);
    cay_collect();
}

static cell *other_heaps_cell;

static void publish_cell(void *unused) {
    void *message;
    other_heaps_cell = cay_retain(cell_new(0, NULL));
    if (!cay_send(cay_parent(), NULL) && cay_receive(cay_self(), CAY_FOREVER, &message)) abort();
}

static cell *get_foreign_cell(void) {
    void *ready;
    if (cay_spawn(publish_cell, NULL, NULL, NULL) || cay_receive(cay_self(), CAY_FOREVER, &ready))
        _exit(1);
    return other_heaps_cell;
}

static void point_into_other_heap(void) {
    cell *foreign = get_foreign_cell(), *own = cell_new(0, foreign);
    cay_collect();
    cay_keep(own);
}

static void point_old_into_other_heap(void) {
    cell *own = cell_new(0, NULL);
    cay_collect();
    cay_set(own, next, get_foreign_cell());
}

static void store_into_other_heap(void) { cay_set(get_foreign_cell(), next, NULL); }
static void retain_other_heaps_object(void) { cay_retain(get_foreign_cell()); }

static void release_too_often(void) {
    cell *object = cay_retain(cell_new(0, NULL));
    cay_release(object);
    cay_release(object);
}

static void release_too_often_after_exit(void) {
    cell *object = cay_retain(cell_new(0, NULL));
    cay_detach();
    cay_release(object);
    cay_release(object);
}

static void allocate_without_isolate(void) {
    cay_detach();
    cay_keep(cay_new(cell));
}

static void index_out_of_range(void) { cay_list_get(cay_list_new(), 2); }

static void use_after_dispose(void) {
    cay_buffer *buffer = cay_buffer_new(1);
    cay_dispose(buffer);
    cay_keep(cay_data(buffer));
}

static void allocate(void *unused) { cay_keep(cay_bytes_new(MIB)); }

static void allocate_in_destructor(void) {
    cay_resource_new(NULL, allocate, NULL);
    cay_detach();
}

static void collect_in_coroutine(void) {
    static char stack[256 * KIB];
    static ucontext_t caller, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, cay_collect, 0);
    swapcontext(&caller, &coroutine);
}

static void store_foreign_in_new_object(void) {
    cell *own = cell_new(0, get_foreign_cell());
    cay_collect_young();
    cay_keep(own);
}

/* Nearly everything survives, so the heap starts to allocate in the old generation. */
static void store_foreign_while_pretenuring(void) {
    cell *foreign = get_foreign_cell(), *list = NULL;
    do list = cell_new(0, list);
    while (cay_generation_of(cell_new(0, NULL)) != CAY_OLD);
    cell *own = cell_new(0, foreign);
    cay_collect();
    cay_keep(own);
}

static cell *volatile unretained_cell;
static cell **volatile malloc_slot;
static const uint8_t *volatile returned_data;

/* The padding keeps copies of the pointer out of the frames that the caller's next calls reuse. */
[[gnu::noinline]] static void call_below_padding(void (*function)(void)) {
    volatile char padding[4096] = {};
    function();
    cay_keep((const void *)padding);
}

[[gnu::noinline]] static void clear_dead_frames(void) {
    char area[16 * KIB];
    explicit_bzero(area, sizeof area);
}

static void run_and_forget(void (*function)(void), int allocation_count) {
    call_below_padding(function);
    clear_dead_frames();
    for (int i = 0; i < allocation_count; i++) cay_keep(cay_bytes_new(8));
}

static void set_global(void) { unretained_cell = cell_new(7, NULL); }

static void read_global(void) { fprintf(stderr, "read %ld", (long)unretained_cell->number); }

static void use_dead_object(void) {
    run_and_forget(set_global, 2);
    read_global();
}

static void use_dead_object_much_later(void) {
    run_and_forget(set_global, 6000);
    read_global();
}

static void set_malloc_slot_and_state(void) {
    malloc_slot = malloc(sizeof *malloc_slot);
    cay_set_state(*malloc_slot = cell_new(7, NULL));
}

static void use_moved_object(void) {
    run_and_forget(set_malloc_slot_and_state, 2);
    (*malloc_slot)->number++;
}

static void set_state(void) { cay_set_state(cell_new(7, NULL)); }

static void move_state_to_global(void) {
    unretained_cell = cay_state();
    cay_set_state(NULL);
}

static void use_dead_old_object(void) {
    run_and_forget(set_state, 10);
    run_and_forget(move_state_to_global, 0);
    cay_collect();
    read_global();
}

static void return_string_data(void) {
    returned_data = (const uint8_t *)cay_chars(cay_string_new("some text")) + 5;
}

static void return_buffer_data(void) { returned_data = cay_data(cay_buffer_new(10)); }

static void use_returned_string_data(void) {
    run_and_forget(return_string_data, 2);
    fprintf(stderr, "read %d", *returned_data);
}

static void use_returned_buffer_data(void) {
    run_and_forget(return_buffer_data, 2);
    fprintf(stderr, "read %d", returned_data[9]);
}

static void send_stale_pointer(void) {
    run_and_forget(set_global, 2);
    if (cay_send(cay_self(), unretained_cell)) fputs(cay_error_detail(), stderr);
}

static void store_stale_pointer(void) {
    run_and_forget(set_global, 2);
    cell *own = cell_new(0, unretained_cell);
    cay_collect_young();
    cay_keep(own);
}

static void use_object_of_ended_isolate(void) {
    set_global();
    cay_detach();
    read_global();
}

/* Only the cell may be reported, and none of the lists. */
static void keep_objects_in_globals(void) {
    static void *volatile retained, *volatile released, *root_slots[1];
    retained = cay_retain(cay_list_new());
    released = cay_retain(cay_list_new());
    if (cay_roots_add(root_slots, 1)) return;
    root_slots[0] = cay_list_new();
    cay_collect();
    cay_release(released);
    cay_collect();
    cay_keep(retained);
    fputs("<", stderr);
    set_global();
    cay_collect();
    abort();
}

static void crash_for_another_reason(void) {
    signal(SIGSEGV, (void (*)(int))(void (*)(void))abort);
    run_and_forget(set_global, 2);
    fputs("the program's own handler runs", stderr);
    *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
}

#if __has_feature(address_sanitizer)
static void use_dead_object_under_asan(void) {
    __sanitizer_set_death_callback(abort);
    run_and_forget(set_global, 0);
    cay_collect_young();
    read_global();
}
#endif

static void do_nothing(void) {}

#define MISUSE(run, debug, message) {#run, debug, message, run}

static const misuse_case misuse_cases[] = {
    MISUSE(skip_barrier, "verify", "cell.next was assigned without the barrier"),
    MISUSE(keep_in_raw_field, "verify", "wrapper.foreign is a raw field that holds a managed"),
    MISUSE(point_into_other_heap, "verify", "cell.next points into another isolate's heap"),
    MISUSE(overrun_bytes, "verify", "is damaged"),
    MISUSE(point_old_into_other_heap, "", "cell.next is being set to an object of another"),
    MISUSE(store_into_other_heap, "", "an object that is not in this isolate's heap"),
    MISUSE(retain_other_heaps_object, "", "is not an object of this isolate's heap"),
    MISUSE(release_too_often, "", "released more often than it was retained"),
    MISUSE(release_too_often_after_exit, "", "released more often than it was retained"),
    MISUSE(allocate_without_isolate, "", "on a thread that has none"),
    MISUSE(index_out_of_range, "", "index 2 is out of range for a cay_list of length 0"),
    MISUSE(use_after_dispose, "", "the cay_buffer was used after cay_dispose"),
    MISUSE(allocate_in_destructor, "", "a destructor used the managed heap"),
    MISUSE(collect_in_coroutine, "", "coroutine"),
    MISUSE(store_foreign_in_new_object, "", "cell.next points into another isolate's heap"),
    MISUSE(store_foreign_while_pretenuring, "", "cell.next points into another isolate's heap"),
    MISUSE(use_dead_object, "stress",
           "to a cell that died in a collection.\nA pointer in a global"),
    MISUSE(use_dead_object_much_later, "stress", "to a cell that died in a collection"),
    MISUSE(use_moved_object, "stress", "to a cell that moved in a collection"),
    MISUSE(use_dead_old_object, "stress", "to a cell that died in a collection"),
    MISUSE(use_returned_string_data, "stress", "to a cay_string that died in a collection"),
    MISUSE(use_returned_buffer_data, "stress", "to a cay_buffer that died or was disposed"),
    MISUSE(send_stale_pointer, "stress", "to a cell that died in a collection"),
    MISUSE(store_stale_pointer, "stress", "to a cell that died in a collection"),
    MISUSE(use_object_of_ended_isolate, "stress", "to a cell that died with its isolate"),
    MISUSE(crash_for_another_reason, "stress", "the program's own handler runs"),
    MISUSE(keep_objects_in_globals, "verify", "<cay: the global `unretained_cell` holds a cell"),
#if __has_feature(address_sanitizer)
    MISUSE(use_dead_object_under_asan, "", "AddressSanitizer: use-after-poison"),
#endif
    MISUSE(do_nothing, "verify,strss", "CAY_DEBUG: \"strss\" is not"),
};

static void misuse_aborts_with_its_message(void **state) {
    const misuse_case *test = *state;
    int output[2], status = 0;
    assert_int_equal(pipe(output), 0);
    pid_t child = fork();
    if (!child) {
        dup2(output[1], STDERR_FILENO);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        setenv("CAY_DEBUG", test->debug, 1);
        if (!cay_attach(NULL)) test->run();
        _exit(0);
    }
    close(output[1]);
    assert_int_equal(waitpid(child, &status, 0), child);
    char text[4096] = "";
    assert_true(read(output[0], text, sizeof text - 1) > 0);
    close(output[0]);
    assert_contains(text, test->message);
    assert_null(strstr(text, "holds a cay_list"));
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

int main(void) {
    struct CMUnitTest tests[sizeof misuse_cases / sizeof *misuse_cases];
    for (size_t i = 0; i < sizeof tests / sizeof *tests; i++)
        tests[i] = (struct CMUnitTest){misuse_cases[i].name, misuse_aborts_with_its_message,
                                       .initial_state = (void *)&misuse_cases[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
