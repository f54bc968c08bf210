/* A guard: the stack frame at which unwinding ends. Shared by unwind.c, which decides when to
 * unwind, and forced_unwind.c, which unwinds the frames. */
#ifndef ISOLATE_GUARD_H
#define ISOLATE_GUARD_H

#include "isolate/unwind.h"
#include <setjmp.h>
#include <unwind.h>

/* What unwinds to a guard, besides cay_fail, cay_exit and C++ exceptions. */
typedef enum guard_kind : uint8_t {
    GUARD_TRY,         /* every failure; the program continues unless it is fatal */
    GUARD_CALLBACK,    /* every failure */
    GUARD_COOPERATIVE, /* an error after which its caller cannot continue, such as a bad index */
    GUARD_EXPLICIT     /* nothing else */
} guard_kind;

typedef struct guard {
    guard_kind kind;
    bool failed;    /* `failure` is set: it is being delivered, or is pending */
    bool fatal;     /* cay_try does not catch it */
    bool unwinding; /* frames are being unwound, so any user code is a destructor or catch block */
    bool delayed;   /* `delay_deadline` is set */
    struct cleanup *deferred;
    struct guard *outer;
    uintptr_t stack_pointer; /* of guard_call's caller */
    task_result failure;
    uint64_t delay_deadline;

    /* Valid while `unwinding`. */
    uintptr_t frame_stack_pointer; /* of the frame being unwound */
    unsigned uncaught_count;       /* std::uncaught_exceptions() before the unwinding began */
    struct _Unwind_Exception exception;

    union {
        void *builtin[5];
        jmp_buf libc;
    } jump;
} guard;

/* Runs `body(context)`, and returns also if that is unwound or throws. */
void guard_call(guard *, cay_callback *body, void *context);

/* Unwinds to the current isolate's innermost guard, which has failed. */
CAY_NORETURN void guard_unwind(guard *);

/* Whether a kill should wait for a later poll. Compilers emit no landing pad for a noexcept
 * function or for a call of one, so unwinding from there would skip destructors. The wait is
 * bounded, as the function may never return. In an unwind table `catch (...)` looks the same. */
bool guard_delays_termination(guard *);

/* For forced_unwind.c: runs the clean-ups deferred by the frame at `stack_pointer` or below. */
void guard_run_cleanups(guard *, uintptr_t stack_pointer);

/* For forced_unwind.c: records an exception, described by cay_error_detail(), as the failure. */
void guard_record_exception(guard *);

#endif
