/* Spawning, exiting, watching, and the bonds between parents and children. */
#include "tests/isolate/scenario.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

static void do_nothing(void *unused) {}

static void outlive_parent(void *unused) {
    OK(cay_join(cay_parent(), TIMEOUT, NULL));
    CHECK(!strcmp(cay_isolate_name(), "child"));
    log_event('c');
}

SCENARIO(a_run_waits_for_children_that_outlive_their_parent, "c") {
    spawn_isolate_with(outlive_parent, NULL, (cay_isolate_options){.name = "child"});
    CHECK(cay_run(do_nothing, NULL, NULL) == CAY_INVALID);
}

static void exit_with(void *message) { cay_exit(message); }

static void fail_with(void *message) { cay_fail("number %d", (int)cay_to_int(message)); }

static void check_result(cay_status reason, void *result, void *context) {
    CHECK(reason == CAY_OK && !strcmp(cay_chars(result), "result"));
    log_event('w');
}

static void wait_for_exit(cay_port isolate) {
    while (cay_resume(isolate) == CAY_OK) usleep(50);
}

SCENARIO(a_result_goes_to_the_first_watch_however_late, "w") {
    cay_port early = spawn_isolate(exit_with, cay_string_new("result"));
    wait_for_exit(early);
    for (int i = 0; i < 100; i++) OK(cay_join(spawn_isolate(do_nothing, NULL), TIMEOUT, NULL));
    OK(cay_watch(early, check_result, NULL, NULL));
    void *second;
    CHECK(cay_join(early, 0, &second) == CAY_OK && !second);
    spawn_isolate(exit_with, cay_bytes_new(100000)); /* never joined, and must not leak */
}

SCENARIO(a_result_is_not_lost_to_a_timeout, "") {
    for (int i = 0; i < 300; i++) {
        cay_port child = spawn_isolate(exit_with, cay_from_int(i));
        void *result;
        while (cay_join(child, 0, &result) == CAY_TIMED_OUT) continue;
        CHECK(result == cay_from_int(i));
    }
}

SCENARIO(an_exit_status_is_kept_until_later_ones_evict_it, "") {
    start_stderr_capture();
    cay_port first = spawn_isolate(fail_with, cay_from_int(7)),
             clean = spawn_isolate(do_nothing, NULL);
    for (int i = 0; i < 2; i++) {
        CHECK(cay_join(first, TIMEOUT, NULL) == CAY_FAILED);
        DETAIL_HAS("number 7");
        OK(cay_join(clean, TIMEOUT, NULL));
    }
    cay_port late = spawn_isolate(fail_with, NULL);
    wait_for_exit(late);
    CHECK(cay_join(late, 0, NULL) == CAY_FAILED);
    wait_for_exit(spawn_isolate(fail_with, cay_from_int(8)));
    for (int i = 0; i < 4200; i++)
        CHECK(cay_join(spawn_isolate(fail_with, NULL), TIMEOUT, NULL) == CAY_FAILED);
    CHECK(cay_join(first, 0, NULL) == CAY_CLOSED);
    void *message;
    CHECK(cay_receive(cay_self(), CAY_MS(1), &message) == CAY_TIMED_OUT);
    CHECK(!strcmp(finish_stderr_capture(), "cay: isolate \"unnamed\" failed: number 8\n"));
}

static void close_port(void *context) { OK(cay_port_close(((port_message *)context)->port)); }

SCENARIO(a_watch_can_be_cancelled_or_set_on_any_port, "cp") {
    cay_task watch;
    cay_port port = open_port(NULL, NULL, 0);
    OK(cay_watch(port, check_completion, EXPECT(CAY_CLOSED, 'p'), NULL));
    OK(cay_watch(port, check_completion, EXPECT(CAY_CANCELLED, 'c'), &watch));
    OK(cay_cancel(watch));
    OK(cay_after(CAY_MS(1), close_port, port_message_new(port, 0), NULL));
    OK(cay_watch(cay_self(), check_completion, EXPECT(CAY_OK, '!'), &watch));
    OK(cay_task_keep_alive(watch, false));
}

enum exit_kind { BY_FINISHING, BY_FAILING, BY_STOPPING };

static void spawn_children(void *kind) {
    for (cay_bond bond = CAY_LINKED; bond <= CAY_INDEPENDENT; bond++) {
        cay_port child =
            spawn_isolate_with(listen_forever, NULL, (cay_isolate_options){.bond = bond});
        OK(cay_send(cay_parent(), port_message_new(child, 0)));
    }
    if (cay_to_int(kind) == BY_FAILING) cay_fail("injected failure");
    if (cay_to_int(kind) == BY_STOPPING) OK(cay_stop(cay_self(), TIMEOUT));
}

SCENARIO(a_bond_decides_the_effect_of_a_parents_exit, "") {
    const cay_status still_running = CAY_TIMED_OUT;
    const cay_status exit_statuses[3][3] = {
        [BY_FINISHING] = {still_running, CAY_KILLED, still_running},
        [BY_FAILING] = {CAY_KILLED, CAY_KILLED, still_running},
        [BY_STOPPING] = {CAY_OK, CAY_KILLED, still_running}};
    for (int kind = 0; kind < 3; kind++) {
        cay_status reason =
            cay_join(spawn_isolate(spawn_children, cay_from_int(kind)), TIMEOUT, NULL);
        CHECK(reason == (kind == BY_FAILING ? CAY_FAILED : CAY_OK));
        for (int bond = 0; bond < 3; bond++) {
            cay_port child = ((port_message *)receive_message(cay_self()))->port;
            if (exit_statuses[kind][bond] == still_running)
                CHECK(!cay_ping_wait(child, TIMEOUT) && !cay_kill(child));
            else
                CHECK(cay_join(child, TIMEOUT, NULL) == exit_statuses[kind][bond]);
        }
    }
}

static void spawn_and_exit(void *unused) { spawn_isolate(listen_forever, NULL); }

SCENARIO_WITH(the_first_isolates_failure_ends_its_grandchildren, NULL, CAY_FAILED, "") {
    OK(cay_join(spawn_isolate(spawn_and_exit, NULL), TIMEOUT, NULL));
    cay_fail("injected failure");
}

static void fail_watched_and_unwatched(void *unused) {
    cay_port watched = spawn_isolate(fail_with, cay_from_int(1));
    wait_for_exit(watched);
    CHECK(cay_join(watched, 0, NULL) == CAY_FAILED);
    spawn_isolate_with(fail_with, cay_from_int(2), (cay_isolate_options){.name = "unwatched"});
    OK(cay_kill(spawn_isolate(listen_forever, NULL)));
}

static void only_an_unwatched_failure_is_printed(void **state) {
    start_stderr_capture();
    OK(cay_run(fail_watched_and_unwatched, NULL, NULL));
    assert_string_equal(finish_stderr_capture(), "cay: isolate \"unwatched\" failed: number 2\n");
    scenario_assert_result("");
}

static void *pass_through(void *message) { return message; }

static void open_loop(void *unused) {
    struct uv_loop_s *loop;
    OK(cay_loop(&loop));
}

static void use_loops_and_workers(void *unused) {
    for (int i = 0; i < 20; i++) spawn_isolate(open_loop, NULL);
    OK(cay_offload(pass_through, NULL, NULL, NULL));
}

static void *run_on_thread(void *unused) {
    OK(cay_run(use_loops_and_workers, NULL, NULL));
    return NULL;
}

/* The kernel lists a thread for a moment after it has been joined. */
static void wait_for_thread_count(int max_count) {
    for (uint64_t deadline = cay_now() + TIMEOUT;
         count_directory_entries("/proc/self/task") > max_count && CHECK(cay_now() < deadline);)
        usleep(100);
}

static void repeated_and_concurrent_runs_leak_nothing(void **state) {
    run_on_thread(NULL);
    int descriptors = count_directory_entries("/proc/self/fd"),
        threads = count_directory_entries("/proc/self/task");
    pthread_t others[3];
    for (int i = 0; i < 3; i++) pthread_create(&others[i], NULL, run_on_thread, NULL);
    for (int i = 0; i < 3; i++) pthread_join(others[i], NULL);
    CHECK(count_directory_entries("/proc/self/fd") == descriptors);
    wait_for_thread_count(threads);
    scenario_assert_result("");
}

static void tick_and_listen(void *unused) {
    listen_forever(NULL);
    OK(cay_after(TIMEOUT, do_nothing, NULL, NULL));
}

SCENARIO(handlers_and_timers_take_no_descriptors, "") {
    int before = count_directory_entries("/proc/self/fd");
    for (int i = 0; i < 50; i++) {
        cay_isolate_options options = {.bond = CAY_DEPENDENT};
        OK(cay_ping_wait(spawn_isolate_with(tick_and_listen, NULL, options), TIMEOUT));
    }
    CHECK(count_directory_entries("/proc/self/fd") == before);
}

SCENARIO(a_failed_spawn_leaves_the_message_intact, "") {
    cay_buffer *buffer = cay_buffer_new(100);
    cay_isolate_options impossible = {.stack_size = (size_t)1 << 60};
    CHECK(cay_spawn(do_nothing, buffer, &impossible, NULL) == CAY_NO_THREADS);
    CHECK(cay_length(buffer) == 100);
    CHECK(cay_spawn(do_nothing, &impossible, NULL, NULL) == CAY_INVALID);
}

static void block_in_cleanup(void *unused) {
    log_event('l');
    wait_for_event('g');
}

static void exit_slowly(void *grandparent) {
    OK(cay_send(((port_message *)grandparent)->port,
                port_message_new(spawn_isolate(listen_forever, NULL), 0)));
    OK(cay_at_exit(block_in_cleanup, NULL));
}

static void fail_over_a_finishing_child(void *unused) {
    spawn_isolate(exit_slowly, port_message_new(cay_parent(), 0));
    wait_for_event('l');
    cay_fail("injected failure");
}

SCENARIO(a_failure_reaches_through_a_child_that_was_just_finishing, "lg") {
    CHECK(cay_join(spawn_isolate(fail_over_a_finishing_child, NULL), TIMEOUT, NULL) == CAY_FAILED);
    log_event('g');
    cay_port grandchild = ((port_message *)receive_message(cay_self()))->port;
    if (!CHECK(cay_join(grandchild, TIMEOUT, NULL) == CAY_KILLED)) cay_kill(grandchild);
}

static void kill_self(void *unused) { OK(cay_kill(cay_self())); }

static void *run_and_kill_self(void *unused) {
    CHECK(cay_run(kill_self, NULL, NULL) == CAY_KILLED);
    return NULL;
}

SCENARIO(the_end_of_another_run_discards_no_exit_status, "") {
    cay_port clean = spawn_isolate(do_nothing, NULL);
    OK(cay_join(clean, TIMEOUT, NULL));
    pthread_t other;
    pthread_create(&other, NULL, run_and_kill_self, NULL);
    pthread_join(other, NULL);
    OK(cay_join(clean, 0, NULL));
}

static void echo_numbers(void *unused) {
    cpu_set_t after;
    for (int64_t number; (number = receive_int(cay_self())) >= 0;) send_int(cay_parent(), number);
    CHECK(!sched_getaffinity(0, sizeof after, &after));
    cay_exit(cay_from_int(CPU_COUNT(&after)));
}

/* Cay never changes a thread's affinity mask, and a child inherits its parent's. */
SCENARIO(isolates_keep_the_affinity_that_they_are_given, "") {
    cpu_set_t all, one, after;
    CHECK(!sched_getaffinity(0, sizeof all, &all));
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK(!sched_setaffinity(0, sizeof one, &one));
    /* With this stack it has a thread of its own under CAY_DEBUG=lightweight too. */
    cay_port child =
        spawn_isolate_with(echo_numbers, NULL, (cay_isolate_options){.stack_size = 2 << 20});
    for (int i = 0; i < 200; i++) {
        if (i == 100) CHECK(!sched_setaffinity(0, sizeof all, &all));
        send_int(child, i);
        CHECK(receive_int(cay_self()) == i);
        CHECK(!sched_getaffinity(0, sizeof after, &after) &&
              CPU_EQUAL(&after, i < 100 ? &one : &all));
    }
    send_int(child, -1);
    void *allowed;
    CHECK(!cay_join(child, TIMEOUT, &allowed) && cay_to_int(allowed) == 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_waits_for_children_that_outlive_their_parent),
        cmocka_unit_test(a_result_goes_to_the_first_watch_however_late),
        cmocka_unit_test(a_result_is_not_lost_to_a_timeout),
        cmocka_unit_test(an_exit_status_is_kept_until_later_ones_evict_it),
        cmocka_unit_test(a_watch_can_be_cancelled_or_set_on_any_port),
        cmocka_unit_test(a_bond_decides_the_effect_of_a_parents_exit),
        cmocka_unit_test(the_first_isolates_failure_ends_its_grandchildren),
        cmocka_unit_test(only_an_unwatched_failure_is_printed),
        cmocka_unit_test(repeated_and_concurrent_runs_leak_nothing),
        cmocka_unit_test(handlers_and_timers_take_no_descriptors),
        cmocka_unit_test(a_failed_spawn_leaves_the_message_intact),
        cmocka_unit_test(a_failure_reaches_through_a_child_that_was_just_finishing),
        cmocka_unit_test(the_end_of_another_run_discards_no_exit_status),
        cmocka_unit_test(isolates_keep_the_affinity_that_they_are_given),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
