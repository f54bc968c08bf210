/* Sources: tasks that wait for a descriptor to be ready. This is the only interface to descriptor
 * readiness. The task table gives sources their generation-checked handles, deadlines and contexts.
 */
#ifndef ISOLATE_IO_SOURCE_H
#define ISOLATE_IO_SOURCE_H

#include "isolate/io/io_error.h"
#include "isolate/task/task.h"

typedef struct source source;

typedef struct source_kind {
    task_kind task; /* its `cancel` calls source_close */
    /* Level-triggered. Runs with no guard, and only when a callback may start. An error or a
     * hang-up is reported as all the events that the source waits for. */
    void (*ready)(isolate *, source *, int events);
} source_kind;

struct source {
    task task;
    uint64_t round; /* see event_loop_admits */
    union {
        struct source_handle *handle; /* libuv frees it later than the source */
        struct poller_watch *watch;   /* in a lightweight isolate */
    };
    int fd;
    uint8_t events;        /* that it waits for: CAY_READABLE and CAY_WRITABLE */
    bool is_input_drained; /* `ready` may set it, to save the shared poller a system call */
    bool in_epoll_set; /* it has no `handle`, and is in the loop's set of blocking descriptors */
};

/* As task_new, and prepares the isolate to poll descriptors. */
[[nodiscard]] cay_status source_new(isolate *, const source_kind *kind, size_t size, void *context,
                                    source **created);

/* Attaches `fd`, with no events yet, and leaves its flags unchanged. `is_blocking` is whether it
 * lacks O_NONBLOCK. It must stay open until source_close. A regular file is always ready. After an
 * error the caller frees the task. */
[[nodiscard]] cay_status source_use_descriptor(isolate *, source *, int fd, bool is_blocking);

void source_change_events(isolate *, source *, int events);

static inline void source_set_events(isolate *self, source *waiter, int events) {
    if (events != waiter->events) source_change_events(self, waiter, events);
}

/* Inside `ready`: whether the source may run one more callback before it returns. */
bool source_may_continue(isolate *);

/* The `on_fork` of a source that goes on polling in the child. */
void source_register_after_fork(isolate *, task *);

/* Detaches the descriptor at once. */
void source_close(isolate *, task *);

#endif
