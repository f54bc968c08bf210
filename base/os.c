/* The Linux implementation of the operating-system layer. */
#include "base/os.h"

#include "base/arithmetic.h"
#include "base/cgroup.h"
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { ADDRESS_SPACE_MARGIN_DIVISOR = 32 };

uint64_t cay_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return CAY_SECONDS(now.tv_sec) + (uint64_t)now.tv_nsec;
}

static size_t get_padding(const char *address, size_t alignment) {
    return -(uintptr_t)address & (alignment - 1);
}

void *os_reserve(size_t bytes, size_t alignment) {
    char *start = mmap(NULL, bytes + alignment, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) return NULL;
    os_use_huge_pages(start, bytes + alignment, false);
    return alignment ? start + get_padding(start, alignment) : start;
}

void *os_reserve_sparingly(size_t bytes, size_t alignment) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) || limit.rlim_cur == RLIM_INFINITY)
        return os_reserve(bytes, alignment);
    size_t margin_bytes = limit.rlim_cur / ADDRESS_SPACE_MARGIN_DIVISOR;
    void *placeholder = os_reserve(margin_bytes, 0);
    if (!placeholder) return NULL;
    void *start = os_reserve(bytes, alignment);
    os_unreserve(placeholder, margin_bytes);
    return start;
}

void os_unreserve(void *start, size_t bytes) { munmap(start, bytes); }

/* A page can be larger than a block, and locked memory cannot be released: those are cleared. */
void os_purge(void *start, size_t bytes) {
    size_t page = (size_t)getpagesize(), head = get_padding(start, page);
    size_t page_bytes = bytes > head ? (bytes - head) & ~(page - 1) : 0;
    if (!page_bytes || madvise((char *)start + head, page_bytes, MADV_DONTNEED))
        head = page_bytes = 0;
    memset(start, 0, head);
    memset((char *)start + head + page_bytes, 0, bytes - head - page_bytes);
}

void os_use_huge_pages(void *start, size_t bytes, bool use) {
    madvise(start, bytes, use ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

static size_t usable_memory;

static void measure_usable_memory(void) {
    usable_memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)getpagesize();
    usable_memory = min_u64(usable_memory, cgroup_get_memory_limit());
    struct rlimit limit;
    if (!getrlimit(RLIMIT_AS, &limit)) usable_memory = min_u64(usable_memory, limit.rlim_cur);
}

size_t os_usable_memory(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, measure_usable_memory);
    return usable_memory;
}

int os_stack_bounds(char **low, char **high) {
    static __thread char *cached_low, *cached_high;
    pthread_attr_t attributes;
    int error = cached_high ? 0 : pthread_getattr_np(pthread_self(), &attributes);
    if (!cached_high && !error) {
        void *start;
        size_t bytes;
        pthread_attr_getstack(&attributes, &start, &bytes);
        pthread_attr_destroy(&attributes);
        cached_low = start;
        cached_high = cached_low + bytes;
    }
    *low = cached_low;
    *high = cached_high;
    return error;
}

/* The kernel's start-up bytes also make the stack canary, so they are folded and not given out. */
uint64_t os_seed(void) {
    uint64_t halves[2];
    memcpy(halves, (const void *)getauxval(AT_RANDOM), sizeof halves);
    return halves[0] * UINT64_C(0x9e3779b97f4a7c15) + halves[1];
}

void os_trim_malloc(void) { malloc_trim(0); }

void os_yield(void) { sched_yield(); }

void os_sleep(uint64_t nanoseconds) {
    nanosleep(&(struct timespec){(time_t)(nanoseconds / CAY_SECONDS(1)),
                                 (long)(nanoseconds % CAY_SECONDS(1))},
              nullptr);
}
