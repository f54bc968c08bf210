/* The conservative stack scan. */
#include "heap/roots/stack.h"

#include "base/os.h"
#include "heap/roots/object_finder.h"
#include "heap/state.h"
#include <string.h>

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#else
#define RUNNING_ON_VALGRIND 0
#define VALGRIND_MAKE_MEM_DEFINED(address, bytes) 0
#endif

/* Weak, so that a release library also finds the roots of a program built with ASan, which keeps
 * locals in "fake frames" off the stack. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__attribute__((weak, visibility("default"))) void *__asan_get_current_fake_stack(void);
__attribute__((weak, visibility("default"))) void *
__asan_addr_is_in_fake_stack(void *fake_stack, void *address, void **start, void **end);
__attribute__((weak, visibility("default"))) int __asan_address_is_poisoned(const volatile void *);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

#define UNINSTRUMENTED __attribute__((noinline, no_sanitize("address", "thread", "undefined")))

enum { SCRUBBED_BYTES = 1536 };

UNINSTRUMENTED void heap_scrub_stack(void) {
    char area[SCRUBBED_BYTES];
    explicit_bzero(area, sizeof area);
}

static UNINSTRUMENTED void call_below_registers(heap *h, void (*work)(heap *)) {
    h->stack.top = __builtin_frame_address(0);
    work(h);
    h->stack.top = NULL;
}

/* setjmp would not do: glibc's scrambles the frame pointer, which may hold an object. */
UNINSTRUMENTED void roots_with_stack(heap *h, void (*work)(heap *)) {
    __builtin_unwind_init();
    call_below_registers(h, work);
    heap_scrub_stack();
    __asm__ volatile(""); /* no tail call: the registers must stay saved */
}

typedef struct stack_scan {
    uintptr_t mask, tag;
    object_visitor visit;
    void *context;
    void *fake_stack;
    const heap *frozen_holder; /* the heap, if it holds frozen areas */
    object_finder finder;
} stack_scan;

static inline bool has_scanned_tag(const stack_scan *scan, const void *pointer) {
    return (tag_of(pointer) & scan->mask) == scan->tag;
}

/* Visits the object that holds the byte before `pointer`, unless that was the last one visited. */
static inline void visit_container(stack_scan *scan, const void *pointer) {
    const void *previous = scan->finder.object;
    void *object = finder_find_object(&scan->finder, pointer);
    if (object && object != previous) scan->visit(scan->context, object);
}

/* A pointer between two objects may be the end of one or the header of the other. */
static inline void visit_candidate(stack_scan *scan, const void *candidate) {
    const void *next_byte = (const void *)((uintptr_t)candidate + 1);
    bool is_scanned = has_scanned_tag(scan, candidate);
    if (is_scanned) visit_container(scan, candidate);
    if (unlikely((uintptr_t)candidate % BLOCK_BYTES == 0))
        is_scanned = has_scanned_tag(scan, next_byte);
    if (is_scanned) visit_container(scan, next_byte);
    if (unlikely(scan->frozen_holder) && is_frozen_pointer(candidate)) {
        frozen_mark(scan->frozen_holder, candidate);
        frozen_mark(scan->frozen_holder, (const void *)((uintptr_t)candidate | 1));
    }
}

/* From the oldest frame to the newest, which is the order in which their objects were allocated. */
static UNINSTRUMENTED void scan_words(stack_scan *scan, void *const *first, void *const *end,
                                      bool into_fake_frames) {
    bool on_valgrind = RUNNING_ON_VALGRIND;
    for (void *previous = nullptr; end > first;) {
        void *candidate = *(void *const volatile *)--end;
        if (unlikely(on_valgrind)) {
            void *volatile defined = candidate;
            (void)VALGRIND_MAKE_MEM_DEFINED(&defined, sizeof defined);
            candidate = defined;
        }
        if (candidate == previous || !candidate) continue;
        previous = candidate;
        visit_candidate(scan, candidate);
        void *frame_start, *frame_end;
        if (!into_fake_frames ||
            !__asan_addr_is_in_fake_stack(scan->fake_stack, candidate, &frame_start, &frame_end))
            continue;
        /* Between its variables, a fake frame still has the pointers of its previous user. */
        for (void *const *slot = frame_start; slot < (void *const *)frame_end; slot++)
            if (!__asan_address_is_poisoned(slot)) scan_words(scan, slot, slot + 1, false);
    }
}

static char *get_stack_base(const heap *h) {
    char *low, *high;
    if (os_stack_bounds(&low, &high)) {
        if (h->stack.base > h->stack.top) return h->stack.base;
        error_abort("cannot get the bounds of this thread's stack");
    }
    char *base = h->stack.base ? h->stack.base : high;
    if (h->stack.top < low || h->stack.top > base || base > high)
        error_abort("a collection began on a stack that is not the isolate's own: "
                    "managed objects cannot be used from a coroutine or a signal stack");
    return base;
}

void roots_each_on_stack(heap *h, uintptr_t mask, uintptr_t tag, object_visitor visit,
                         void *context) {
    stack_scan scan = {mask, tag, visit, context, .frozen_holder = h->frozen ? h : nullptr};
    if (__asan_get_current_fake_stack) scan.fake_stack = __asan_get_current_fake_stack();
    scan_words(&scan, (void *const *)(void *)h->stack.top, (void *const *)(void *)get_stack_base(h),
               scan.fake_stack != NULL);
    for (size_t i = 0; i < h->retains.inline_pin_count; i++)
        if (has_scanned_tag(&scan, h->retains.inline_pins[i]))
            visit_container(&scan, h->retains.inline_pins[i]);
}

size_t roots_get_stack_bytes(const heap *h) { return (size_t)(get_stack_base(h) - h->stack.top); }
