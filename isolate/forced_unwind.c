/* Unwinds the frames between a failure and its guard, running their destructors.
 *
 * A program without the system's unwinder has no landing pads, and just jumps. Otherwise the
 * failure is a forced unwind, as pthread_exit is, with three differences:
 *
 * - A `noexcept` frame makes the C++ runtime call std::terminate, and its unwind table does not
 *   always show that in advance. So a terminate handler is installed meanwhile, which resumes the
 *   unwinding in that frame's caller.
 * - A `catch (...)` block that does not rethrow deletes the exception, which resumes the unwinding.
 * - A C++ exception that would reach the guard is caught in its search phase, while all frames are
 *   intact, and becomes a failure. So a cay_defer context on the stack is valid when it is used. */
#include "isolate/guard.h"

#include "base/cxx_runtime.h"
#include "base/exception.h"
#include "base/lock.h"
#include "isolate/fork.h"
#include "isolate/isolate.h"
#include <stdlib.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
[[gnu::weak, gnu::visibility("default")]] void __asan_handle_no_return(void);
[[gnu::weak, gnu::visibility("default")]] void __tsan_init(void);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* A guard is entered for every message, and the compiler's setjmp costs a few stores. TSan must see
 * libc's, to keep its shadow stack, and clang has no other on AArch64. */
#if defined(__clang__) && defined(__aarch64__)
#define BUILTIN_SETJMP(buffer) 0
#define BUILTIN_LONGJMP(buffer) __builtin_unreachable()
static bool needs_libc_jump(void) { return true; }
#else
#define BUILTIN_SETJMP(buffer) __builtin_setjmp(buffer)
#define BUILTIN_LONGJMP(buffer) __builtin_longjmp(buffer, 1)
static bool needs_libc_jump(void) { return __tsan_init; }
#endif

static constexpr _Unwind_Exception_Class FAILURE_CLASS = 0x434159004641494c; /* "CAY\0FAIL" */

static constexpr uint64_t MAX_TERMINATION_DELAY = CAY_MS(50);

/* At most this many bytes of a C++ exception header precede its _Unwind_Exception. */
static constexpr uintptr_t MAX_CXX_HEADER_BYTES = 128;

/* The DWARF numbers of the callee-saved registers. */
#if defined(__x86_64__)
static const int saved_registers[] = {3, 6, 12, 13, 14, 15};
#elif defined(__aarch64__)
static const int saved_registers[] = {19, 20, 21, 22, 23, 24, 25, 26, 27, 28,
                                      29, 72, 73, 74, 75, 76, 77, 78, 79};
#else
#error "forced unwinding needs this architecture's callee-saved registers"
#endif
enum { SAVED_REGISTER_COUNT = sizeof saved_registers / sizeof *saved_registers };

/* A frame's state at a call. call_from_frame depends on the order. */
typedef struct frame_state {
    uintptr_t stack_pointer, return_address, registers[SAVED_REGISTER_COUNT];
} frame_state;

static struct {
    word_lock lock;
    unsigned unwinding_count; /* of guards, on all threads */
    cxx_terminate_handler *previous;
} terminate_hook;

static guard *get_guard(struct _Unwind_Exception *exception) {
    return (guard *)((char *)exception - offsetof(guard, exception));
}

/* The frames about to be abandoned have poisoned red zones, if the program uses ASan. */
static void unpoison_stack(void) {
    if (__asan_handle_no_return) __asan_handle_no_return();
}

/* Discards the frames below `frame`, and calls `function` as if from there. */
static CAY_NORETURN void call_from_frame(const frame_state *frame, void (*function)(void)) {
#if defined(__x86_64__)
    __asm__ volatile("mov 16(%0), %%rbx; mov 24(%0), %%rbp; mov 32(%0), %%r12\n"
                     "mov 40(%0), %%r13; mov 48(%0), %%r14; mov 56(%0), %%r15\n"
                     "mov 8(%0), %%rax; mov (%0), %%rsp; push %%rax; jmp *%1"
                     :
                     : "D"(frame), "S"(function)
                     : "memory");
#else
    register const frame_state *state __asm__("x0") = frame;
    register void (*target)(void) __asm__("x16") = function;
    __asm__ volatile("ldp x19, x20, [%0, 16]; ldp x21, x22, [%0, 32]; ldp x23, x24, [%0, 48]\n"
                     "ldp x25, x26, [%0, 64]; ldp x27, x28, [%0, 80]; ldr x29, [%0, 96]\n"
                     "ldp d8, d9, [%0, 104]; ldp d10, d11, [%0, 120]; ldp d12, d13, [%0, 136]\n"
                     "ldp d14, d15, [%0, 152]; ldp x1, x30, [%0]; mov sp, x1; br %1"
                     :
                     : "r"(state), "r"(target)
                     : "memory");
#endif
    __builtin_unreachable();
}

/* Finds the innermost frame above frame->stack_pointer. */
static _Unwind_Reason_Code find_caller(struct _Unwind_Context *context, void *argument) {
    const cxx_runtime *runtime = cxx_runtime_get();
    frame_state *frame = argument;
    if (runtime->get_stack_pointer(context) <= frame->stack_pointer) return _URC_NO_REASON;
    frame->stack_pointer = runtime->get_stack_pointer(context);
    frame->return_address = runtime->get_return_address(context);
    for (int i = 0; i < SAVED_REGISTER_COUNT; i++)
        frame->registers[i] = runtime->get_register(context, saved_registers[i]);
    return _URC_END_OF_STACK;
}

static CAY_NORETURN void jump_to_guard(guard *);

static void resume_unwinding(void) { guard_unwind(current_isolate->failure.guard); }

static void handle_terminate(void) {
    guard *target = current_isolate ? current_isolate->failure.guard : nullptr;
    if (!target || !target->unwinding) {
        cxx_terminate_handler *previous = load_relaxed(&terminate_hook.previous);
        if (previous) previous();
        abort();
    }
    frame_state caller = {.stack_pointer = target->frame_stack_pointer};
    const cxx_runtime *runtime = cxx_runtime_get();
    if (runtime->backtrace) runtime->backtrace(find_caller, &caller);
    if (!caller.return_address) jump_to_guard(target);
    guard_run_cleanups(target, caller.stack_pointer);
    unpoison_stack();
    call_from_frame(&caller, resume_unwinding);
}

/* The program gets its terminate handler back when no thread is unwinding. */
static void count_unwinding(const cxx_runtime *runtime, bool begins) {
    if (!runtime->set_terminate) return;
    word_lock_acquire(&terminate_hook.lock);
    if (begins) {
        terminate_hook.unwinding_count++;
        cxx_terminate_handler *previous = runtime->set_terminate(handle_terminate);
        if (previous != handle_terminate) store_relaxed(&terminate_hook.previous, previous);
    } else if (terminate_hook.unwinding_count && !--terminate_hook.unwinding_count) {
        cxx_terminate_handler *replaced = runtime->set_terminate(terminate_hook.previous);
        if (replaced != handle_terminate) runtime->set_terminate(replaced);
    }
    word_lock_release(&terminate_hook.lock);
}

/* Without a C++ runtime, a state that nothing else reads. */
static cxx_exception_state *get_exception_state(void) {
    static __thread cxx_exception_state unused;
    const cxx_runtime *runtime = cxx_runtime_get();
    return runtime->get_exception_state ? runtime->get_exception_state() : &unused;
}

static void end_unwinding(guard *target) {
    target->unwinding = false;
    count_unwinding(cxx_runtime_get(), false);
}

/* Takes the failure off the C++ runtime's stack of caught exceptions, if it is there. */
static void end_catch_of_failure(guard *target) {
    uintptr_t header = (uintptr_t)get_exception_state()->caught;
    if ((uintptr_t)&target->exception - header > MAX_CXX_HEADER_BYTES) return;
    target->exception.exception_cleanup = nullptr;
    cxx_runtime_get()->end_catch();
}

static void jump_to_guard(guard *target) {
    guard_run_cleanups(target, UINTPTR_MAX);
    if (target->unwinding) {
        end_catch_of_failure(target);
        get_exception_state()->uncaught_count = target->uncaught_count;
        end_unwinding(target);
    }
    if (needs_libc_jump()) _longjmp(target->jump.libc, 1);
    unpoison_stack();
    BUILTIN_LONGJMP(target->jump.builtin);
}

/* A catch block has ended without rethrowing. If it threw another exception, that one continues,
 * and the failure stays pending in the guard. */
static void handle_swallowed_failure(_Unwind_Reason_Code, struct _Unwind_Exception *exception) {
    guard *target = get_guard(exception);
    cxx_exception_state *state = get_exception_state();
    if (state->uncaught_count <= target->uncaught_count + 1) guard_unwind(target);
    state->uncaught_count--;
    end_unwinding(target);
}

/* Called for each frame, before its landing pad runs. */
static _Unwind_Reason_Code visit_frame(int, _Unwind_Action actions, _Unwind_Exception_Class,
                                       struct _Unwind_Exception *exception,
                                       struct _Unwind_Context *context, void *) {
    guard *target = get_guard(exception);
    if (actions & _UA_END_OF_STACK) jump_to_guard(target); /* a frame has no unwind table */
    target->frame_stack_pointer = cxx_runtime_get()->get_stack_pointer(context);
    /* The failure counts as one exception, so that scope guards roll back. */
    get_exception_state()->uncaught_count = target->uncaught_count + 1;
    guard_run_cleanups(target, target->frame_stack_pointer);
    return _URC_NO_REASON;
}

void guard_unwind(guard *target) {
    const cxx_runtime *runtime = cxx_runtime_get();
    if (!runtime->forced_unwind) jump_to_guard(target);
    if (target->unwinding) {
        end_catch_of_failure(target);
    } else {
        target->unwinding = true;
        target->uncaught_count = get_exception_state()->uncaught_count;
        count_unwinding(runtime, true);
    }
    target->exception = (struct _Unwind_Exception){.exception_class = FAILURE_CLASS,
                                                   .exception_cleanup = handle_swallowed_failure};
    unpoison_stack();
    runtime->forced_unwind(&target->exception, visit_frame, nullptr);
    jump_to_guard(target);
}

typedef struct handler_search {
    const guard *target;
    bool found;
} handler_search;

/* Asks each C++ frame below the guard whether it would stop an exception of an unknown type. */
static _Unwind_Reason_Code search_frame(struct _Unwind_Context *context, void *argument) {
    const cxx_runtime *runtime = cxx_runtime_get();
    handler_search *search = argument;
    if (runtime->get_stack_pointer(context) >= search->target->stack_pointer)
        return _URC_END_OF_STACK;
    struct _Unwind_Exception probe = {.exception_class = FAILURE_CLASS};
    search->found = runtime->get_lsda(context) &&
                    runtime->personality(1, _UA_SEARCH_PHASE, FAILURE_CLASS, &probe, context) ==
                        _URC_HANDLER_FOUND;
    return search->found ? _URC_END_OF_STACK : _URC_NO_REASON;
}

bool guard_delays_termination(guard *target) {
    const cxx_runtime *runtime = cxx_runtime_get();
    if (!runtime->personality || !runtime->backtrace) return false;
    if (target->delayed && cay_now() >= target->delay_deadline) return false;
    handler_search search = {.target = target};
    runtime->backtrace(search_frame, &search);
    if (search.found && !target->delayed) {
        target->delayed = true;
        target->delay_deadline = cay_now() + MAX_TERMINATION_DELAY;
    }
    return search.found;
}

EXCEPTION_DECLARE_PERSONALITY(guard_personality);

_Unwind_Reason_Code guard_personality(int, _Unwind_Action actions, _Unwind_Exception_Class class,
                                      struct _Unwind_Exception *exception,
                                      struct _Unwind_Context *) {
    if (!(actions & _UA_SEARCH_PHASE)) {
        if (class == FAILURE_CLASS) jump_to_guard(get_guard(exception));
        return _URC_CONTINUE_UNWIND; /* pthread_exit */
    }
    guard *target = current_isolate->failure.guard;
    if (!target) return _URC_FATAL_PHASE1_ERROR; /* foreign frames are in the way */
    /* libc++abi rethrows a failure as an ordinary exception. */
    if (class != FAILURE_CLASS) {
        if (target->unwinding) end_catch_of_failure(target);
        exception_consume(exception);
        guard_record_exception(target);
    }
    guard_unwind(target);
}

[[gnu::noinline]] static void call_with_libc_jump(guard *target, cay_callback *body,
                                                  void *context) {
    EXCEPTION_SET_PERSONALITY(guard_personality);
    if (!_setjmp(target->jump.libc)) body(context);
    __asm__ volatile(""); /* no tail call: the frame must stay */
}

void guard_call(guard *target, cay_callback *body, void *context) {
    EXCEPTION_SET_PERSONALITY(guard_personality);
    target->stack_pointer = (uintptr_t)__builtin_dwarf_cfa();
    if (unlikely(needs_libc_jump()))
        call_with_libc_jump(target, body, context);
    else if (!BUILTIN_SETJMP(target->jump.builtin))
        body(context);
    __asm__ volatile("");
}

void terminate_hook_handle_fork(fork_phase phase) { fork_hold_lock(&terminate_hook.lock, phase); }
