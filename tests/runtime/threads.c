/* The threads of isolates: their thread-local storage, stacks, signal masks and system calls. */
#include "tests/isolate/scenario.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Larger than the default stack. */
static thread_local volatile char scratch[1200 << 10];

static void *use_stack(void *) {
    volatile char frame[800 << 10];
    for (size_t i = 0; i < sizeof frame; i += 1024) frame[i] = scratch[i];
    return NULL;
}

SCENARIO(thread_local_storage_takes_nothing_from_the_stack, "") {
    OK(cay_offload_wait(use_stack, NULL, TIMEOUT, NULL));
}

static cay_slot first_slot, second_slot;

static void use_locals(void *) {
    CHECK(!scratch[0] && !scratch[sizeof scratch - 1] && !cay_slot_get(&first_slot));
    scratch[0] = scratch[sizeof scratch - 1] = 1;
    cay_slot_set(&first_slot, cay_string_new("child"));
}

SCENARIO(each_isolate_has_its_own_thread_locals_and_slots, "") {
    cay_slot_set(&first_slot, cay_string_new("first"));
    cay_slot_set(&second_slot, cay_string_new("second"));
    for (int i = 0; i < 20; i++) OK(cay_join(spawn_isolate(use_locals, NULL), TIMEOUT, NULL));
    cay_compact();
    for (int i = 0; i < 20000; i++) cay_string_new("garbage");
    CHECK(!strcmp(cay_chars((cay_string *)cay_slot_get(&first_slot)), "first"));
    CHECK(!strcmp(cay_chars((cay_string *)cay_slot_get(&second_slot)), "second"));
}

static void *is_sigpipe_blocked(void *) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    return cay_from_int(sigismember(&blocked, SIGPIPE));
}

/* A child process inherits the mask of the thread that starts it. */
SCENARIO(a_job_does_not_block_sigpipe, "") {
    void *result;
    CHECK(!cay_offload_wait(is_sigpipe_blocked, NULL, TIMEOUT, &result) &&
          result == is_sigpipe_blocked(NULL));
}

static int run_in_child(cay_entry *entry, void *argument) {
    pid_t child = fork();
    if (!child) _exit(cay_run(entry, argument, NULL) ? 1 : 0);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static void overflow_stack(void *frame_bytes) {
    static char signal_stack[64 << 10];
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = _exit, .sa_flags = SA_ONSTACK}, NULL);
    wait_for_event('n');
    /* What the first store into such a frame does, when the compiler does not probe. */
    ((volatile char *)__builtin_frame_address(0))[-cay_to_int(frame_bytes)] = 1;
}

static void overflow_beside_neighbours(void *frame_bytes) {
    cay_port overflowing = spawn_isolate(overflow_stack, frame_bytes);
    cay_isolate_options options = {.bond = CAY_DEPENDENT, .stack_size = 32 << 20};
    for (int i = 0; i < 4; i++) spawn_isolate_with(block_forever, NULL, options);
    log_event('n');
    OK(cay_join(overflowing, TIMEOUT, NULL));
}

static void a_large_frame_faults_instead_of_reaching_another_stack(void **) {
    if (__has_feature(address_sanitizer)) skip(); /* it handles SIGSEGV itself */
    /* The guard is proportional to the address space. */
    if ((uintptr_t)__builtin_frame_address(0) >> 46 == 0) skip();
    for (int megabytes = 4; megabytes <= 128; megabytes *= 2)
        assert_int_equal(run_in_child(overflow_beside_neighbours, cay_from_int(megabytes << 20)),
                         SIGSEGV);
}

static void echo_messages(void *) {
    for (;;) OK(cay_send(cay_parent(), receive_message(cay_self())));
}

static void work_without_setting_affinity(void *) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sched_setaffinity, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter}))
        _exit(77);
    cay_list *live = cay_list_new();
    for (int round = 0; round < 20; round++) {
        cay_port echo =
            spawn_isolate_with(echo_messages, NULL, (cay_isolate_options){.bond = CAY_DEPENDENT});
        for (int i = 0; i < 200; i++) {
            send_int(echo, i);
            cay_list_push(live, cay_array_new(200 + (size_t)receive_int(cay_self())));
        }
    }
}

static void no_thread_sets_its_affinity(void **) {
    int status = run_in_child(work_without_setting_affinity, NULL);
    if (status == 77) skip();
    assert_int_equal(status, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(thread_local_storage_takes_nothing_from_the_stack),
        cmocka_unit_test(each_isolate_has_its_own_thread_locals_and_slots),
        cmocka_unit_test(a_job_does_not_block_sigpipe),
        cmocka_unit_test(a_large_frame_faults_instead_of_reaching_another_stack),
        cmocka_unit_test(no_thread_sets_its_affinity),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
