/* Initializes a libuv loop without letting libuv abort or leak at the descriptor limit. Any thread.
 */
#ifndef ISOLATE_IO_UV_LOOP_INIT_H
#define ISOLATE_IO_UV_LOOP_INIT_H

struct uv_loop_s;

/* Also opens a non-blocking eventfd with which to wake the loop. All the descriptors are above 2.
 * Returns 0 or an errno. */
[[nodiscard]] int init_uv_loop(struct uv_loop_s *loop, int *wake_fd);

/* In a forked child: gives the loop and `wake_fd` kernel objects of their own. Returns 0 or an
 * errno. */
[[nodiscard]] int fork_uv_loop(struct uv_loop_s *loop, int wake_fd);

#endif
