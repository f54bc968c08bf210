/* The native side of a resource that holds a file descriptor. */
#ifndef ISOLATE_IO_DESCRIPTOR_H
#define ISOLATE_IO_DESCRIPTOR_H

#include "isolate/io/channel.h"
#include "isolate/io/stream_buffers.h"
#include <sys/types.h>

/* Isolates may share one. */
typedef struct descriptor {
    int fd; /* atomic; -1 once a stream has taken it, which never happens to a listener */
    fd_traits traits;
    bool is_accepting; /* atomic; an I/O thread is in accept4 on this blocking listener */

    /* Of a detached stream. They belong to whoever takes `fd`. */
    read_buffer unread;
    write_queue queued;
    cay_transport *transport;

    pid_t path_owner; /* a forked child leaves the path to its parent */
    char path[];      /* of a Unix listener, removed when it closes; or empty */
} descriptor;

/* These two take ownership of `fd`, and close it after an error. `path` may be nullptr. */

/* Returns nullptr, with the detail set, if memory is short. */
descriptor *descriptor_new(int fd, fd_traits traits, const char *path);

/* Allocates, so it may unwind. */
[[nodiscard]] cay_status descriptor_create_resource(int fd, fd_traits traits, const char *path,
                                                    cay_resource **resource);

/* As descriptor_create_resource, for the result of descriptor_new. */
[[nodiscard]] cay_status descriptor_wrap(descriptor *, cay_resource **resource);

/* The descriptor that a resource holds, and its fd at this moment. `call` names the caller. */
[[nodiscard]] cay_status descriptor_find(const char *call, const cay_resource *, descriptor **found,
                                         int *fd);

/* As descriptor_find, and leaves the resource empty unless descriptor_restore follows. */
[[nodiscard]] cay_status descriptor_take(const char *call, const cay_resource *, descriptor **found,
                                         int *fd);
void descriptor_restore(descriptor *, int fd);

#endif
