/* An isolate's libuv loop. Senders wake it through an eventfd, since uv_async_send can make its
 * receiver spin on a preempted sender. Cay's own callbacks run between uv_run calls. */
#include "isolate/io/event_loop.h"
#include "isolate/io/descriptor_pressure.h"
#include "isolate/io/io_error.h"
#include "isolate/io/stream_buffers.h"
#include "isolate/io/uv_loop_init.h"
#include "isolate/run_loop.h"
#include "isolate/task/task.h"

#include "base/exception.h"
#include "isolate/dispatch.h"
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <uv.h>

/* How long a busy isolate goes without looking for I/O, which takes a system call. */
constexpr uint64_t POLL_INTERVAL = CAY_US(20);

typedef struct event_loop {
    uv_loop_t uv;
    uv_poll_t wake_poll; /* referenced, or libuv would not poll a loop that has nothing else */
    uv_poll_t epoll_set_poll;
    uv_prepare_t before_poll;
    uv_timer_t park_timer;
    int wake_fd;
    int epoll_set_fd; /* -1 until first needed */
    bool running;
    uint64_t sleep_until; /* 0 unless this uv_run may sleep */
    uint64_t polled_at;

    /* A poll that has a deadline may be interrupted. The kernel would list the same descriptors
     * first again, so each is served once in a round, which lasts until a poll completes. */
    uint64_t deadline, round;
    bool served, skipped, interrupted; /* in this poll */
} event_loop;

static void drain_wake_fd(uv_poll_t *poll, int, int) {
    eventfd_t count;
    eventfd_read(((event_loop *)poll->data)->wake_fd, &count);
}

static void do_nothing(uv_timer_t *) {}

/* libuv runs timers and deferred callbacks before it polls, and they may make work, so the decision
 * to sleep is taken here, at the last moment. */
static void prepare_to_park(uv_prepare_t *) {
    isolate *self = current_isolate;
    event_loop *loop = self->loop;
    bool has_wake_poll = uv_is_active((uv_handle_t *)&loop->wake_poll);
    store_relaxed(&self->active_io,
                  loop->uv.active_handles - has_wake_poll + loop->uv.active_reqs.count);
    if (!loop->sleep_until) return;
    ports_arm_all(self);
    waker_prepare_park(self->waker, WAKER_IN_LOOP);
    uint64_t deadline = min_u64(loop->sleep_until, timers_next(self)), now = cay_now();
    loop->polled_at = now;
    if (self->active || deadline <= now || isolate_has_work(self) || !isolate_is_kept_alive(self)) {
        uv_stop(&loop->uv);
    } else if (deadline != CAY_FOREVER) {
        uv_update_time(&loop->uv);
        uv_timer_start(&loop->park_timer, do_nothing, (deadline - now - 1) / CAY_MS(1) + 1, 0);
    }
}

cay_status event_loop_refused(int error) {
    cay_status status = io_error(error, "cannot create an event loop");
    return status == CAY_NO_DESCRIPTORS ? status : CAY_NO_MEMORY;
}

static cay_status open_loop(event_loop *loop) {
    int error = init_uv_loop(&loop->uv, &loop->wake_fd);
    if (descriptor_pressure_reclaim(error)) error = init_uv_loop(&loop->uv, &loop->wake_fd);
    if (error) return event_loop_refused(error);
    error = -uv_poll_init(&loop->uv, &loop->wake_poll, loop->wake_fd);
    if (!error) return CAY_OK;
    uv_loop_close(&loop->uv);
    close(loop->wake_fd);
    return event_loop_refused(error);
}

cay_status isolate_uv_loop(isolate *self, uv_loop_t **uv) {
    cay_status status = isolate_check_open(self);
    if (status) return status;
    if (!self->loop) {
        event_loop *loop = calloc(1, sizeof *loop);
        status = loop ? open_loop(loop) : event_loop_refused(ENOMEM);
        if (status) {
            free(loop);
            return status;
        }
        loop->deadline = CAY_FOREVER;
        loop->round = 1;
        loop->epoll_set_fd = -1;
        loop->wake_poll.data = loop;
        uv_poll_start(&loop->wake_poll, UV_READABLE, drain_wake_fd);
        uv_prepare_init(&loop->uv, &loop->before_poll);
        uv_prepare_start(&loop->before_poll, prepare_to_park);
        uv_unref((uv_handle_t *)&loop->before_poll);
        uv_timer_init(&loop->uv, &loop->park_timer);
        uv_unref((uv_handle_t *)&loop->park_timer);
        self->loop = loop;
        if (!self->host) waker_set_wake_fd(self->waker, loop->wake_fd);
    }
    *uv = &self->loop->uv;
    return CAY_OK;
}

cay_status cay_loop(uv_loop_t **loop) {
    isolate *self = ISOLATE_OR_ABORT();
    if (!loop) return NULL_ARGUMENT(loop);
    cay_status status = isolate_uv_loop(self, loop);
    if (status) return status;
    /* The caller is about to start handles, whose timeouts count from the loop's cached time. */
    uv_update_time(*loop);
    isolate_schedule(self, 0);
    return CAY_OK;
}

bool event_loop_alive(isolate *self) {
    uv_handle_t *wake_poll = (uv_handle_t *)&self->loop->wake_poll;
    uv_unref(wake_poll);
    bool alive = uv_loop_alive(&self->loop->uv);
    uv_ref(wake_poll);
    return alive;
}

typedef struct uv_run_arguments {
    uv_loop_t *loop;
    uv_run_mode mode;
} uv_run_arguments;

static void call_uv_run(void *context) {
    const uv_run_arguments *arguments = context;
    uv_run(arguments->loop, arguments->mode);
}

/* Nothing may unwind through libuv, so its callbacks start with no guard. */
static void run_loop(isolate *self, uv_run_mode mode) {
    event_loop *loop = self->loop;
    if (loop->running) return;
    struct guard *guard = self->failure.guard;
    self->failure.guard = nullptr;
    self->failure.depth++;
    loop->running = true;
    cay_pool pool = cay_pool_push();
    /* An exception has passed through libuv, which leaves its queues pointing at dead frames. */
    if (!exception_try(call_uv_run, &(uv_run_arguments){&loop->uv, mode}))
        error_abort("a raw libuv callback threw an exception; see cay_guarded (%s)",
                    cay_error_detail());
    cay_pool_pop(pool);
    loop->running = false;
    self->failure.depth--;
    self->failure.guard = guard;
}

void event_loop_poll(isolate *self, uint64_t deadline) {
    event_loop *loop = self->loop;
    if (loop->running) return;
    loop->deadline = deadline;
    do {
        loop->served = loop->skipped = loop->interrupted = false;
        run_loop(self, UV_RUN_NOWAIT);
        loop->round += !loop->interrupted;
    } while (loop->skipped && !loop->served);
    loop->deadline = CAY_FOREVER;
}

void event_loop_poll_if_due(isolate *self, uint64_t deadline) {
    uint64_t now = cay_now();
    if (now - self->loop->polled_at < POLL_INTERVAL || now >= deadline) return;
    self->loop->polled_at = now;
    event_loop_poll(self, deadline);
}

static bool is_overdue(const event_loop *loop) {
    return loop->deadline != CAY_FOREVER && cay_now() >= loop->deadline;
}

bool event_loop_admits(isolate *self, uint64_t *round) {
    event_loop *loop = self->loop;
    if (!isolate_may_call(self)) return false;
    if (loop->deadline == CAY_FOREVER) return true;
    if (*round == loop->round) {
        loop->skipped = true;
        return false;
    }
    loop->interrupted = loop->served && is_overdue(loop);
    if (loop->interrupted) return false;
    *round = loop->round;
    return loop->served = true;
}

bool event_loop_may_continue(isolate *self) {
    return isolate_may_call(self) && !is_overdue(self->loop);
}

int event_loop_get_epoll_set(isolate *self, uv_poll_cb on_ready) {
    event_loop *loop = self->loop;
    if (loop->epoll_set_fd >= 0) return loop->epoll_set_fd;
    int fd = OPEN_DESCRIPTOR(epoll_create1(EPOLL_CLOEXEC));
    if (fd < 0) return -1;
    int error = -uv_poll_init(&loop->uv, &loop->epoll_set_poll, fd);
    if (error) {
        close(fd);
        errno = error;
        return -1;
    }
    uv_poll_start(&loop->epoll_set_poll, UV_READABLE, on_ready);
    uv_unref((uv_handle_t *)&loop->epoll_set_poll);
    return loop->epoll_set_fd = fd;
}

void event_loop_sleep(isolate *self, uint64_t deadline) {
    event_loop *loop = self->loop;
    loop->sleep_until = deadline;
    run_loop(self, UV_RUN_ONCE);
    loop->sleep_until = 0;
    uv_timer_stop(&loop->park_timer);
    waker_cancel_park(self->waker);
}

int event_loop_descriptor(isolate *self) {
    return self->loop->running ? -1 : uv_backend_fd(&self->loop->uv);
}

uint64_t event_loop_timeout(isolate *self) {
    if (self->loop->running) return CAY_FOREVER;
    uv_update_time(&self->loop->uv);
    int milliseconds = uv_backend_timeout(&self->loop->uv);
    return milliseconds < 0 ? CAY_FOREVER : CAY_MS(milliseconds);
}

void event_loop_reset_after_fork(isolate *self) {
    event_loop *loop = self->loop;
    int error = fork_uv_loop(&loop->uv, loop->wake_fd);
    if (!error && loop->epoll_set_fd >= 0)
        error = fd_replace(loop->epoll_set_fd, epoll_create1(EPOLL_CLOEXEC));
    if (error)
        isolate_request_termination(self,
                                    task_result_new(event_loop_refused(error), cay_error_detail()));
}

static void close_handle(uv_handle_t *handle, void *) {
    if (!uv_is_closing(handle)) uv_close(handle, nullptr);
}

void event_loop_close(isolate *self) {
    event_loop *loop = self->loop;
    if (!self->host) waker_set_wake_fd(self->waker, -1);
    /* Close callbacks may open further handles. */
    do {
        uv_walk(&loop->uv, close_handle, nullptr);
        run_loop(self, UV_RUN_ONCE);
    } while (uv_loop_close(&loop->uv) == UV_EBUSY);
    close(loop->wake_fd);
    fd_close(loop->epoll_set_fd);
    input_scratch_free();
    free(loop);
    self->loop = nullptr;
}
