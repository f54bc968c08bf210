/* The shared epoll set, and the table of watches that its events name. */
#include "isolate/io/poller.h"

#include "isolate/io/stdio_guard.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { SEGMENT_SIZE = 512, MAX_SEGMENTS = 1 << 14 };

constexpr uint64_t INTERRUPT_KEY = UINT64_MAX;
constexpr uint32_t HANGUP_EVENTS = EPOLLHUP | EPOLLRDHUP | EPOLLERR;

/* Another thread may hold an event for a watch that has been removed. So watches stay allocated,
 * and an event names an index and a generation. */
struct poller_watch {
    ck_stack_entry_t link; /* among its isolate's ready watches, or the free ones */
    uint32_t index;
    word_lock lock;
    /* Under the lock. The owner, which alone writes the first three, reads them without it. */
    isolate *owner; /* NULL once removed */
    uint32_t generation;
    int fd;
    uint32_t pending; /* epoll events */
    bool is_queued;
    /* The owner's. */
    bool is_pollable; /* a regular file is not, and is always ready */
    bool has_hung_up;
    uint8_t events;
    int registered_fd; /* a duplicate, if another isolate watches `fd` too */
    poller_callback *callback;
    void *context;
};

static struct {
    bool is_open;
    int epoll_fd, wake_fd;
    void (*open_hook)(void);
    poller_watch *segments[MAX_SEGMENTS];

    alignas(64) word_lock lock; /* for opening, closing, `wake_fd` and what follows */
    uint32_t watch_count;
    poller_watch *free_watches;
} poller;

static poller_watch *get_watch(uint32_t index) {
    return &load_acquire(&poller.segments[index / SEGMENT_SIZE])[index % SEGMENT_SIZE];
}

/* Requires the lock. */
static int open_set(void) {
    poller.epoll_fd = fd_move_above_stdio(epoll_create1(EPOLL_CLOEXEC));
    if (poller.epoll_fd < 0) return errno;
    poller.wake_fd = fd_move_above_stdio(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    struct epoll_event event = {.events = EPOLLIN, .data.u64 = INTERRUPT_KEY};
    if (poller.wake_fd >= 0 && !epoll_ctl(poller.epoll_fd, EPOLL_CTL_ADD, poller.wake_fd, &event)) {
        (void)exchange(&poller.is_open, true);
        return 0;
    }
    int error = errno;
    close(poller.epoll_fd);
    if (poller.wake_fd >= 0) close(poller.wake_fd);
    return error;
}

/* Requires the lock. */
static poller_watch *allocate_watch(void) {
    poller_watch *watch = poller.free_watches;
    if (watch) {
        poller.free_watches = (poller_watch *)watch->link.next;
        return watch;
    }
    uint32_t index = poller.watch_count;
    if (index % SEGMENT_SIZE == 0) {
        poller_watch *segment =
            index < SEGMENT_SIZE * MAX_SEGMENTS ? calloc(SEGMENT_SIZE, sizeof *segment) : nullptr;
        if (!segment) return nullptr;
        store_release(&poller.segments[index / SEGMENT_SIZE], segment);
    }
    watch = get_watch(index);
    watch->index = index;
    store_release(&poller.watch_count, index + 1);
    return watch;
}

static void free_watch(poller_watch *watch) {
    word_lock_acquire(&poller.lock);
    watch->link.next = (ck_stack_entry_t *)poller.free_watches;
    poller.free_watches = watch;
    word_lock_release(&poller.lock);
}

static bool is_watched_by(const isolate *self, int fd) {
    bool found = false;
    for (uint32_t i = 0, count = load_acquire(&poller.watch_count); i < count && !found; i++) {
        poller_watch *watch = get_watch(i);
        word_lock_acquire(&watch->lock);
        found = watch->owner == self && watch->fd == fd;
        word_lock_release(&watch->lock);
    }
    return found;
}

static int control(const poller_watch *watch, int operation) {
    struct epoll_event event = {
        .events = EPOLLET | (watch->events & CAY_READABLE ? EPOLLIN | EPOLLRDHUP : 0) |
                  (watch->events & CAY_WRITABLE ? EPOLLOUT : 0),
        .data.u64 = (uint64_t)watch->generation << 32 | watch->index};
    return epoll_ctl(poller.epoll_fd, operation, watch->registered_fd, &event) ? errno : 0;
}

static int register_watch(isolate *self, poller_watch *watch, int fd) {
    watch->registered_fd = fd;
    int error = control(watch, EPOLL_CTL_ADD);
    if (error == EEXIST && !is_watched_by(self, fd)) {
        watch->registered_fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        error = watch->registered_fd < 0 ? errno : control(watch, EPOLL_CTL_ADD);
        if (error && watch->registered_fd >= 0) close(watch->registered_fd);
    }
    watch->is_pollable = error != EPERM;
    return watch->is_pollable ? error : 0;
}

int poller_add(isolate *self, int fd, poller_callback *callback, void *context,
               poller_watch **added) {
    word_lock_acquire(&poller.lock);
    bool opens = !poller.is_open;
    int error = opens ? open_set() : 0;
    poller_watch *watch = error ? nullptr : allocate_watch();
    word_lock_release(&poller.lock);
    if (opens && !error) poller.open_hook();
    if (!watch) return error ? error : ENOMEM;

    watch->events = 0;
    watch->has_hung_up = false;
    watch->callback = callback;
    watch->context = context;
    error = register_watch(self, watch, fd);
    if (error) {
        free_watch(watch);
        return error;
    }
    word_lock_acquire(&watch->lock);
    watch->owner = self;
    watch->fd = fd;
    word_lock_release(&watch->lock);
    *added = watch;
    return 0;
}

/* The lock keeps the owner from ending meanwhile. */
static void publish(poller_watch *watch, uint32_t generation, uint32_t events) {
    word_lock_acquire(&watch->lock);
    if (watch->owner && watch->generation == generation) {
        watch->pending |= events;
        if (!watch->is_queued) {
            watch->is_queued = true;
            event_stack_push(&watch->owner->ready_watches, &watch->link);
            waker_wake(watch->owner->waker);
        }
    }
    word_lock_release(&watch->lock);
}

/* Has the descriptor reported again if it is ready. Earlier reports no longer count. */
static void rearm(poller_watch *watch) {
    word_lock_acquire(&watch->lock);
    watch->generation++;
    watch->pending = 0;
    word_lock_release(&watch->lock);
    /* If the kernel refuses, the source's next system call names the cause. */
    if (!watch->is_pollable || control(watch, EPOLL_CTL_MOD))
        publish(watch, watch->generation, EPOLLIN | EPOLLOUT);
}

/* Events that the source no longer waits for stay registered, and are filtered out. */
void poller_set_events(poller_watch *watch, int events) {
    bool adds_events = events & ~watch->events;
    watch->events = (uint8_t)events;
    if (adds_events) rearm(watch);
}

void poller_remove(poller_watch *watch) {
    if (watch->is_pollable) control(watch, EPOLL_CTL_DEL);
    if (watch->registered_fd != watch->fd) close(watch->registered_fd);
    word_lock_acquire(&watch->lock);
    watch->owner = nullptr;
    watch->generation++;
    bool is_queued = watch->is_queued;
    word_lock_release(&watch->lock);
    if (!is_queued) free_watch(watch);
}

static void call_back(isolate *self, poller_watch *watch) {
    word_lock_acquire(&watch->lock);
    uint32_t pending = watch->pending, generation = watch->generation;
    watch->pending = 0;
    watch->is_queued = false;
    word_lock_release(&watch->lock);
    if (!watch->owner) {
        free_watch(watch);
        return;
    }
    watch->has_hung_up |= pending & HANGUP_EVENTS;
    int events = (pending & (EPOLLIN | HANGUP_EVENTS) ? CAY_READABLE : 0) |
                 (pending & (EPOLLOUT | EPOLLHUP | EPOLLERR) ? CAY_WRITABLE : 0);
    events &= watch->events;
    if (!events) return;
    bool is_drained = watch->callback(self, watch->context, events);

    /* The callback may have removed the watch, and another isolate may have it by now. */
    word_lock_acquire(&watch->lock);
    bool is_unchanged = watch->generation == generation;
    word_lock_release(&watch->lock);
    /* A short read says nothing about an end of input that came with the same edge. */
    if (is_unchanged && watch->events && (!is_drained || watch->has_hung_up || !watch->is_pollable))
        rearm(watch);
}

/* Puts `deferred` below the watches that became ready meanwhile, or those could starve it. */
static void requeue_watches(isolate *self, event_stack deferred) {
    ck_stack_entry_t **head = &self->ready_watches.head;
    while (!compare_exchange(head, &(ck_stack_entry_t *){}, deferred.head)) {
        for (ck_stack_entry_t *entry = waker_drain(&self->ready_watches), *next; entry;
             entry = next) {
            next = entry->next;
            event_stack_push(&deferred, entry);
        }
    }
}

void poller_dispatch(isolate *self, uint64_t deadline) {
    bool may_start = true;
    event_stack deferred = {};
    for (ck_stack_entry_t *entry = waker_drain(&self->ready_watches), *next; entry; entry = next) {
        next = entry->next;
        poller_watch *watch = (poller_watch *)entry;
        if (watch->owner && !(may_start && isolate_may_call(self))) {
            event_stack_push(&deferred, entry);
            continue;
        }
        call_back(self, watch);
        may_start = may_start && !(next && deadline != CAY_FOREVER && cay_now() >= deadline);
    }
    if (deferred.head) requeue_watches(self, deferred);
}

void poller_set_open_hook(void (*hook)(void)) { poller.open_hook = hook; }

bool poller_exists(void) { return __atomic_load_n(&poller.is_open, __ATOMIC_SEQ_CST); }

static void read_events(poller_events *events, int timeout_ms) {
    events->count = epoll_wait(poller.epoll_fd, events->items, POLLER_BATCH_SIZE, timeout_ms);
}

/* epoll_wait counts in milliseconds, so ppoll covers the last one. */
void poller_wait(uint64_t deadline, poller_events *events) {
    uint64_t timeout = deadline == CAY_FOREVER ? deadline : saturating_sub(deadline, cay_now());
    if (timeout && timeout < CAY_MS(1))
        ppoll(&(struct pollfd){.fd = poller.epoll_fd, .events = POLLIN}, 1,
              &(struct timespec){.tv_nsec = (long)timeout}, nullptr);
    read_events(events, timeout == CAY_FOREVER ? -1 : (int)min_u64(timeout / CAY_MS(1), INT32_MAX));
    /* It is level-triggered and read only here, so a busy thread's poll cannot take the wake-up. */
    for (int i = 0; i < events->count; i++)
        if (events->items[i].data.u64 == INTERRUPT_KEY)
            eventfd_read(poller.wake_fd, &(eventfd_t){});
}

/* A thread that was preempted after publishing may get here once the set is closed. */
void poller_interrupt(void) {
    word_lock_acquire(&poller.lock);
    if (poller.is_open) eventfd_write(poller.wake_fd, 1);
    word_lock_release(&poller.lock);
}

bool poller_deliver(const poller_events *events) {
    bool has_events = false;
    for (int i = 0; i < events->count; i++) {
        uint64_t key = events->items[i].data.u64;
        if (key == INTERRUPT_KEY) continue;
        publish(get_watch((uint32_t)key), key >> 32, events->items[i].events);
        has_events = true;
    }
    return has_events;
}

bool poller_poll(void) {
    poller_events events;
    read_events(&events, 0);
    return poller_deliver(&events);
}

void poller_close(void) {
    word_lock_acquire(&poller.lock);
    if (poller.is_open) {
        close(poller.epoll_fd);
        close(poller.wake_fd);
    }
    store_relaxed(&poller.is_open, false);
    for (uint32_t i = 0; i < poller.watch_count; i += SEGMENT_SIZE)
        free(poller.segments[i / SEGMENT_SIZE]);
    poller.watch_count = 0;
    poller.free_watches = nullptr;
    word_lock_release(&poller.lock);
}

void poller_reset_after_fork(isolate *survivor) {
    poller.lock = (word_lock){};
    poller.free_watches = nullptr;
    if (!poller.is_open) return;
    close(poller.epoll_fd);
    close(poller.wake_fd);
    poller.is_open = false;
    if (!survivor || !survivor->lightweight) {
        poller.watch_count = 0;
        return;
    }
    /* Without a set, each source's next control call fails. */
    if (open_set()) poller.epoll_fd = -1;
    survivor->ready_watches = (event_stack){};
    for (uint32_t i = 0; i < poller.watch_count; i++) {
        poller_watch *watch = get_watch(i);
        if (watch->lock.state) watch->lock = (word_lock){};
        if (watch->owner != survivor) continue;
        watch->is_queued = false;
        if (watch->is_pollable) control(watch, EPOLL_CTL_ADD);
        rearm(watch);
    }
}
