/* Signal watches. Each watched signal has one uv_signal_t, so libuv counts Cay's interest together
 * with that of the program's own handles. */
#include "isolate/io/descriptor_pressure.h"
#include "isolate/io/watch_loop.h"
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

constexpr size_t HELPER_STACK_BYTES = 64 << 10;

typedef struct signal_watch {
    subscription subscription;
    struct watched_signal *signal;
    LIST_ENTRY(signal_watch) link;
} signal_watch;

typedef struct watched_signal {
    uv_signal_t handle;
    LIST_HEAD(, signal_watch) watches;
    struct sigaction previous_action;
    sighandler_t libuv_handler;
    bool was_last_handle;
} watched_signal;

/* All of this is under the watch loop's lock. */
static watched_signal *watched_signals[NSIG];

static sighandler_t get_handler(int signal_number) {
    struct sigaction action = {};
    sigaction(signal_number, nullptr, &action);
    return action.sa_handler;
}

static void on_signal(uv_signal_t *handle, int) {
    signal_watch *watch;
    LIST_FOREACH(watch, &((watched_signal *)handle)->watches, link)
    subscription_notify(&watch->subscription);
}

static void free_handle(uv_handle_t *handle) { free(handle); }

static cay_status start_handle(int signal_number) {
    uv_loop_t *loop;
    cay_status status = watch_loop_get(&loop);
    if (status) return status;
    watched_signal *entry = calloc(1, sizeof *entry);
    int error = entry ? -uv_signal_init(loop, &entry->handle) : ENOMEM;
    if (error) {
        free(entry);
    } else {
        sigaction(signal_number, nullptr, &entry->previous_action);
        error = -uv_signal_start(&entry->handle, on_signal, signal_number);
        if (error) uv_close((uv_handle_t *)&entry->handle, free_handle);
    }
    if (error) return io_error(error, "cay_watch_signal: `signal_number` is %d", signal_number);
    entry->libuv_handler = get_handler(signal_number);
    /* If the program has a uv_signal_t, libuv's handler must not outlast the last handle. */
    if (entry->previous_action.sa_handler == entry->libuv_handler)
        entry->previous_action = (struct sigaction){.sa_handler = SIG_DFL};
    watched_signals[signal_number] = entry;
    return CAY_OK;
}

static int stop_and_detect_last(void *context) {
    watched_signal *entry = context;
    int signal_number = entry->handle.signum;
    uv_signal_stop(&entry->handle);
    entry->was_last_handle = get_handler(signal_number) == SIG_DFL;
    return 0;
}

/* clone(2) under glibc's other name, as sanitizers treat every `clone` as a fork. */
int __clone(int (*function)(void *), void *stack, int flags, void *argument, ...);

/* Stopping libuv's last handle for a signal sets SIG_DFL, under which a signal that arrives before
 * the previous action is restored would kill the process. So the handle is stopped in a helper
 * process that, as in posix_spawn, shares this one's memory but has its own signal actions. */
static void stop_preserving_action(watched_signal *entry) {
    char *stack = malloc(HELPER_STACK_BYTES);
    if (stack) {
        sigset_t all_signals, previous_mask;
        sigfillset(&all_signals);
        pthread_sigmask(SIG_SETMASK, &all_signals, &previous_mask);
        /* It has no exit signal, so the program sees no SIGCHLD and cannot reap it. */
        pid_t pid = __clone(stop_and_detect_last, stack + HELPER_STACK_BYTES,
                            CLONE_VM | CLONE_VFORK | CLONE_FILES, entry);
        if (pid > 0) waitpid(pid, nullptr, __WCLONE);
        pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
        free(stack);
    }
    if (entry->handle.signum) stop_and_detect_last(entry); /* no helper could be started */
}

static void stop_handle(watched_signal *entry) {
    int signal_number = entry->handle.signum;
    /* An action that the program has set in the meantime stays. */
    struct sigaction action;
    sigaction(signal_number, nullptr, &action);
    if (action.sa_handler == entry->libuv_handler) action = entry->previous_action;
    if (action.sa_handler != SIG_DFL) {
        stop_preserving_action(entry);
        if (entry->was_last_handle) sigaction(signal_number, &action, nullptr);
    }
    uv_close((uv_handle_t *)&entry->handle, free_handle);
    watched_signals[signal_number] = nullptr;
}

void signal_watches_remove_foreign(const isolate *survivor) {
    for (int signal_number = 1; signal_number < NSIG; signal_number++) {
        watched_signal *entry = watched_signals[signal_number];
        if (!entry) continue;
        for (signal_watch *watch = LIST_FIRST(&entry->watches); watch;
             watch = LIST_NEXT(watch, link))
            if (watch->subscription.owner != survivor) LIST_REMOVE(watch, link);
        if (LIST_EMPTY(&entry->watches)) stop_handle(entry);
    }
}

static void cancel_watch(isolate *, task *pending) {
    signal_watch *watch = (signal_watch *)pending;
    if (watch->signal) {
        watch_loop_lock();
        LIST_REMOVE(watch, link);
        if (LIST_EMPTY(&watch->signal->watches)) stop_handle(watch->signal);
        watch_loop_unlock();
    }
    subscription_cancel(pending);
}

static const task_kind watch_kind = {.cancel = cancel_watch,
                                     .on_completion = subscription_on_completion,
                                     .tick = subscription_on_due,
                                     .unref_on_stop = true};

static cay_status subscribe_watch(signal_watch *watch, int signal_number) {
    watch_loop_lock();
    cay_status status = watched_signals[signal_number] ? CAY_OK : start_handle(signal_number);
    watch->signal = watched_signals[signal_number];
    if (watch->signal) LIST_INSERT_HEAD(&watch->signal->watches, watch, link);
    watch_loop_unlock();
    return status;
}

cay_status cay_watch_signal(int signal_number, cay_callback *callback, void *context,
                            cay_task *handle) {
    isolate *self = ISOLATE_OR_ABORT();
    if (!callback) return NULL_ARGUMENT(callback);
    if (signal_number <= 0 || signal_number >= NSIG)
        return error_set(CAY_INVALID, "%s: `signal_number` is %d, not 1 to %d", __func__,
                         signal_number, NSIG - 1);
    task *created;
    cay_status status =
        subscription_new(self, &watch_kind, sizeof(signal_watch), callback, context, &created);
    if (status) return status;
    status = subscribe_watch((signal_watch *)created, signal_number);
    if (status == CAY_NO_DESCRIPTORS && descriptor_pressure_reclaim(EMFILE))
        status = subscribe_watch((signal_watch *)created, signal_number);
    if (!status) return task_return_handle(created, handle);
    task_free(self, created);
    return status;
}
