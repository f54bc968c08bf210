/* Implements fault injection. The linker redirects Cay's calls to the __wrap_ functions. Functions
 * that create descriptors are interposed, so that a shared libuv calls them too. */
#include "injection.h"

#include <cay/base.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <search.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <uv.h>

enum { MAX_MAPPINGS = 64, SEGMENT_BYTES = 2 << 20 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static injection_plan *plan;
static long call_count, allocations;
static struct {
    char *start;
    size_t bytes;
} mappings[MAX_MAPPINGS];
static __thread bool failed_in_libuv;

static bool is_in_libuv(const void *code) {
    Dl_info info;
    return dladdr(code, &info) && strstr(info.dli_fname, "libuv");
}

static bool should_fail(resource_kind kind, const char *function, const void *caller) {
    static const int errors[RESOURCE_KIND_COUNT] = {ENOMEM, EAGAIN, EMFILE};
    pthread_mutex_lock(&lock);
    bool is_first = plan && ++call_count == plan->number;
    if (is_first) {
        plan->function = function;
        plan->caller = caller;
        plan->kind = kind;
    }
    bool fails = is_first || (plan && plan->is_persistent && plan->function && plan->kind == kind);
    pthread_mutex_unlock(&lock);
    failed_in_libuv = fails && is_in_libuv(caller);
    if (fails) errno = errors[kind];
    return fails;
}

bool injection_has_fired(void) {
    pthread_mutex_lock(&lock);
    bool has_fired = plan && plan->function;
    pthread_mutex_unlock(&lock);
    return has_fired;
}

#define SHOULD_FAIL(kind, function) should_fail(kind, function, __builtin_return_address(0))

static void *count_allocation(void *memory, bool is_new) {
    if (memory && is_new) __atomic_fetch_add(&allocations, 1, __ATOMIC_RELAXED);
    return memory;
}

#define WRAP(type, name, ...)                                                                      \
    type __real_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__);                                                               \
    __attribute__((noinline)) type __wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t bytes) {
    return SHOULD_FAIL(MEMORY, "malloc") ? NULL : count_allocation(__real_malloc(bytes), true);
}

WRAP(void *, calloc, size_t count, size_t bytes) {
    return SHOULD_FAIL(MEMORY, "calloc") ? NULL
                                         : count_allocation(__real_calloc(count, bytes), true);
}

WRAP(void *, realloc, void *old, size_t bytes) {
    return SHOULD_FAIL(MEMORY, "realloc") ? NULL
                                          : count_allocation(__real_realloc(old, bytes), !old);
}

WRAP(void *, reallocarray, void *old, size_t count, size_t bytes) {
    if (SHOULD_FAIL(MEMORY, "reallocarray")) return NULL;
    return count_allocation(__real_reallocarray(old, count, bytes), !old);
}

WRAP(char *, strndup, const char *text, size_t length) {
    return SHOULD_FAIL(MEMORY, "strndup") ? NULL
                                          : count_allocation(__real_strndup(text, length), true);
}

WRAP(void *, aligned_alloc, size_t alignment, size_t bytes) {
    return SHOULD_FAIL(MEMORY, "aligned_alloc")
               ? NULL
               : count_allocation(__real_aligned_alloc(alignment, bytes), true);
}

WRAP(char *, strdup, const char *text) {
    return SHOULD_FAIL(MEMORY, "strdup") ? NULL : count_allocation(__real_strdup(text), true);
}

static CAY_PRINTF(2, 0) int print_counted(char **text, const char *format, va_list arguments) {
    int length = vasprintf(text, format, arguments);
    if (length >= 0) count_allocation(*text, true);
    return length;
}

CAY_PRINTF(2, 3) int __wrap_asprintf(char **text, const char *format, ...);
WRAP(int, asprintf, char **text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = SHOULD_FAIL(MEMORY, "asprintf") ? -1 : print_counted(text, format, arguments);
    va_end(arguments);
    return length;
}

/* Its name under _FORTIFY_SOURCE. */
CAY_PRINTF(3, 4) int __wrap___asprintf_chk(char **text, int level, const char *format, ...);
WRAP(int, __asprintf_chk, char **text, int level, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = SHOULD_FAIL(MEMORY, "asprintf") ? -1 : print_counted(text, format, arguments);
    va_end(arguments);
    return length;
}

WRAP(void, free, void *memory) {
    if (memory) __atomic_fetch_sub(&allocations, 1, __ATOMIC_RELAXED);
    __real_free(memory);
}

WRAP(void *, tsearch, const void *key, void **root, int (*compare)(const void *, const void *)) {
    return SHOULD_FAIL(MEMORY, "tsearch") ? tfind(key, root, compare)
                                          : __real_tsearch(key, root, compare);
}

static void replace_mapping(const char *old, char *start, size_t bytes) {
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < MAX_MAPPINGS; i++) {
        if ((uintptr_t)old - (uintptr_t)mappings[i].start > mappings[i].bytes) continue;
        mappings[i].start = start;
        mappings[i].bytes = bytes;
        break;
    }
    pthread_mutex_unlock(&lock);
}

WRAP(void *, mmap, void *hint, size_t bytes, int protection, int flags, int file, off_t offset) {
    if (SHOULD_FAIL(MEMORY, "mmap")) return MAP_FAILED;
    void *start = __real_mmap(hint, bytes, protection, flags, file, offset);
    if (start != MAP_FAILED && bytes % SEGMENT_BYTES == 0) replace_mapping(NULL, start, bytes);
    return start;
}

WRAP(int, munmap, void *start, size_t bytes) {
    if (bytes % SEGMENT_BYTES == 0) replace_mapping(start, NULL, 0);
    return __real_munmap(start, bytes);
}

WRAP(FILE *, fopen, const char *path, const char *mode) {
    return SHOULD_FAIL(DESCRIPTORS, "fopen") ? NULL : __real_fopen(path, mode);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes,
     void *(*body)(void *), void *argument) {
    if (SHOULD_FAIL(THREADS, "pthread_create")) return EAGAIN;
    return __real_pthread_create(thread, attributes, body, argument);
}

/* It allocates, and on the main thread it opens a file. ASan calls it too, and aborts on
 * failure. */
WRAP(int, pthread_getattr_np, pthread_t thread, pthread_attr_t *attributes) {
#ifndef UNDER_ASAN
    if (SHOULD_FAIL(MEMORY, "pthread_getattr_np")) return ENOMEM;
#endif
    return __real_pthread_getattr_np(thread, attributes);
}

#define DESCRIPTOR_CALL(name, call, ...)                                                           \
    (SHOULD_FAIL(DESCRIPTORS, name) ? -1 : (int)syscall(call, __VA_ARGS__))

int eventfd(unsigned count, int flags) {
    return DESCRIPTOR_CALL("eventfd", SYS_eventfd2, count, flags);
}

int epoll_create1(int flags) { return DESCRIPTOR_CALL("epoll_create1", SYS_epoll_create1, flags); }

int pipe2(int fds[2], int flags) { return DESCRIPTOR_CALL("pipe2", SYS_pipe2, fds, flags); }

int socket(int family, int type, int protocol) {
    return DESCRIPTOR_CALL("socket", SYS_socket, family, type, protocol);
}

int accept4(int listener, __SOCKADDR_ARG address, socklen_t *length, int flags) {
    return DESCRIPTOR_CALL("accept4", SYS_accept4, listener, address.__sockaddr__, length, flags);
}

/* These replace libuv's allocator, which may be reached by a tail call. Growth of its descriptor
 * table never fails here: 1.44 would abort, and 1.52 would use the table after freeing it. */
static void *libuv_realloc(void *old, size_t bytes) {
    if (!old && should_fail(MEMORY, "an allocation", (const void *)uv_version)) return NULL;
    return count_allocation(__real_realloc(old, bytes), !old);
}

static void *libuv_malloc(size_t bytes) { return libuv_realloc(NULL, bytes); }

static void *libuv_calloc(size_t count, size_t bytes) {
    void *memory = libuv_malloc(count * bytes);
    return memory ? memset(memory, 0, count * bytes) : NULL;
}

static void on_abort(int number) {
    if (plan) plan->aborted_in_libuv = failed_in_libuv;
}

void injection_start(injection_plan *new_plan) {
    uv_replace_allocator(libuv_malloc, libuv_realloc, libuv_calloc, __wrap_free);
    signal(SIGABRT, on_abort);
    plan = new_plan;
}

void injection_stop(void) { plan = NULL; }

/* Reservations fill from their start, and the frozen range can take many gigabytes. */
constexpr size_t MAX_CHECKED_BYTES = (size_t)1 << 30;

memory_usage get_memory_usage(void) {
    memory_usage usage = {.allocations = allocations};
    size_t page = (size_t)getpagesize();
    for (size_t i = 0; i < MAX_MAPPINGS; i++) {
        /* A reservation and its side table are never freed. Their number depends on timing. */
        usage.allocations -= mappings[i].bytes != 0;
        for (size_t at = 0; at < mappings[i].bytes && at < MAX_CHECKED_BYTES; at += SEGMENT_BYTES) {
            unsigned char resident[SEGMENT_BYTES / 4096];
            if (mincore(mappings[i].start + at, SEGMENT_BYTES, resident)) abort();
            for (size_t k = 0; k < SEGMENT_BYTES / page; k++) usage.heap_pages += resident[k] & 1;
        }
    }
    return usage;
}
