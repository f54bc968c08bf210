/* Reads and writes a descriptor without waiting, raising SIGPIPE or changing its flags. */
#include "isolate/io/channel.h"

#include "base/arithmetic.h"
#include "isolate/io/stdio_guard.h"
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

/* A terminal that polls as writable accepts this much, as a pipe does PIPE_BUF. */
constexpr size_t TERMINAL_WRITE_BYTES = 256;
constexpr int SEND_FLAGS = MSG_DONTWAIT | MSG_NOSIGNAL;

static fd_kind get_kind(int fd, mode_t mode) {
    if (S_ISFIFO(mode)) return FD_PIPE;
    if (S_ISREG(mode) || S_ISBLK(mode)) return FD_FILE;
    if (!S_ISSOCK(mode)) return isatty(fd) ? FD_TERMINAL : FD_DEVICE;
    int is_listening = 0;
    getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &is_listening, &(socklen_t){sizeof is_listening});
    return is_listening ? FD_LISTENER : FD_SOCKET;
}

int fd_get_traits(int fd, fd_traits *traits) {
    struct stat status;
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || fstat(fd, &status)) return errno;
    *traits = (fd_traits){.kind = get_kind(fd, status.st_mode),
                          .is_blocking = !(flags & O_NONBLOCK),
                          .is_read_only = (flags & O_ACCMODE) == O_RDONLY,
                          .is_write_only = (flags & O_ACCMODE) == O_WRONLY};
    int type = SOCK_STREAM;
    if (S_ISSOCK(status.st_mode))
        getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    traits->has_records = type != SOCK_STREAM;
    return 0;
}

bool fd_is_ready(int fd, short events) {
    return poll(&(struct pollfd){.fd = fd, .events = events}, 1, 0) > 0;
}

static bool is_same_terminal(int fd, int other_fd) {
    unsigned device, other_device;
    return !ioctl(fd, TIOCGDEV, &device) && !ioctl(other_fd, TIOCGDEV, &other_device) &&
           device == other_device;
}

static int reopen_nonblocking(int fd, fd_traits traits) {
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    int access = traits.is_read_only ? O_RDONLY : traits.is_write_only ? O_WRONLY : O_RDWR;
    int private_fd = fd_move_above_stdio(open(path, access | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    if (private_fd < 0 || traits.kind == FD_PIPE || is_same_terminal(fd, private_fd))
        return private_fd;
    close(private_fd); /* reopening a pseudoterminal master creates another */
    return -1;
}

io_channel channel_open(int fd, fd_traits traits) {
    bool can_reopen = traits.is_blocking && (traits.kind == FD_PIPE || traits.kind == FD_TERMINAL);
    return (io_channel){fd, can_reopen ? reopen_nonblocking(fd, traits) : -1, traits};
}

int channel_release(io_channel *channel) {
    int fd = channel->fd;
    fd_close(channel->private_fd);
    channel->fd = channel->private_fd = -1;
    return fd;
}

static ssize_t get_result(ssize_t count) {
    return count >= 0 ? count : errno == EINTR ? -EAGAIN : -errno;
}

static bool may_block(const io_channel *channel) {
    return channel->traits.is_blocking && channel->traits.kind != FD_FILE &&
           channel->private_fd < 0;
}

static int get_transfer_fd(const io_channel *channel) {
    return channel->private_fd < 0 ? channel->fd : channel->private_fd;
}

ssize_t channel_read(const io_channel *channel, char *bytes, size_t capacity) {
    if (channel->traits.kind == FD_SOCKET)
        return get_result(recv(channel->fd, bytes, capacity, MSG_DONTWAIT));
    if (may_block(channel) && !fd_is_ready(channel->fd, POLLIN)) return -EAGAIN;
    return get_result(read(get_transfer_fd(channel), bytes, capacity));
}

/* write(2) has no MSG_NOSIGNAL, so SIGPIPE is blocked for this thread and consumed if raised. */
static ssize_t write_without_sigpipe(int fd, const struct iovec *segments, int segment_count) {
    sigset_t sigpipe, previous_mask;
    sigemptyset(&sigpipe);
    sigaddset(&sigpipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &sigpipe, &previous_mask);
    ssize_t written = get_result(writev(fd, segments, segment_count));
    if (written == -EPIPE) sigtimedwait(&sigpipe, nullptr, &(struct timespec){});
    if (!sigismember(&previous_mask, SIGPIPE))
        pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
    return written;
}

/* send(2) is cheaper than sendmsg(2) by more than the cost of copying a few small segments. */
static ssize_t send_segments(int fd, const struct iovec *segments, int segment_count) {
    if (segment_count == 1) return send(fd, segments->iov_base, segments->iov_len, SEND_FLAGS);
    char coalesced[1024];
    size_t length = 0;
    int index = 0;
    for (; index < segment_count && segments[index].iov_len <= sizeof coalesced - length; index++) {
        memcpy(coalesced + length, segments[index].iov_base, segments[index].iov_len);
        length += segments[index].iov_len;
    }
    if (index == segment_count) return send(fd, coalesced, length, SEND_FLAGS);
    struct msghdr message = {.msg_iov = (struct iovec *)segments,
                             .msg_iovlen = (size_t)segment_count};
    return sendmsg(fd, &message, SEND_FLAGS);
}

ssize_t channel_write(const io_channel *channel, const struct iovec *segments, int segment_count) {
    fd_kind kind = channel->traits.kind;
    if (kind == FD_SOCKET) return get_result(send_segments(channel->fd, segments, segment_count));
    if (!may_block(channel))
        return write_without_sigpipe(get_transfer_fd(channel), segments, segment_count);
    if (!fd_is_ready(channel->fd, POLLOUT)) return -EAGAIN;
    struct iovec first = *segments;
    if (kind != FD_DEVICE) /* a device may take one write as one packet */
        first.iov_len = min_u64(first.iov_len, kind == FD_PIPE ? PIPE_BUF : TERMINAL_WRITE_BYTES);
    return write_without_sigpipe(channel->fd, &first, 1);
}
