/* The forking isolate goes on working in the child, whatever other threads are doing, and the
 * parent notices nothing. */
#include "tests/isolate/scenario.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* In the child, whose checks the parent sees only as an exit status. */
#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0                                                                         \
                 : (dprintf(STDERR_FILENO, "child, line %d: %s (%s)\n", __LINE__, #condition,      \
                            cay_error_detail()),                                                   \
                    _exit(3)))

CAY_RECORD(tree, CAY_REF(tree, left), CAY_REF(tree, right));

static const cay_isolate_options dependent = {.bond = CAY_DEPENDENT};
static const cay_isolate_options lightweight = {.bond = CAY_DEPENDENT, .lightweight = true};

static tree *build_tree(int depth) {
    tree *root = cay_new(tree);
    if (!depth) return root;
    cay_set(root, left, build_tree(depth - 1));
    cay_set(root, right, build_tree(depth - 1));
    return root;
}

static int count_nodes(const tree *root) {
    return root ? 1 + count_nodes(root->left) + count_nodes(root->right) : 0;
}

static pid_t fork_with_alarm(void) {
    pid_t child = fork();
    if (!child) alarm(TIMEOUT / CAY_SECONDS(1));
    return child;
}

static int wait_for_exit(pid_t child) {
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void exit_with_message(void *message) { cay_exit(message); }
static void *return_message(void *message) { return message; }
static void *return_item(void *item, size_t, void *) { return item; }

/* Uses each part of the runtime that has a lock or a thread. */
static bool use_runtime(const char *name) {
    void *frozen, *result;
    cay_port thread, light, found;
    return !cay_freeze(cay_bytes_new(1 << 20), &frozen) && !cay_publish(name, frozen) &&
           !cay_get_published(name, &result) && result == frozen &&
           !cay_spawn(exit_with_message, frozen, &dependent, &thread) &&
           !cay_spawn(exit_with_message, frozen, &lightweight, &light) &&
           !cay_join(thread, TIMEOUT, &result) && result == frozen &&
           !cay_join(light, TIMEOUT, &result) && result == frozen &&
           !cay_parallel_map_wait(return_item, cay_from_int(10), NULL, TIMEOUT, &result) &&
           cay_length(result) == 10 && !cay_bind(name, cay_self()) && !cay_lookup(name, &found) &&
           found.id == cay_self().id;
}

static void stay_busy(void *) {
    for (;;) {
        CHECK(use_runtime(cay_isolate_name()));
        for (int i = 0; i < 100; i++) (void)cay_send(cay_parent(), build_tree(1));
    }
}

static void stay_busy_in_child(void *) { REQUIRE(use_runtime("child")); }

SCENARIO(the_child_works_while_other_threads_and_gc_workers_were_busy, "") {
    cay_port busy = spawn_isolate_with(
        stay_busy, NULL, (cay_isolate_options){.name = "busy", .bond = CAY_DEPENDENT});
    cay_array *trees = cay_array_new(16);
    for (int round = 0; round < 24; round++) {
        if (round == 12) OK(cay_pause(busy)); /* which leaves a CPU to a GC worker */
        for (size_t i = 0; i < 16; i++)
            if (!round || i % 2 == (size_t)round % 2) cay_array_set(trees, i, build_tree(12));
        void *message;
        pid_t child = fork_with_alarm();
        while (!cay_receive(cay_self(), 0, &message)) REQUIRE(count_nodes(message) == 3);
        if (child) {
            if (!CHECK(wait_for_exit(child) == 0)) return;
            continue;
        }
        cay_collect();
        for (size_t i = 0; i < 16; i++) REQUIRE(count_nodes(cay_array_get(trees, i)) == 8191);
        cay_port found;
        REQUIRE(cay_send(busy, NULL) == CAY_CLOSED && cay_lookup("busy", &found) == CAY_NOT_FOUND);
        REQUIRE(cay_join(busy, TIMEOUT, NULL) == CAY_CLOSED);
        stay_busy_in_child(NULL);
        cay_inspection *inspection;
        REQUIRE(!cay_inspect(&inspection) && inspection->isolates[0].current);
        _exit(0);
    }
}

static pid_t forked_child;
static int closed_count, other_count;
static int gate[2];

static void count_outcome(cay_status status, void *, void *) {
    ++*(status == CAY_CLOSED ? &closed_count : &other_count);
}
static void count_message(void *, void *) { other_count++; }
static void count_timer(void *) { other_count++; }

static void *read_gate(void *) {
    char byte;
    return cay_from_int(read(gate[0], &byte, 1));
}

static void fork_with_pending_tasks(void *) {
    cay_port blocked = spawn_isolate_with(block_forever, NULL, dependent);
    OK(cay_watch(blocked, count_outcome, NULL, NULL));
    OK(cay_call(blocked, NULL, CAY_FOREVER, count_outcome, NULL, NULL));
    OK(cay_offload(read_gate, NULL, count_outcome, NULL));
    OK(cay_offload(return_message, NULL, count_outcome, NULL));
    OK(cay_parallel_map(return_item, cay_from_int(5), count_outcome, NULL, NULL, NULL));
    OK(cay_after(CAY_MS(5), count_timer, NULL, NULL));
    cay_port own = open_port(count_message, NULL, 0);
    OK(cay_port_keep_alive(own, false));
    OK(cay_send(own, NULL));
    if ((forked_child = fork_with_alarm())) cay_exit(cay_from_int(close(gate[1])));
    OK(cay_offload(return_message, NULL, count_outcome, NULL));
}

static void pending_tasks_fail_in_the_child_and_its_run_returns(void **) {
    assert_int_equal(pipe(gate), 0);
    cay_status status = cay_run(fork_with_pending_tasks, NULL, &(cay_run_options){.workers = 1});
    if (!forked_child) {
        REQUIRE(!status && closed_count == 5 && other_count == 3);
        _exit(cay_run(stay_busy_in_child, NULL, NULL));
    }
    assert_int_equal(wait_for_exit(forked_child), 0);
    close(gate[0]);
    scenario_assert_result("");
}

static void fail_after_work(void *) {
    stay_busy_in_child(NULL);
    REQUIRE(freopen("/dev/null", "w", stderr));
    cay_fail("expected");
}

static void fork_in_timer(void *) {
    pid_t child = fork_with_alarm();
    if (child)
        CHECK(wait_for_exit(child) == EXIT_FAILURE);
    else
        REQUIRE(!cay_after(CAY_MS(2), fail_after_work, NULL, NULL));
}

static void start_timer(void *) { OK(cay_after(CAY_MS(1), fork_in_timer, NULL, NULL)); }

static void *fork_in_job(void *) {
    pid_t child = fork_with_alarm();
    if (child)
        CHECK(wait_for_exit(child) == EXIT_SUCCESS);
    else
        stay_busy_in_child(NULL);
    return NULL;
}

SCENARIO(the_child_exits_with_a_spawned_isolate_or_job_that_forked, "") {
    fflush(NULL);
    OK(cay_join(spawn_isolate_with(start_timer, NULL, dependent), TIMEOUT, NULL));
    OK(cay_join(spawn_isolate_with(start_timer, NULL, lightweight), TIMEOUT, NULL));
    OK(cay_offload_wait(fork_in_job, NULL, TIMEOUT, NULL));
}

static void *fork_on_plain_thread(void *) {
    pid_t child = fork_with_alarm();
    if (!child) _exit(cay_run(stay_busy_in_child, NULL, NULL));
    CHECK(wait_for_exit(child) == 0);
    return NULL;
}

SCENARIO(a_thread_that_is_no_isolate_can_fork_and_run, "") {
    spawn_isolate_with(stay_busy, NULL,
                       (cay_isolate_options){.name = "busy", .bond = CAY_DEPENDENT});
    for (int i = 0; i < 5; i++) {
        pthread_t thread;
        CHECK(!pthread_create(&thread, NULL, fork_on_plain_thread, NULL) &&
              !pthread_join(thread, NULL));
    }
}

static bool is_readable(int fd) {
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) == 1;
}

static void the_child_does_not_share_the_hosts_descriptor(void **) {
    int fd;
    assert_int_equal(cay_attach(NULL), CAY_OK);
    assert_int_equal(cay_pump_descriptor(&fd), CAY_OK);
    assert_int_equal(cay_listen(cay_self(), count_message, NULL), CAY_OK);
    for (int is_pending = 0; is_pending < 2; is_pending++) {
        while (is_readable(fd)) assert_int_equal(cay_pump(0), CAY_OK);
        other_count = 0;
        if (is_pending) assert_int_equal(cay_send(cay_self(), NULL), CAY_OK);
        pid_t child = fork_with_alarm();
        if (!child) {
            REQUIRE(is_readable(fd) && !cay_pump(0) && other_count == is_pending &&
                    !is_readable(fd));
            if (!is_pending) REQUIRE(!cay_send(cay_self(), NULL) && is_readable(fd));
            _exit(cay_detach());
        }
        assert_int_equal(wait_for_exit(child), 0);
        assert_int_equal(is_readable(fd), is_pending);
    }
    assert_int_equal(cay_detach(), CAY_OK);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_child_works_while_other_threads_and_gc_workers_were_busy),
        cmocka_unit_test(pending_tasks_fail_in_the_child_and_its_run_returns),
        cmocka_unit_test(the_child_exits_with_a_spawned_isolate_or_job_that_forked),
        cmocka_unit_test(a_thread_that_is_no_isolate_can_fork_and_run),
        cmocka_unit_test(the_child_does_not_share_the_hosts_descriptor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
