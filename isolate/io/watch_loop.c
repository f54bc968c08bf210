/* The process-wide libuv loop for signal and path watches, and its notifications to isolates. */
#include "isolate/io/watch_loop.h"

#include "base/fork.h"
#include "base/thread.h"
#include "isolate/io/descriptor_pressure.h"
#include "isolate/io/event_loop.h"
#include "isolate/io/uv_loop_init.h"
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>

constexpr uint64_t REARM_RETRY_DELAY = CAY_MS(10);

typedef struct watch_loop {
    uv_loop_t uv;
    int stop_fd;
    pthread_t thread;
    bool has_thread; /* false in a forked child until the loop proves to be in use */
} watch_loop;

static pthread_mutex_t loop_lock = PTHREAD_MUTEX_INITIALIZER;
static watch_loop *current_loop;

static void acquire_lock(void) { pthread_mutex_lock(&loop_lock); }

static void release_lock(void) { pthread_mutex_unlock(&loop_lock); }

static void register_fork_handlers(void) {
    /* The guard's lock is taken inside this one, so its handlers must be registered first. */
    stdio_guard_begin();
    stdio_guard_end();
    pthread_atfork(acquire_lock, release_lock, release_lock);
    fork_postpone_resume_hook();
}

void watch_loop_lock(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_fork_handlers);
    acquire_lock();
}

static void *run_thread(void *context) {
    watch_loop *loop = context;
    struct pollfd fds[] = {{.fd = uv_backend_fd(&loop->uv), .events = POLLIN},
                           {.fd = loop->stop_fd, .events = POLLIN}};
    for (bool is_current = true; is_current;) {
        poll(fds, 2, -1);
        watch_loop_lock();
        is_current = loop == current_loop;
        if (is_current) uv_run(&loop->uv, UV_RUN_NOWAIT);
        release_lock();
    }
    return nullptr;
}

static void free_loop(watch_loop *loop) {
    uv_loop_close(&loop->uv);
    close(loop->stop_fd);
    free(loop);
}

static cay_status start_thread(watch_loop *loop) {
    thread_options options = {.name = "cay-watch", .block_signals = true};
    cay_status status = thread_start(&loop->thread, &options, run_thread, loop);
    loop->has_thread = !status;
    return status;
}

cay_status watch_loop_get(uv_loop_t **uv) {
    if (!current_loop) {
        watch_loop *loop = calloc(1, sizeof *loop);
        int error = loop ? init_uv_loop(&loop->uv, &loop->stop_fd) : ENOMEM;
        if (error) {
            free(loop);
            return event_loop_refused(error);
        }
        cay_status status = start_thread(loop);
        if (status) {
            free_loop(loop);
            return status;
        }
        current_loop = loop;
    }
    *uv = &current_loop->uv;
    return CAY_OK;
}

void watch_loop_unlock(void) {
    watch_loop *loop = current_loop;
    bool is_unused = loop && !uv_run(&loop->uv, UV_RUN_NOWAIT);
    if (is_unused) current_loop = nullptr;
    if (loop && !is_unused && !loop->has_thread) start_thread(loop);
    release_lock();
    if (!is_unused) return;
    if (loop->has_thread) {
        eventfd_write(loop->stop_fd, 1);
        pthread_join(loop->thread, nullptr);
    }
    free_loop(loop);
}

bool watch_loop_reset_after_fork(void) {
    if (!current_loop) return false;
    acquire_lock();
    current_loop->has_thread = false;
    /* Running a loop that still shares the parent's descriptors would take the parent's events. */
    int error = fork_uv_loop(&current_loop->uv, current_loop->stop_fd);
    if (error) error_abort("fork: cannot recreate the watch loop: errno %d", error);
    return true;
}

/* Subscriptions. */

/* The notification is allocated ahead, so that notifying cannot fail. */
static bool arm_subscription(isolate *self, subscription *own) {
    completion *event = completion_new(sizeof *event, self->waker, own->task.id);
    if (!event) return false;
    event->interim = true;
    store_release(&own->notification, event);
    return true;
}

cay_status subscription_new(isolate *self, const task_kind *kind, size_t size,
                            cay_callback *callback, void *context, task **created) {
    cay_status status = task_new(self, kind, size, nullptr, context, created);
    if (status) return status;
    subscription *own = (subscription *)*created;
    own->owner = self;
    own->callback = callback;
    if (arm_subscription(self, own)) return CAY_OK;
    task_free(self, *created);
    return CAY_NO_MEMORY;
}

void subscription_notify(subscription *own) {
    (void)exchange(&own->is_pending, true);
    completion *event = exchange(&own->notification, nullptr);
    if (event) completion_post(event);
}

void subscription_on_completion(isolate *self, task *pending, completion *) {
    task_set_deadline(self, pending, cay_now());
}

void subscription_on_due(isolate *self, task *due) {
    subscription *own = (subscription *)due;
    /* While memory is too short to arm it, the subscription polls `is_pending`. */
    bool is_armed = arm_subscription(self, own);
    task_set_deadline(self, due, is_armed ? CAY_FOREVER : deadline_after(REARM_RETRY_DELAY));
    /* The callback may free the task, which then no longer holds the context. */
    void *volatile context = due->context;
    if (exchange(&own->is_pending, false)) isolate_call(self, own->callback, context);
}

void subscription_cancel(task *pending) {
    completion *event = ((subscription *)pending)->notification;
    if (event) completion_free(event);
}
