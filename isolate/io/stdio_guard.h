/* Keeps the descriptors of Cay and libuv above 2 while standard descriptors are closed. Any thread.
 *
 * libuv aborts when it closes a descriptor below 3, and a socket at 1 would receive the program's
 * printf output. */
#ifndef ISOLATE_IO_STDIO_GUARD_H
#define ISOLATE_IO_STDIO_GUARD_H

#include <unistd.h>

/* Occupies the standard descriptors that are closed, until stdio_guard_end. One thread at a time
 * is between the two calls. */
void stdio_guard_begin(void);
void stdio_guard_end(void);

/* Closes `fd` unless it is negative. It never frees a standard descriptor during a guard. */
void fd_close(int fd);

/* Takes the result of a call that opens a descriptor, and returns one above 2 or else -1 with
 * errno set. */
int fd_move_above_stdio(int fd);

/* Moves `opened_fd`, the result of a call that opens a descriptor, to `fd`. Returns 0 or an errno.
 */
[[nodiscard]] int fd_replace(int fd, int opened_fd);

#endif
