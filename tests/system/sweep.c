/* The fault-injection sweep: fails each resource-acquiring call in turn, once and then
 * persistently. Each trial is a child process, in which a test case must succeed or report an
 * error, then succeed when run again, and leak no more than it does without injection.
 *
 * Usage: test_system [TEST_CASE] */
#include "injection.h"
#include "test_cases.h"

#include <dirent.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TIMEOUT_SECONDS = 30, MAX_REPORTED_FAILURES = 5 };

typedef struct leak_check {
    memory_usage memory;
    long descriptors;
} leak_check;

/* Shared with the trial's process. */
static struct trial {
    injection_plan injection;
    bool succeeded;
    leak_check leaks;
} *trial;

static long count_directory_entries(const char *path) {
    DIR *directory = opendir(path);
    long count = 0;
    CHECK(directory);
    for (const struct dirent *entry; (entry = readdir(directory));)
        count += entry->d_name[0] != '.';
    closedir(directory);
    return count;
}

/* A thread that has been joined may stay listed for a moment. */
static void wait_for_threads(void) {
    while (count_directory_entries("/proc/self/task") > 1) usleep(200);
}

static void run_trial_in_child(const test_case *test) {
    alarm(TIMEOUT_SECONDS);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    if (test->is_traced) setenv("CAY_TRACE", "/dev/null", 1);
    injection_start(&trial->injection);
    trial->succeeded = run_test_case(test);
    injection_stop();
    if (!trial->succeeded && !trial->injection.function)
        fail_test("the test case failed before any injected failure");
    wait_for_threads();
    long after_first = get_memory_usage().allocations;
    if (!run_test_case(test))
        fail_test("the second run failed with no injection: %s", cay_error_detail());
    wait_for_threads();
    trial->leaks = (leak_check){get_memory_usage(), count_directory_entries("/proc/self/fd")};
    /* A difference means that Cay allocates through a function that injection.c does not wrap. */
    if (!trial->injection.number) CHECK(trial->leaks.memory.allocations == after_first);
}

/* Returns the process's wait status. What it prints goes to `log`. */
static int run_trial(const test_case *test, injection_plan plan, int log) {
    *trial = (struct trial){.injection = plan};
    CHECK(ftruncate(log, 0) == 0 && lseek(log, 0, SEEK_SET) == 0);
    fflush(stdout);
    pid_t child = fork();
    CHECK(child >= 0);
    if (!child) {
        dup2(log, STDERR_FILENO);
        run_trial_in_child(test);
        _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    return status;
}

static const char *get_trial_error(int status, const leak_check *baseline) {
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM) return "a hang or a leaked thread";
    if (WIFSIGNALED(status)) return strsignal(WTERMSIG(status));
    if (status) return "a wrong result";
    if (trial->leaks.memory.heap_pages) return "a leak of heap blocks";
    if (trial->leaks.memory.allocations > baseline->memory.allocations) return "a leak of memory";
    if (trial->leaks.descriptors > baseline->descriptors) return "a leak of descriptors";
    return NULL;
}

static void print_trial(const test_case *test, const char *error, int log) {
    const injection_plan *plan = &trial->injection;
    Dl_info info = {.dli_fname = "nowhere"};
    if (plan->function) dladdr(plan->caller, &info);
    printf("%s, call %ld%s (%s from %s+%#tx): %s\n", test->name, plan->number,
           plan->is_persistent ? " and on" : "", plan->function ? plan->function : "nothing",
           info.dli_fname, (const char *)plan->caller - (const char *)info.dli_fbase, error);
    char text[2048];
    ssize_t length = pread(log, text, sizeof text, 0);
    if (length > 0) fwrite(text, 1, (size_t)length, stdout);
}

/* Returns the number of failed trials. */
static long sweep_test_case(const test_case *test, int log) {
    if (test->set_up) test->set_up();
    int status = run_trial(test, (injection_plan){0}, log);
    leak_check baseline = trial->leaks;
    const char *error = get_trial_error(status, &baseline);
    if (error) {
        print_trial(test, error, log);
        return 1;
    }
    long injected[RESOURCE_KIND_COUNT] = {0}, recovered = 0, libuv_aborts = 0, failure_count = 0;
    for (int is_persistent = 0; is_persistent < 2; is_persistent++) {
        for (long number = 1; failure_count < MAX_REPORTED_FAILURES; number++) {
            status = run_trial(
                test, (injection_plan){.number = number, .is_persistent = is_persistent}, log);
            error = trial->injection.aborted_in_libuv ? NULL : get_trial_error(status, &baseline);
            if (error) print_trial(test, error, log);
            failure_count += error != NULL;
            if (!trial->injection.function) break;
            injected[trial->injection.kind]++;
            recovered += trial->succeeded;
            libuv_aborts += trial->injection.aborted_in_libuv;
        }
    }
    printf("%-16s injected failures: memory %ld, threads %ld, descriptors %ld; "
           "recovered %ld, libuv aborted %ld, test failures %ld\n",
           test->name, injected[MEMORY], injected[THREADS], injected[DESCRIPTORS], recovered,
           libuv_aborts, failure_count);
    CHECK(failure_count ||
          injected[MEMORY] + injected[THREADS] + injected[DESCRIPTORS] > recovered);
    return failure_count;
}

int main(int argc, char **argv) {
    trial = mmap(NULL, sizeof *trial, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int log = memfd_create("log", 0);
    CHECK(trial != MAP_FAILED && log >= 0);
    long failure_count = 0, case_count = 0;
    for (const test_case *test = test_cases; test < test_cases + test_case_count; test++) {
        if (argc > 1 && strcmp(argv[1], test->name) != 0) continue;
        failure_count += sweep_test_case(test, log);
        case_count++;
    }
    if (!case_count) fail_test("there is no test case '%s'", argv[1]);
    return failure_count != 0;
}
