/* Process-wide threads for system calls that block. Any thread.
 *
 * A thread starts when none is idle, and exits after a second without work. libuv's pool does not
 * serve: it has four threads for the whole process, aborts if it cannot start them, and makes
 * exit(3) wait for a stalled call. */
#ifndef ISOLATE_IO_IO_POOL_H
#define ISOLATE_IO_IO_POOL_H

#include <cay/status.h>
#include <sys/queue.h>

/* Calls that wait for the network have their own threads, so that they cannot delay files. */
typedef enum io_pool_id { IO_POOL_FILES, IO_POOL_NETWORK, IO_POOL_COUNT } io_pool_id;

typedef struct io_work {
    STAILQ_ENTRY(io_work) link;
    void (*run)(struct io_work *);
} io_work;

/* Fails only if the pool has no thread and cannot start one. */
[[nodiscard]] cay_status io_pool_submit(io_pool_id, io_work *);

/* Ends the idle threads now, and the others when they next have no work. */
void io_pool_trim(void);

#endif
