/* Reports the readiness of a descriptor that the program owns. */
#include "isolate/io/source.h"
#include <errno.h>
#include <fcntl.h>

typedef struct descriptor_watch {
    source source;
    cay_ready *ready;
    int ready_events;
} descriptor_watch;

static void run_callback(void *context) {
    const descriptor_watch *watch = context;
    ISOLATE_NAME_CALLBACK(current_isolate, watch->ready);
    watch->ready(watch->ready_events, watch->source.task.context);
}

static void on_ready(isolate *self, source *target, int events) {
    ((descriptor_watch *)target)->ready_events = events;
    isolate_call(self, run_callback, target);
}

/* It has no deadline. A `tick` makes cay_cancel free it with no completion, as for a timer. */
static void ignore_deadline(isolate *, task *) {}

static const source_kind watch_kind = {.task = {.cancel = source_close,
                                                .tick = ignore_deadline,
                                                .on_fork = source_register_after_fork,
                                                .unref_on_stop = true},
                                       .ready = on_ready};

cay_status cay_watch_descriptor(int fd, int events, cay_ready *ready, void *context,
                                cay_task *handle) {
    isolate *self = ISOLATE_OR_ABORT();
    if (!ready) return NULL_ARGUMENT(ready);
    if (!events || events & ~(CAY_READABLE | CAY_WRITABLE))
        return error_set(CAY_INVALID, "%s: `events` is %d, not CAY_READABLE, CAY_WRITABLE or both",
                         __func__, events);
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0) return io_error(errno, "%s: `fd` is %d", __func__, fd);
    source *created;
    cay_status status = source_new(self, &watch_kind, sizeof(descriptor_watch), context, &created);
    if (status) return status;
    ((descriptor_watch *)created)->ready = ready;
    status = source_use_descriptor(self, created, fd, !(flags & O_NONBLOCK));
    if (status) {
        task_free(self, &created->task);
        return status;
    }
    source_set_events(self, created, events);
    return task_return_handle(&created->task, handle);
}
