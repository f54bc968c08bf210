/* Keeps the descriptors of Cay and libuv above 2 while standard descriptors are closed. */
#include "isolate/io/stdio_guard.h"

#include "base/fork.h"
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>

constexpr int STDIO_COUNT = 3;

static pthread_mutex_t guard_lock = PTHREAD_MUTEX_INITIALIZER;
static int placeholders[STDIO_COUNT], placeholder_count;

static void acquire_lock(void) { pthread_mutex_lock(&guard_lock); }

static void release_lock(void) { pthread_mutex_unlock(&guard_lock); }

static void register_fork_handlers(void) {
    pthread_atfork(acquire_lock, release_lock, release_lock);
    fork_postpone_resume_hook();
}

static void enter(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_fork_handlers);
    acquire_lock();
}

void stdio_guard_begin(void) {
    enter();
    while (placeholder_count < STDIO_COUNT) {
        /* Reads and writes fail on an O_PATH descriptor as they do on a closed one. */
        int fd = open("/", O_PATH | O_CLOEXEC);
        if (fd >= STDIO_COUNT) close(fd);
        if (fd < 0 || fd >= STDIO_COUNT) return;
        placeholders[placeholder_count++] = fd;
    }
}

void stdio_guard_end(void) {
    while (placeholder_count) close(placeholders[--placeholder_count]);
    release_lock();
}

void fd_close(int fd) {
    if (fd >= STDIO_COUNT) {
        close(fd);
    } else if (fd >= 0) {
        enter();
        close(fd);
        release_lock();
    }
}

int fd_move_above_stdio(int fd) {
    if (fd < 0 || fd >= STDIO_COUNT) return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDIO_COUNT), error = errno;
    fd_close(fd);
    errno = error == EINVAL ? EMFILE : error;
    return moved;
}

int fd_replace(int fd, int opened_fd) {
    if (opened_fd < 0) return errno;
    if (opened_fd == fd) return 0;
    int error = dup3(opened_fd, fd, O_CLOEXEC) < 0 ? errno : 0;
    close(opened_fd);
    return error;
}
