/* Collects garbage when descriptors run short, since unreachable resources may hold them. */
#ifndef ISOLATE_IO_DESCRIPTOR_PRESSURE_H
#define ISOLATE_IO_DESCRIPTOR_PRESSURE_H

#include "isolate/io/stdio_guard.h"
#include <errno.h>

/* Any thread. A resource has acquired (+1) or released (-1) a descriptor. */
void descriptor_pressure_count(int change);

/* The other two run on an isolate. They may collect, and never unwind. */

/* Collects ahead of a shortage, so that the program's own system calls succeed too. `fd` was just
 * opened, so it approximates the number of descriptors in use. */
void descriptor_pressure_check(int fd);

/* Collects if `error` is a shortage of descriptors, and returns whether that closed any. Preserves
 * errno. */
bool descriptor_pressure_reclaim(int error);

/* Evaluates `call`, which opens a descriptor, and repeats it after a shortage has been relieved. */
#define OPEN_DESCRIPTOR(call)                                                                      \
    ({                                                                                             \
        int opened_fd = (call);                                                                    \
        if (opened_fd < 0 && descriptor_pressure_reclaim(errno)) opened_fd = (call);               \
        fd_move_above_stdio(opened_fd);                                                            \
    })

#endif
