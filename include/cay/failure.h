/* Failure: unwinding an isolate, a job or one attempt, and running clean-ups.
 *
 * A failure, kill or cancellation unwinds to the innermost guard. Each callback that Cay runs has
 * one, which ends the isolate or job; cay_try makes one after which the program continues.
 *
 * Unwinding runs cay_defer clean-ups, C++ destructors, and `cleanup` attributes in C compiled with
 * -fexceptions, innermost frame first. A `catch (...)` block runs, but unwinding resumes when it
 * ends. A C++ exception that reaches a guard becomes CAY_FAILED, with what() as the detail.
 *
 * Inside a `noexcept` function or a `try` with `catch (...)`, a kill or cancellation waits up to
 * 50 ms for the program to leave it. Unwinding from a `noexcept` function does not end the process,
 * but the compiler has emitted no code to destroy its locals or those of its direct caller.
 *
 * Cay does not unwind across foreign frames or a critical section: in a raw libuv callback, in an
 * attached isolate outside cay_try and cay_guarded, in a clean-up, in a destructor that unwinding
 * runs, or after cay_hold_failure. There allocation exceeds the limit, a blocking call returns
 * CAY_KILLED after a kill, and the failure is delivered as soon as that is safe. */
#ifndef CAY_FAILURE_H
#define CAY_FAILURE_H

#include <cay/task.h>

CAY_BEGIN_DECLS

/* Fails with CAY_FAILED and the formatted text as detail. It cannot return, so it aborts the
 * process if there is no guard or cay_hold_failure is in effect. */
CAY_API CAY_NORETURN CAY_PRINTF(1, 2) void cay_fail(const char *format, ...);

/* Ends the isolate with CAY_OK and a copy of `result` for its watcher; in an offloaded job,
 * ends the job. It has the preconditions of cay_fail, and cay_try does not catch it. A result that
 * cannot be sent is a failure. */
CAY_API CAY_NORETURN void cay_exit(const void *result);

/* Runs `body(context)`. Returns CAY_OK, or the reason it failed, with cay_error_detail() set. A
 * kill or a cancellation is not caught. */
CAY_API CAY_MUST_USE cay_status cay_try(cay_callback *body, void *context);

/* Runs `body(context)` as Cay runs its own callbacks, with a guard and an autorelease pool: for
 * callbacks from libuv or a toolkit. It always returns. If the status is not CAY_OK, the isolate
 * has failed and ends once back in its loop; from then on `body` is not run. */
CAY_API cay_status cay_guarded(cay_callback *body, void *context);

/* Runs `clean_up(context)` when the innermost guard is left, by return or by failure, latest first.
 * On return the frame that called cay_defer is gone, so for a context on the stack call cay_undefer
 * before returning. Defers nothing if it returns CAY_NO_MEMORY, or CAY_INVALID with no guard. */
CAY_API cay_status cay_defer(cay_callback *clean_up, void *context);

/* Removes the latest clean-up of the innermost guard, and runs it now if `run`. */
CAY_API void cay_undefer(bool run);

/* Runs `clean_up(context)` when the isolate ends, for whatever reason, latest first. It can still
 * use the heap and send. If it fails, the other clean-ups still run. */
CAY_API cay_status cay_at_exit(cay_callback *clean_up, void *context);

/* Bracket a section that must not be unwound, such as one that holds a mutex. They nest. A pending
 * failure is delivered in the outermost cay_allow_failure. */
CAY_API void cay_hold_failure(void);
CAY_API void cay_allow_failure(void);

/* Lets a kill or cancellation take effect and answers pings: for long loops that do not allocate.
 * Costs a few loads. */
CAY_API void cay_poll(void);

/* Whether the current job has been cancelled, or the current isolate killed or failed. It never
 * unwinds: it is for a cooperative job, or a section under cay_hold_failure, to return early. */
CAY_API bool cay_is_cancelled(void);

/* Lets libcay find the C++ runtime when a C program loads this code as a plugin. */
#if defined(__cplusplus) && defined(__cpp_exceptions)
CAY_API __attribute__((weak)) void cay_load_cxx_runtime_(void);
__attribute__((constructor)) static void cay_announce_cxx_(void) {
    if (cay_load_cxx_runtime_) cay_load_cxx_runtime_();
}
#endif

CAY_END_DECLS

#endif
