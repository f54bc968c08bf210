/* Catching C++ exceptions in C frames, so that none propagates through the library. */
#ifndef BASE_EXCEPTION_H
#define BASE_EXCEPTION_H

#include <cay/base.h>
#include <unwind.h>

/* Declares a personality routine. It cannot be static: in a partially linked object, ld would take
 * two static ones for the same routine. */
#define EXCEPTION_DECLARE_PERSONALITY(name)                                                        \
    _Unwind_Reason_Code name(int, _Unwind_Action, _Unwind_Exception_Class,                         \
                             struct _Unwind_Exception *, struct _Unwind_Context *)

/* Makes `personality` the routine that the unwinder calls for the frame of the enclosing function,
 * which must not be inlined. 0x1b encodes its address as pc-relative. */
#define EXCEPTION_SET_PERSONALITY(personality)                                                     \
    __asm__ volatile(".cfi_personality 0x1b, " #personality)

/* From a personality routine: catches and destroys the exception, and sets cay_error_detail() to
 * its what(), or to its type if it is no std::exception. */
void exception_consume(struct _Unwind_Exception *);

/* Runs `body(context)`, for a callback that no guard can enclose. Returns false, with
 * cay_error_detail() set, if it threw. Any thread. */
CAY_MUST_USE bool exception_try(void (*body)(void *), void *context);

/* Prints the exception that exception_try has caught. */
void exception_print(const char *callback_name);

/* As exception_try, but an exception fails the calling thread's isolate at its next safe point. On
 * any other thread it is printed, with `callback_name`. */
void exception_call(const char *callback_name, void (*body)(void *), void *context);

/* Set once, at load, by the isolate layer. Returns false if the thread has no isolate to fail. */
extern bool (*exception_fail_isolate)(void);

#endif
