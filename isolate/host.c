/* Pumps an attached isolate. While the host has the thread, the isolate counts as parked: its ports
 * are armed, and a wake-up reaches the host through the descriptor and the wake callback. */
#include "isolate/dispatch.h"
#include "isolate/io/event_loop.h"
#include "isolate/io/stdio_guard.h"
#include "isolate/lifecycle.h"
#include "isolate/run_loop.h"
#include "isolate/task/task.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* The host polls an epoll set of the isolate's own rather than libuv's. It outlives the loop, and
 * can leave out I/O that no pump could serve now, which would keep the host spinning. */
typedef struct host_descriptor {
    int epoll_fd;
    int wake_fd;
    int loop; /* libuv's descriptor while it is in the set, else -1 */
} host_descriptor;

static bool add_to_epoll(const host_descriptor *descriptors, int descriptor) {
    return !epoll_ctl(descriptors->epoll_fd, EPOLL_CTL_ADD, descriptor,
                      &(struct epoll_event){.events = EPOLLIN});
}

static cay_status open_descriptor(isolate *self) {
    host_descriptor *descriptors = malloc(sizeof *descriptors);
    if (!descriptors) return event_loop_refused(ENOMEM);
    descriptors->loop = -1;
    descriptors->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    descriptors->wake_fd = descriptors->epoll_fd < 0 ? -1 : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    self->host->descriptor = descriptors;
    if (descriptors->wake_fd < 0 || !add_to_epoll(descriptors, descriptors->wake_fd)) {
        int error = errno;
        host_close(self);
        return event_loop_refused(error);
    }
    waker_set_wake_fd(self->waker, descriptors->wake_fd);
    return CAY_OK;
}

void host_close(isolate *self) {
    host_descriptor *descriptors = self->host->descriptor;
    if (!descriptors) return;
    waker_set_wake_fd(self->waker, -1);
    if (descriptors->epoll_fd >= 0) close(descriptors->epoll_fd);
    if (descriptors->wake_fd >= 0) close(descriptors->wake_fd);
    free(descriptors);
    self->host->descriptor = NULL;
}

/* Adds or removes libuv's descriptor. Returns false if epoll_ctl fails: the host must then poll. */
static bool update_io_polling(isolate *self) {
    host_descriptor *descriptors = self->host->descriptor;
    int loop_fd = isolate_polls_io(self) ? event_loop_descriptor(self) : -1;
    if (!descriptors || descriptors->loop == loop_fd) return true;
    if (descriptors->loop >= 0 && self->loop)
        epoll_ctl(descriptors->epoll_fd, EPOLL_CTL_DEL, descriptors->loop, NULL);
    descriptors->loop = loop_fd >= 0 && add_to_epoll(descriptors, loop_fd) ? loop_fd : -1;
    return descriptors->loop == loop_fd;
}

static isolate *require_attached(isolate *self, const char *function) {
    if (!self->host) error_abort("%s needs an isolate made by cay_attach", function);
    return self;
}

static bool should_end(isolate *self) {
    return self->ending || (self->stopping && isolate_is_finished(self));
}

void host_pump_by(isolate *self, uint64_t deadline) {
    if (deadline < self->host->deadline) waker_wake(self->waker);
}

/* Sets WAKER_IN_HOST and returns the next pump deadline. */
static uint64_t prepare_host_park(isolate *self) {
    if (self->closed) return CAY_FOREVER;
    ports_arm_all(self);
    waker_prepare_park(self->waker, WAKER_IN_HOST);
    /* Only the outermost pump can end it; until then a nested loop has nothing to do. */
    if (should_end(self)) return self->failure.depth ? CAY_FOREVER : 0;
    if (isolate_has_work(self)) return 0;
    uint64_t deadline = min_u64(isolate_get_next_deadline(self), isolate_get_idle_work_time(self));
    if (!update_io_polling(self)) deadline = min_u64(deadline, deadline_after(CAY_MS(1)));
    if (isolate_polls_io(self))
        deadline = min_u64(deadline, deadline_after(event_loop_timeout(self)));
    return deadline;
}

void host_resume(isolate *self) {
    uint64_t deadline = prepare_host_park(self);
    if (!deadline)
        waker_wake(self->waker);
    else
        host_pump_by(self, deadline);
}

uint64_t cay_pump_timeout(void) {
    isolate *self = require_attached(ISOLATE_OR_ABORT(), __func__);
    uint64_t deadline = self->host->deadline = prepare_host_park(self), now = cay_now();
    if (deadline == CAY_FOREVER) return CAY_FOREVER;
    return deadline > now ? deadline - now : 0;
}

cay_status cay_pump_descriptor(int *descriptor) {
    isolate *self = require_attached(ISOLATE_OR_ABORT(), __func__);
    if (!descriptor) return NULL_ARGUMENT(descriptor);
    cay_status status = self->host->descriptor ? CAY_OK : open_descriptor(self);
    if (!self->host->descriptor) return status;
    *descriptor = self->host->descriptor->epoll_fd;
    /* An earlier wake-up had no descriptor to reach. */
    host_resume(self);
    return CAY_OK;
}

static void run_ready_callbacks(isolate *self, uint64_t deadline) {
    isolate_collect_events(self);
    if (isolate_polls_io(self)) event_loop_poll(self, deadline);
    isolate_run_iteration(self, deadline);
    while (!self->ending && isolate_has_work(self) && cay_now() < deadline) {
        if (isolate_polls_io(self)) event_loop_poll_if_due(self, deadline);
        isolate_run_iteration(self, deadline);
    }
    while (!self->ending && !isolate_has_work(self)) {
        uint64_t due = isolate_get_idle_work_time(self), now = cay_now();
        if (due > now) break;
        isolate_run_idle_work(self);
        if (cay_now() >= min_u64(deadline, timers_next(self))) break;
    }
}

cay_status cay_pump(uint64_t budget) {
    isolate *self = require_attached(ISOLATE_OR_ABORT(), __func__);
    eventfd_t wake_count;
    if (self->host->descriptor) eventfd_read(self->host->descriptor->wake_fd, &wake_count);
    if (!self->closed) {
        /* The host's frames lie between here and any guard outside. */
        isolate_failure *failure = &self->failure;
        struct guard *guard = failure->guard;
        failure->guard = NULL;
        failure->depth++;
        waker_cancel_park(self->waker);
        bool with_host = self->with_host;
        store_relaxed(&self->with_host, false);
        run_ready_callbacks(self, deadline_after(budget));
        store_relaxed(&self->with_host, with_host);
        failure->depth--;
        failure->guard = guard;

        if (!failure->depth && should_end(self)) {
            isolate_close(self);
            self->host->on_closed(self);
        }
        /* The host asks for a new timeout after each pump. */
        self->host->deadline = 1;
        host_resume(self);
    }
    return self->ending ? isolate_report_end(self) : CAY_OK;
}

bool cay_has_work(void) {
    isolate *self = ISOLATE_OR_ABORT();
    return !self->closed && isolate_is_kept_alive(self);
}

void host_reset_after_fork(isolate *self) {
    host_descriptor *descriptors = self->host->descriptor;
    if (!descriptors) return;
    descriptors->loop = -1;
    int error = fd_replace(descriptors->epoll_fd, epoll_create1(EPOLL_CLOEXEC));
    if (!error) error = fd_replace(descriptors->wake_fd, eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!error && add_to_epoll(descriptors, descriptors->wake_fd)) return;
    task_result failure =
        task_result_new(event_loop_refused(error ? error : errno), cay_error_detail());
    host_close(self);
    isolate_request_termination(self, failure);
}
