/* Computes the stack and guard sizes of a thread, and creates it. */
#include "base/thread.h"

#include "base/error.h"
#include "base/os.h"
#include <errno.h>
#include <link.h>
#include <signal.h>
#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>

constexpr size_t MIN_STACK_BYTES = 64 << 10;
constexpr size_t MAX_PAGE_BYTES = 64 << 10;
constexpr size_t MIN_GUARD_BYTES = 256 << 10;
constexpr size_t THREAD_DESCRIPTOR_BYTES = 16 << 10; /* with glibc's surplus of static TLS */

/* glibc carves static thread-local storage out of the requested stack size. */
static size_t tls_bytes = THREAD_DESCRIPTOR_BYTES;

static int stack_protection = PROT_READ | PROT_WRITE;

static int read_module(struct dl_phdr_info *module, size_t, void *) {
    for (size_t i = 0; i < module->dlpi_phnum; i++)
        if (module->dlpi_phdr[i].p_type == PT_TLS)
            tls_bytes += module->dlpi_phdr[i].p_memsz + 4 * module->dlpi_phdr[i].p_align;
        else if (module->dlpi_phdr[i].p_type == PT_GNU_STACK && module->dlpi_phdr[i].p_flags & PF_X)
            stack_protection |= PROT_EXEC;
    return 0;
}

static void read_modules(void) { dl_iterate_phdr(read_module, nullptr); }

static size_t get_usable_size(size_t stack_size) {
    if (!stack_size) return THREAD_DEFAULT_STACK_BYTES;
    return stack_size < MIN_STACK_BYTES ? MIN_STACK_BYTES : stack_size;
}

/* With thread-local storage, in whole pages. Returns false if that overflows. */
static bool get_total_size(size_t stack_size, size_t *bytes) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_modules);
    if (ckd_add(bytes, get_usable_size(stack_size), tls_bytes + MAX_PAGE_BYTES - 1)) return false;
    *bytes -= *bytes % MAX_PAGE_BYTES;
    return true;
}

static cay_status report_error(int error, size_t stack_size) {
    char text[64];
    return error_set(error == ENOMEM ? CAY_NO_MEMORY : CAY_NO_THREADS,
                     "cannot start a thread with a stack of %zu bytes: %s",
                     get_usable_size(stack_size), strerror_r(error, text, sizeof text));
}

/* Compilers do not probe large frames by default, so a frame larger than the guard steps over it
 * into the next mapping. A guard costs only address space: it takes 2^-19 of all there is (256 MiB
 * on x86-64), or 2^-10 of an RLIMIT_AS. */
static size_t get_guard_size(void) {
    /* AT_RANDOM points into the initial stack, which is at the top of the address space. */
    size_t bytes = (size_t)1 << (64 - __builtin_clzl(getauxval(AT_RANDOM)) - 19);
    struct rlimit limit;
    if (!getrlimit(RLIMIT_AS, &limit) && limit.rlim_cur >> 10 < bytes) bytes = limit.rlim_cur >> 10;
    return bytes < MIN_GUARD_BYTES ? MIN_GUARD_BYTES : bytes - bytes % MAX_PAGE_BYTES;
}

/* gcore would write all of a guard region, as zeros. */
static void exclude_from_core_files(char *guard, size_t bytes) {
    madvise(guard, bytes, MADV_DONTDUMP);
}

/* The errors are those that pthread_create gives for a stack of its own. */
cay_status thread_stack_allocate(size_t stack_size, thread_stack *stack) {
    *stack = (thread_stack){.guard_bytes = get_guard_size(), .stack_size = stack_size};
    size_t bytes;
    if (!get_total_size(stack_size, &stack->bytes) ||
        ckd_add(&bytes, stack->bytes, stack->guard_bytes))
        return report_error(EINVAL, stack_size);
    stack->mapping =
        mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack->mapping == MAP_FAILED) return report_error(EAGAIN, stack_size);
    exclude_from_core_files(stack->mapping, stack->guard_bytes);
    if (!mprotect(stack->mapping + stack->guard_bytes, stack->bytes, stack_protection))
        return CAY_OK;
    thread_stack_free(stack);
    return report_error(EAGAIN, stack_size);
}

void thread_stack_free(const thread_stack *stack) {
    munmap(stack->mapping, stack->guard_bytes + stack->bytes);
}

void thread_stack_purge(const thread_stack *stack) {
    madvise(stack->mapping + stack->guard_bytes, stack->bytes - MAX_PAGE_BYTES, MADV_DONTNEED);
}

typedef struct named_entry {
    const char *name;
    void *(*entry)(void *);
    void *context;
} named_entry;

/* A thread names itself with one prctl; naming another thread opens a file in /proc. */
static void *run_named(void *context) {
    named_entry named = *(named_entry *)context;
    free(context);
    pthread_setname_np(pthread_self(), named.name);
    char *low, *high;
    size_t guard_bytes = get_guard_size();
    if (!os_stack_bounds(&low, &high)) exclude_from_core_files(low - guard_bytes, guard_bytes);
    return named.entry(named.context);
}

static int set_attributes(pthread_attr_t *attributes, const thread_options *options) {
    const thread_stack *stack = options->stack;
    size_t bytes;
    int error = EINVAL;
    if (stack)
        error =
            pthread_attr_setstack(attributes, stack->mapping + stack->guard_bytes, stack->bytes);
    else if (get_total_size(options->stack_size, &bytes) &&
             !pthread_attr_setstacksize(attributes, bytes))
        error = pthread_attr_setguardsize(attributes, get_guard_size());
    if (error || !options->block_signals) return error;
    sigset_t all_signals;
    sigfillset(&all_signals);
    return pthread_attr_setsigmask_np(attributes, &all_signals);
}

int thread_create(pthread_t *thread, const thread_options *options, void *(*entry)(void *),
                  void *context) {
    named_entry *named = nullptr;
    if (options->name) {
        if (!(named = malloc(sizeof *named))) return ENOMEM;
        *named = (named_entry){options->name, entry, context};
    }
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    int error = set_attributes(&attributes, options);
    if (!error)
        error = named ? pthread_create(thread, &attributes, run_named, named)
                      : pthread_create(thread, &attributes, entry, context);
    pthread_attr_destroy(&attributes);
    if (error) free(named);
    return error;
}

cay_status thread_start(pthread_t *thread, const thread_options *options, void *(*entry)(void *),
                        void *context) {
    int error = thread_create(thread, options, entry, context);
    if (!error) return CAY_OK;
    return report_error(error, options->stack ? options->stack->stack_size : options->stack_size);
}
