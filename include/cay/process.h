/* Child processes. Cay waits for each through a pidfd, so it leaves SIGCHLD and the program's other
 * children alone. */
#ifndef CAY_PROCESS_H
#define CAY_PROCESS_H

#include <cay/resource.h>
#include <cay/task.h>

CAY_BEGIN_DECLS

/* What one of the child's standard descriptors is connected to. */
typedef enum cay_stdio CAY_ENUM_TYPE_ {
    CAY_STDIO_INHERIT, /* the same as this process's */
    CAY_STDIO_PIPE,    /* a pipe, whose other end is returned in the cay_process */
    CAY_STDIO_NULL,    /* /dev/null */
    CAY_STDIO_OUTPUT   /* for `error` only: the same as the child's standard output */
} cay_stdio;

typedef struct cay_process_options {
    cay_stdio input, output, error;
    const char *directory;          /* the working directory. Default: this process's */
    const char *const *environment; /* "NAME=value" strings, then NULL. Default: this process's */
    uint64_t timeout; /* in nanoseconds, after which the child is killed. Default: none */
    /* The child leads a new process group, and signals go to the whole group, so that a kill also
     * ends its descendants. It then gets no signals from the terminal. */
    bool process_group;
} cay_process_options;

typedef struct cay_process {
    cay_task task;
    int pid;
    /* Descriptors for cay_stream_open, or NULL without CAY_STDIO_PIPE. The child reads the end of
     * its input once `input` is disposed, or its stream has ended. */
    cay_resource *input, *output, *error;
} cay_process;

/* Runs `arguments`, a NULL-terminated vector whose first element is searched for in this process's
 * PATH unless it has a slash. No shell is involved. The child starts with default signal actions
 * and no signal blocked. Returns CAY_NOT_FOUND if the program or `directory` does not exist.
 *
 * The task completes when the child has exited and is reaped, which may precede the end of its
 * output. The result is a tagged integer: the exit status, or the negated number of the signal that
 * ended it. After `timeout` the status is CAY_TIMED_OUT. cay_cancel and the end of the isolate also
 * kill the child with SIGKILL and reap it. `options` and `done` may be NULL, and so may `process`
 * if there is no pipe. */
CAY_API CAY_MUST_USE cay_status cay_process_start(const char *const *arguments,
                                                  const cay_process_options *options,
                                                  cay_done *done, void *context,
                                                  cay_process *process);

/* Sends a signal to the child of that task. Returns CAY_NOT_FOUND once it has been reaped, so the
 * signal never reaches another process with the same pid. */
CAY_API cay_status cay_process_signal(cay_task handle, int signal_number);

CAY_END_DECLS

#endif
