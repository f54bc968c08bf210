/* Reads and writes a descriptor without waiting, raising SIGPIPE or changing its flags.
 *
 * O_NONBLOCK belongs to the open file description, which stdio and other processes may share. So a
 * blocking socket is used with MSG_DONTWAIT, and a blocking pipe or terminal through a private
 * description. Where none can be opened, each transfer is preceded by a poll and limited to a size
 * that cannot block. */
#ifndef ISOLATE_IO_CHANNEL_H
#define ISOLATE_IO_CHANNEL_H

#include <stdint.h>
#include <sys/uio.h>

typedef enum fd_kind : uint8_t {
    FD_SOCKET,
    FD_LISTENER,
    FD_PIPE,
    FD_TERMINAL,
    FD_FILE,
    FD_DEVICE
} fd_kind;

typedef struct fd_traits {
    fd_kind kind;
    bool is_blocking;
    bool has_records; /* a socket from which a read returns one datagram or packet */
    bool is_read_only, is_write_only;
} fd_traits;

/* Returns 0 or an errno. */
[[nodiscard]] int fd_get_traits(int fd, fd_traits *traits);

/* Whether `fd` is ready now for the poll(2) `events`, or has an error. */
bool fd_is_ready(int fd, short events);

typedef struct io_channel {
    int fd;         /* for readiness; -1 once it is released */
    int private_fd; /* a non-blocking description of the same pipe or terminal, or -1 */
    fd_traits traits;
} io_channel;

/* Takes ownership of `fd`. */
io_channel channel_open(int fd, fd_traits traits);

/* Returns ownership of the descriptor to the caller. */
int channel_release(io_channel *);

/* These return the bytes transferred or a negated errno, which is -EAGAIN if it would block. */
ssize_t channel_read(const io_channel *, char *bytes, size_t capacity);
ssize_t channel_write(const io_channel *, const struct iovec *segments, int segment_count);

#endif
