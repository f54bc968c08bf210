/* Descriptor readiness, on the isolate's libuv loop or, for a lightweight one, the shared poller.
 *
 * uv_poll_init sets O_NONBLOCK on its descriptor, so blocking ones go into a nested epoll set. */
#include "isolate/io/source.h"

#include "isolate/io/event_loop.h"
#include "isolate/io/poller.h"
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <uv.h>

typedef struct source_handle {
    union {
        uv_handle_t any;
        uv_poll_t poll;
        uv_idle_t idle; /* for a file, which cannot be polled and is always ready */
    };
} source_handle;

static_assert((int)CAY_READABLE == UV_READABLE && (int)CAY_WRITABLE == UV_WRITABLE,
              "events pass to and from libuv unchanged");

constexpr int EPOLL_BATCH_SIZE = 256;

cay_status source_new(isolate *self, const source_kind *kind, size_t size, void *context,
                      source **created) {
    uv_loop_t *loop;
    task *pending;
    cay_status status = self->lightweight ? CAY_OK : isolate_uv_loop(self, &loop);
    if (!status) status = task_new(self, &kind->task, size, nullptr, context, &pending);
    if (!status) *created = (source *)pending;
    return status;
}

static void dispatch_events(source *target, int events) {
    isolate *self = current_isolate;
    if (event_loop_admits(self, &target->round))
        ((const source_kind *)target->task.kind)->ready(self, target, events);
}

bool source_may_continue(isolate *self) {
    return self->lightweight ? isolate_may_call(self) : event_loop_may_continue(self);
}

static bool on_watch_ready(isolate *self, void *context, int events) {
    source *target = context;
    uint64_t id = target->task.id;
    target->is_input_drained = false;
    ((const source_kind *)target->task.kind)->ready(self, target, events);
    return events == CAY_READABLE && task_find(self, id) && target->is_input_drained;
}

/* Blocking descriptors. */

static void on_epoll_set_ready(uv_poll_t *poll, int, int) {
    struct epoll_event batch[EPOLL_BATCH_SIZE];
    int epoll_fd = -1;
    uv_fileno((uv_handle_t *)poll, &epoll_fd);
    int count = epoll_wait(epoll_fd, batch, EPOLL_BATCH_SIZE, 0);
    for (int i = 0; i < count; i++) {
        /* An earlier callback of this batch may have freed the source. */
        source *target = (source *)task_find(current_isolate, batch[i].data.u64);
        if (!target) continue;
        uint32_t flags = batch[i].events;
        int events = (flags & (EPOLLIN | EPOLLERR | EPOLLHUP) ? CAY_READABLE : 0) |
                     (flags & (EPOLLOUT | EPOLLERR | EPOLLHUP) ? CAY_WRITABLE : 0);
        if (events & target->events) dispatch_events(target, events & target->events);
    }
}

/* Returns 0 or an errno. */
static int control_epoll_set(isolate *self, const source *waiter, int operation) {
    uint32_t flags = (waiter->events & CAY_READABLE ? EPOLLIN : 0) |
                     (waiter->events & CAY_WRITABLE ? EPOLLOUT : 0);
    /* A hang-up cannot be masked, so with no events it is reported only once. */
    struct epoll_event event = {.events = flags ? flags : EPOLLONESHOT,
                                .data.u64 = waiter->task.id};
    int epoll_fd = event_loop_get_epoll_set(self, on_epoll_set_ready);
    return epoll_fd < 0 || epoll_ctl(epoll_fd, operation, waiter->fd, &event) ? errno : 0;
}

/* Non-blocking descriptors and files. */

static void on_poll(uv_poll_t *poll, int status, int events) {
    source *target = poll->data;
    if (unlikely(status)) {
        /* libuv has stopped the handle. The next read or write returns the error. */
        events = target->events;
        uv_poll_start(poll, events, on_poll);
    }
    dispatch_events(target, events);
}

static void on_idle(uv_idle_t *idle) {
    dispatch_events(idle->data, ((source *)idle->data)->events);
}

/* Returns 0 or an errno. */
static int create_handle(isolate *self, source *waiter, bool is_pollable) {
    uv_loop_t *loop;
    source_handle *handle = isolate_uv_loop(self, &loop) ? nullptr : malloc(sizeof *handle);
    if (!handle) return ENOMEM;
    int error = is_pollable ? -uv_poll_init(loop, &handle->poll, waiter->fd) : EPERM;
    if (error == EPERM) error = -uv_idle_init(loop, &handle->idle);
    if (error) {
        free(handle);
        return error;
    }
    handle->any.data = waiter;
    uv_unref(&handle->any); /* the task decides whether the isolate stays alive */
    waiter->handle = handle;
    return 0;
}

/* Returns 0 or an errno. */
static int add_to_loop(isolate *self, source *waiter, bool is_blocking) {
    int error = is_blocking ? control_epoll_set(self, waiter, EPOLL_CTL_ADD) : 0;
    if (!is_blocking || error == EPERM) return create_handle(self, waiter, !is_blocking);
    waiter->in_epoll_set = !error;
    return error;
}

cay_status source_use_descriptor(isolate *self, source *waiter, int fd, bool is_blocking) {
    waiter->fd = fd;
    int error = self->lightweight ? poller_add(self, fd, on_watch_ready, waiter, &waiter->watch)
                                  : add_to_loop(self, waiter, is_blocking);
    return error ? io_error(error, "cannot poll descriptor %d", fd) : CAY_OK;
}

void source_change_events(isolate *self, source *waiter, int events) {
    source_handle *handle = waiter->handle;
    waiter->events = (uint8_t)events;
    if (self->lightweight)
        poller_set_events(waiter->watch, events);
    else if (waiter->in_epoll_set)
        control_epoll_set(self, waiter, EPOLL_CTL_MOD);
    else if (handle->any.type == UV_POLL)
        uv_poll_start(&handle->poll, events, on_poll);
    else if (events)
        uv_idle_start(&handle->idle, on_idle);
    else
        uv_idle_stop(&handle->idle);
    isolate_schedule(self, 0); /* libuv updates the kernel's set when it next runs */
}

void source_register_after_fork(isolate *self, task *pending) {
    const source *waiter = (source *)pending;
    if (waiter->in_epoll_set) control_epoll_set(self, waiter, EPOLL_CTL_ADD);
}

static void free_handle(uv_handle_t *handle) { free(handle); }

void source_close(isolate *self, task *pending) {
    source *waiter = (source *)pending;
    if (waiter->in_epoll_set) control_epoll_set(self, waiter, EPOLL_CTL_DEL);
    if (waiter->handle && self->lightweight) poller_remove(waiter->watch);
    if (waiter->handle && !self->lightweight) uv_close(&waiter->handle->any, free_handle);
    waiter->in_epoll_set = false;
    waiter->handle = nullptr;
    waiter->events = 0;
}
