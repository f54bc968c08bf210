/* Initializes a libuv loop without letting libuv abort or leak at the descriptor limit. */
#include "isolate/io/uv_loop_init.h"

#include "base/fork.h"
#include "isolate/io/stdio_guard.h"
#include <errno.h>
#include <sys/eventfd.h>
#include <uv.h>

/* More than the process's first loop and its eventfd take. */
constexpr int REQUIRED_FD_COUNT = 9;

/* libuv aborts if it runs out of descriptors while it initializes its first loop, so their
 * availability is tested first. One is kept. */
static int probe_descriptors(int *wake_fd) {
    int fds[REQUIRED_FD_COUNT], count = 0;
    while (count < REQUIRED_FD_COUNT && (fds[count] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) >= 0)
        count++;
    int error = count == REQUIRED_FD_COUNT ? 0 : errno, kept_count = error ? 0 : 1;
    while (count > kept_count) close(fds[--count]);
    *wake_fd = error ? -1 : fds[0];
    return error;
}

int init_uv_loop(uv_loop_t *loop, int *wake_fd) {
    /* The guard also keeps concurrent calls from counting on the same free descriptors. */
    stdio_guard_begin();
    int error = probe_descriptors(wake_fd);
    if (!error && (error = -uv_loop_init(loop))) {
        /* libuv 1.44 leaves this open when it fails at a later step. */
        if (uv_backend_fd(loop) > STDERR_FILENO) close(uv_backend_fd(loop));
        close(*wake_fd);
    }
    stdio_guard_end();
    /* libuv registers its own fork handler with its first loop. */
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!error) pthread_once(&once, fork_postpone_resume_hook);
    return error;
}

int fork_uv_loop(uv_loop_t *loop, int wake_fd) {
    stdio_guard_begin();
    /* Closing first leaves room at the descriptor limit. No other thread can take the number. */
    close(wake_fd);
    int error = fd_replace(wake_fd, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!error) error = -uv_loop_fork(loop);
    stdio_guard_end();
    return error;
}
