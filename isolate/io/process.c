/* Child processes: starting them with posix_spawn, and killing and reaping them.
 *
 * uv_spawn would install a handler for SIGCHLD. Each child has two tasks: the user's, and a reaper
 * that owns the pid and outlives a cancellation until the child has exited. */
#include "base/shared_thread.h"
#include "isolate/io/descriptor.h"
#include "isolate/io/descriptor_pressure.h"
#include "isolate/io/fork.h"
#include "isolate/io/io_job.h"
#include "isolate/io/source.h"
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

constexpr int STDIO_COUNT = 3;
constexpr uint64_t EXIT_POLL_INTERVAL = CAY_MS(10); /* where there is no pidfd */

typedef struct process_reaper {
    source source;
    struct process_task *owner; /* nullptr once that has settled */
    pid_t pid;                  /* 0 unless there is a child to reap */
    pid_t parent_pid;
    int pid_fd; /* or -1 */
    uint64_t deadline;
    bool has_group, has_timed_out;
} process_reaper;

typedef struct process_task {
    task task;
    process_reaper *reaper; /* nullptr once that is freed */
} process_task;

/* Reaping. */

/* After a fork, the child process belongs to the parent. */
static bool owns_child(const process_reaper *reaper) {
    return reaper->pid && reaper->parent_pid == getpid();
}

/* Returns 0 or an errno. The pid cannot be reused while it is a child that has not been reaped. */
static int send_signal(const process_reaper *reaper, int signal_number) {
    siginfo_t info;
    if (!owns_child(reaper) || waitid(P_PID, (id_t)reaper->pid, &info, WEXITED | WNOHANG | WNOWAIT))
        return ESRCH;
    return kill(reaper->has_group ? -reaper->pid : reaper->pid, signal_number) ? errno : 0;
}

static task_result get_exit_result(const process_reaper *reaper, int error, int wait_status) {
    cay_status status = CAY_OK;
    if (reaper->has_timed_out)
        status =
            error_set(CAY_TIMED_OUT, "cay_process_start: process %d was killed at its `timeout`",
                      reaper->pid);
    else if (error)
        status = io_error(error,
                          "cay_process_start: the exit status of process %d was lost to another "
                          "wait or an ignored SIGCHLD",
                          reaper->pid);
    if (status) return task_result_new(status, cay_error_detail());
    int code = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : -WTERMSIG(wait_status);
    return (task_result){.value = (owned_message *)cay_from_int(code)};
}

/* Returns whether the child had exited, in which case the reaper has been freed. */
static bool try_reap(isolate *self, process_reaper *reaper) {
    int wait_status = 0;
    pid_t pid = waitpid(reaper->pid, &wait_status, WNOHANG);
    if (!pid) return false;
    process_task *owner = reaper->owner;
    task_result result =
        owner ? get_exit_result(reaper, pid < 0 ? errno : 0, wait_status) : (task_result){};
    reaper->pid = 0;
    task_free(self, &reaper->source.task);
    if (owner) task_settle(self, &owner->task, result);
    return true;
}

static void schedule_reaper(isolate *self, process_reaper *reaper) {
    uint64_t poll_at = reaper->pid_fd < 0 ? deadline_after(EXIT_POLL_INTERVAL) : CAY_FOREVER;
    task_set_deadline(self, &reaper->source.task,
                      reaper->has_timed_out ? poll_at : min_u64(poll_at, reaper->deadline));
}

static void on_exit_ready(isolate *self, source *target, int) {
    try_reap(self, (process_reaper *)target);
}

static void on_reaper_due(isolate *self, task *due) {
    process_reaper *reaper = (process_reaper *)due;
    if (try_reap(self, reaper)) return;
    if (!reaper->has_timed_out && cay_now() >= reaper->deadline) {
        reaper->has_timed_out = true;
        send_signal(reaper, SIGKILL);
    }
    schedule_reaper(self, reaper);
}

/* With a child left to reap, the isolate is ending. */
static void cancel_reaper(isolate *self, task *pending) {
    process_reaper *reaper = (process_reaper *)pending;
    if (reaper->owner) reaper->owner->reaper = nullptr;
    source_close(self, pending);
    fd_close(reaper->pid_fd);
    if (send_signal(reaper, SIGKILL)) return;
    shared_thread_leave();
    TEMP_FAILURE_RETRY(waitpid(reaper->pid, nullptr, 0));
}

static const source_kind reaper_kind = {
    .task = {.cancel = cancel_reaper, .tick = on_reaper_due, .on_fork = task_free},
    .ready = on_exit_ready};

static void cancel_process(isolate *self, task *pending) {
    process_reaper *reaper = ((process_task *)pending)->reaper;
    if (!reaper) return;
    reaper->owner = nullptr;
    if (reaper->pid)
        send_signal(reaper, SIGKILL);
    else
        task_free(self, &reaper->source.task);
}

static const task_kind process_kind = {.cancel = cancel_process,
                                       .on_fork = io_task_fail_after_fork,
                                       .category = TASK_JOB,
                                       .reports_failure = true};

/* Starting. */

/* The pipes are resources, so that they are closed if an allocation unwinds. */
typedef struct process_stdio {
    cay_stdio modes[STDIO_COUNT];
    cay_resource *parent_ends[STDIO_COUNT], *child_ends[STDIO_COUNT];
} process_stdio;

static cay_status open_pipe(process_stdio *stdio, int child_fd) {
    int fds[2];
    int error = pipe2(fds, O_CLOEXEC) ? errno : 0;
    if (descriptor_pressure_reclaim(error)) error = pipe2(fds, O_CLOEXEC) ? errno : 0;
    if (error) return io_error(error, "cay_process_start: cannot create a pipe");
    bool is_input = child_fd == STDIN_FILENO;
    int parent_end = fd_move_above_stdio(fds[is_input]);
    int child_end = fd_move_above_stdio(fds[!is_input]);
    if (parent_end < 0 || child_end < 0 || fcntl(parent_end, F_SETFL, O_NONBLOCK)) {
        fd_close(parent_end);
        fd_close(child_end);
        return io_error(EMFILE, "cay_process_start: cannot create a pipe");
    }
    fd_traits traits = {.kind = FD_PIPE, .is_read_only = !is_input, .is_write_only = is_input};
    /* Neither end may be left outside a resource while the other's allocation can unwind. */
    cay_hold_failure();
    cay_status status =
        descriptor_create_resource(parent_end, traits, nullptr, &stdio->parent_ends[child_fd]);
    cay_status child_status =
        descriptor_create_resource(child_end, traits, nullptr, &stdio->child_ends[child_fd]);
    cay_allow_failure();
    return status ? status : child_status;
}

static void dispose_ends(cay_resource *ends[STDIO_COUNT]) {
    for (int fd = 0; fd < STDIO_COUNT; fd++)
        if (ends[fd]) cay_dispose(ends[fd]);
}

/* These two return 0 or an errno. */

static int add_stdio_action(posix_spawn_file_actions_t *actions, const process_stdio *stdio,
                            int fd) {
    switch (stdio->modes[fd]) {
    case CAY_STDIO_PIPE:
        return posix_spawn_file_actions_adddup2(actions,
                                                cay_descriptor_number(stdio->child_ends[fd]), fd);
    case CAY_STDIO_NULL:
        return posix_spawn_file_actions_addopen(actions, fd, "/dev/null", O_RDWR, 0);
    case CAY_STDIO_OUTPUT: return posix_spawn_file_actions_adddup2(actions, STDOUT_FILENO, fd);
    default: return 0;
    }
}

static int spawn_child(const char *const *arguments, const cay_process_options *options,
                       const process_stdio *stdio, pid_t *pid) {
    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              (options->process_group ? POSIX_SPAWN_SETPGROUP : 0));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = 0;
    for (int fd = 0; fd < STDIO_COUNT && !error; fd++)
        error = add_stdio_action(&actions, stdio, fd);
    if (!error && options->directory)
        error = posix_spawn_file_actions_addchdir_np(&actions, options->directory);
    if (!error)
        error = posix_spawnp(pid, arguments[0], &actions, &attributes, (char *const *)arguments,
                             options->environment ? (char *const *)options->environment : environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return error;
}

/* Without a pidfd, as before Linux 5.3 or at the descriptor limit, the reaper polls. */
static void watch_child(isolate *self, process_reaper *reaper) {
    int fd = fd_move_above_stdio((int)syscall(SYS_pidfd_open, reaper->pid, 0));
    if (fd >= 0 && !source_use_descriptor(self, &reaper->source, fd, false)) {
        reaper->pid_fd = fd;
        source_set_events(self, &reaper->source, CAY_READABLE);
    } else {
        fd_close(fd);
    }
    schedule_reaper(self, reaper);
}

static cay_status start_child(isolate *self, process_task *owner, const char *const *arguments,
                              const cay_process_options *options, const process_stdio *stdio) {
    source *created;
    cay_status status = source_new(self, &reaper_kind, sizeof(process_reaper), nullptr, &created);
    if (status) return status;
    process_reaper *reaper = (process_reaper *)created;
    task_keep_alive(self, &created->task, false);
    owner->reaper = reaper;
    reaper->owner = owner;
    reaper->pid_fd = -1;
    reaper->parent_pid = getpid();
    reaper->has_group = options->process_group;
    shared_thread_leave(); /* posix_spawn waits for the exec */
    pid_t pid;
    int error = spawn_child(arguments, options, stdio, &pid);
    if (error)
        return io_path_error(error, "cay_process_start: cannot run \"%s\" in \"%s\"", arguments[0],
                             options->directory ? options->directory : ".");
    reaper->pid = pid;
    reaper->deadline = options->timeout ? deadline_after(options->timeout) : CAY_FOREVER;
    watch_child(self, reaper);
    return CAY_OK;
}

static cay_status open_stdio(process_stdio *stdio, bool can_return_pipes) {
    static const char *const names[] = {"input", "output", "error"};
    for (int fd = 0; fd < STDIO_COUNT; fd++) {
        cay_stdio mode = stdio->modes[fd];
        if (mode > (fd == STDERR_FILENO ? CAY_STDIO_OUTPUT : CAY_STDIO_NULL))
            return error_set(CAY_INVALID, "cay_process_start: `%s` cannot be %u", names[fd], mode);
        if (mode != CAY_STDIO_PIPE) continue;
        if (!can_return_pipes)
            return error_set(CAY_INVALID,
                             "cay_process_start: `%s` is a pipe, but `process` is NULL", names[fd]);
        cay_status status = open_pipe(stdio, fd);
        if (status) return status;
    }
    return CAY_OK;
}

cay_status cay_process_start(const char *const *arguments, const cay_process_options *options,
                             cay_done *done, void *context, cay_process *process) {
    isolate *self = ISOLATE_OR_ABORT();
    if (!arguments) return NULL_ARGUMENT(arguments);
    if (!arguments[0]) return NULL_ARGUMENT(arguments[0]);
    cay_process_options chosen = options ? *options : (cay_process_options){};
    process_stdio stdio = {.modes = {chosen.input, chosen.output, chosen.error}};
    task *created;
    cay_status status = open_stdio(&stdio, process);
    if (!status)
        status = task_new(self, &process_kind, sizeof(process_task), done, context, &created);
    if (!status) {
        status = start_child(self, (process_task *)created, arguments, &chosen, &stdio);
        if (status) task_free(self, created);
    }
    dispose_ends(stdio.child_ends);
    if (status)
        dispose_ends(stdio.parent_ends);
    else if (process)
        *process = (cay_process){.task = {created->id},
                                 .pid = ((process_task *)created)->reaper->pid,
                                 .input = stdio.parent_ends[STDIN_FILENO],
                                 .output = stdio.parent_ends[STDOUT_FILENO],
                                 .error = stdio.parent_ends[STDERR_FILENO]};
    return status;
}

cay_status cay_process_signal(cay_task handle, int signal_number) {
    task *found = task_find(ISOLATE_OR_ABORT(), handle.id);
    bool is_running = found && found->kind == &process_kind && !found->settled;
    int error = is_running ? send_signal(((process_task *)found)->reaper, signal_number) : ESRCH;
    if (error == ESRCH)
        return error_set(CAY_NOT_FOUND, "%s: `handle` %#llx has no running process", __func__,
                         (unsigned long long)handle.id);
    return error ? io_error(error, "%s: `signal_number` is %d", __func__, signal_number) : CAY_OK;
}
