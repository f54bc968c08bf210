/* Child processes: pipes, exit statuses, timeouts and reaping. */
#include "harness.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

#define ARGUMENTS(...) ((const char *[]){__VA_ARGS__, nullptr})

static void assert_no_children(void) {
    assert_int_equal(waitpid(-1, nullptr, WNOHANG), -1);
    assert_int_equal(errno, ECHILD);
}

static int64_t run_script(const char *script, cay_process_options options, stream_probe *output) {
    task_probe probe = {};
    cay_process child;
    options.output = CAY_STDIO_PIPE;
    assert_ok(
        cay_process_start(ARGUMENTS("sh", "-c", script), &options, record_result, &probe, &child));
    assert_ok(cay_stream_open(child.output, &probe_options, output, &output->stream));
    assert_ok(await_result(&probe));
    PUMP_UNTIL(output->end_count);
    assert_ok(cay_stream_close(output->stream));
    assert_status(cay_process_signal(child.task, SIGTERM), CAY_NOT_FOUND);
    assert_no_children();
    return cay_to_int(probe.value);
}

static void options_reach_the_child(void **state) {
    stream_probe output = {.unused_bytes = SIZE_MAX};
    cay_process_options options = {.input = CAY_STDIO_NULL,
                                   .error = CAY_STDIO_OUTPUT,
                                   .directory = "/proc",
                                   .environment = ARGUMENTS("WORD=hello")};
    assert_int_equal(run_script("read line; echo $WORD $HOME; pwd >&2; exit 3", options, &output),
                     3);
    assert_string_equal(output.text, "hello\n/proc\n");
}

static void the_child_has_default_signal_actions(void **state) {
    sigset_t sigterm, previous_mask;
    sigemptyset(&sigterm);
    sigaddset(&sigterm, SIGTERM);
    signal(SIGTERM, SIG_IGN);
    pthread_sigmask(SIG_BLOCK, &sigterm, &previous_mask);
    int64_t code = run_script("kill $$", (cay_process_options){}, &(stream_probe){});
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
    signal(SIGTERM, SIG_DFL);
    assert_int_equal(code, -SIGTERM);
    assert_ptr_equal(signal(SIGCHLD, SIG_DFL), SIG_DFL);
}

static void pipes_carry_more_than_they_hold(void **state) {
    task_probe probe = {};
    stream_probe output = {};
    cay_process child;
    cay_stream input;
    cay_process_options options = {.input = CAY_STDIO_PIPE, .output = CAY_STDIO_PIPE};
    assert_ok(cay_process_start(ARGUMENTS("cat"), &options, record_result, &probe, &child));
    assert_null(child.error);
    assert_ok(cay_stream_open(child.input, nullptr, nullptr, &input));
    assert_ok(cay_stream_open(child.output, &probe_options, &output, &output.stream));
    write_pattern(input, 0, 1 << 20);
    assert_ok(cay_stream_end(input));
    assert_ok(await_result(&probe));
    assert_int_equal(cay_to_int(probe.value), 0);
    PUMP_UNTIL(output.end_count);
    assert_int_equal(output.used_bytes, 1 << 20);
}

static void a_failure_to_start_is_returned(void **state) {
    cay_process child;
    cay_process_options options = {.output = CAY_STDIO_PIPE};
    int descriptor_count = count_open_descriptors();
    assert_status(
        cay_process_start(ARGUMENTS("/no/such/program"), &options, nullptr, nullptr, &child),
        CAY_NOT_FOUND);
    assert_contains(cay_error_detail(), "/no/such/program");
    assert_status(cay_process_start(ARGUMENTS("true"), &options, nullptr, nullptr, nullptr),
                  CAY_INVALID);
    options.directory = "/no/such/directory";
    assert_status(cay_process_start(ARGUMENTS("true"), &options, nullptr, nullptr, &child),
                  CAY_NOT_FOUND);
    assert_int_equal(count_open_descriptors(), descriptor_count);
    assert_false(cay_has_work());
    assert_no_children();
}

static void a_timeout_kills_the_whole_group(void **state) {
    task_probe probe = {};
    stream_probe output = {};
    cay_process child;
    cay_process_options options = {
        .output = CAY_STDIO_PIPE, .timeout = CAY_MS(50), .process_group = true};
    assert_ok(cay_process_start(ARGUMENTS("sh", "-c", "sleep 100 & wait"), &options, record_result,
                                &probe, &child));
    assert_ok(cay_stream_open(child.output, &probe_options, &output, &output.stream));
    assert_status(await_result(&probe), CAY_TIMED_OUT);
    assert_no_children();
    PUMP_UNTIL(output.end_count); /* which needs the grandchild to have ended */
}

static void a_child_can_be_signalled_or_cancelled(void **state) {
    task_probe probe = {};
    cay_process child;
    assert_ok(cay_process_start(ARGUMENTS("sleep", "100"), nullptr, record_result, &probe, &child));
    assert_status(cay_process_signal(child.task, 1000), CAY_INVALID);
    assert_ok(cay_process_signal(child.task, SIGINT));
    assert_ok(await_result(&probe));
    assert_int_equal(cay_to_int(probe.value), -SIGINT);

    assert_ok(cay_process_start(ARGUMENTS("sleep", "100"), nullptr, record_result, &probe, &child));
    assert_ok(cay_cancel(child.task));
    assert_status(await_result(&probe), CAY_CANCELLED);
    PUMP_UNTIL(kill(child.pid, 0));
    assert_no_children();
}

static void start_sleeper(void *) {
    require_ok(cay_process_start(ARGUMENTS("sleep", "100"), nullptr, nullptr, nullptr, nullptr));
    require_ok(cay_send(cay_parent(), nullptr));
}

static void the_end_of_an_isolate_reaps_its_children(void **state) {
    for (int is_lightweight = 0; is_lightweight < 2; is_lightweight++) {
        cay_port owner;
        void *message;
        assert_ok(cay_spawn(start_sleeper, nullptr,
                            &(cay_isolate_options){.lightweight = is_lightweight}, &owner));
        assert_ok(cay_receive(cay_self(), TIMEOUT, &message));
        assert_ok(cay_kill(owner));
        assert_status(cay_join(owner, TIMEOUT, nullptr), CAY_KILLED);
        assert_no_children();
    }
}

static void an_ignored_sigchld_is_reported(void **state) {
    task_probe probe = {};
    signal(SIGCHLD, SIG_IGN);
    assert_ok(cay_process_start(ARGUMENTS("true"), nullptr, record_result, &probe, nullptr));
    cay_status status = await_result(&probe);
    signal(SIGCHLD, SIG_DFL);
    assert_status(status, CAY_IO_ERROR);
    assert_contains(probe.detail, "SIGCHLD");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        attached_test(options_reach_the_child),
        attached_test(the_child_has_default_signal_actions),
        attached_test(pipes_carry_more_than_they_hold),
        attached_test(a_failure_to_start_is_returned),
        attached_test(a_timeout_kills_the_whole_group),
        attached_test(a_child_can_be_signalled_or_cancelled),
        attached_test(the_end_of_an_isolate_reaps_its_children),
        attached_test(an_ignored_sigchld_is_reported),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
