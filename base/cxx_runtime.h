/* The entry points of the stack unwinder and of the C++ runtime, if the program has loaded them.
 * libcay links neither, so a C program does not pay for them. */
#ifndef BASE_CXX_RUNTIME_H
#define BASE_CXX_RUNTIME_H

#include <cay/base.h>
#include <unwind.h>

/* __cxa_eh_globals of the Itanium C++ ABI: the calling thread's exception state. */
typedef struct cxx_exception_state {
    const void *caught; /* the header of the exception whose catch block is innermost */
    unsigned uncaught_count;
} cxx_exception_state;

typedef void cxx_terminate_handler(void);

/* X(return type, member, parameters, symbol) */
#define CXX_RUNTIME_FUNCTIONS(X)                                                                   \
    X(_Unwind_Reason_Code, forced_unwind, (struct _Unwind_Exception *, _Unwind_Stop_Fn, void *),   \
      "_Unwind_ForcedUnwind")                                                                      \
    X(_Unwind_Reason_Code, backtrace, (_Unwind_Trace_Fn, void *), "_Unwind_Backtrace")             \
    X(uintptr_t, get_stack_pointer, (struct _Unwind_Context *), "_Unwind_GetCFA")                  \
    X(uintptr_t, get_return_address, (struct _Unwind_Context *), "_Unwind_GetIP")                  \
    X(uintptr_t, get_register, (struct _Unwind_Context *, int), "_Unwind_GetGR")                   \
    X(void *, get_lsda, (struct _Unwind_Context *), "_Unwind_GetLanguageSpecificData")             \
    X(_Unwind_Reason_Code, personality,                                                            \
      (int, _Unwind_Action, _Unwind_Exception_Class, struct _Unwind_Exception *,                   \
       struct _Unwind_Context *),                                                                  \
      "__gxx_personality_v0")                                                                      \
    X(void *, begin_catch, (void *), "__cxa_begin_catch")                                          \
    X(void, end_catch, (void), "__cxa_end_catch")                                                  \
    X(cxx_exception_state *, get_exception_state, (void), "__cxa_get_globals")                     \
    X(char *, demangle, (const char *, char *, size_t *, int *), "__cxa_demangle")                 \
    X(cxx_terminate_handler *, set_terminate, (cxx_terminate_handler *), "_ZSt13set_terminatePFvvE")

/* A function that the program does not have is NULL. */
typedef struct cxx_runtime {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator */
#define CXX_RUNTIME_MEMBER(type, member, parameters, symbol) type(*member) parameters;
    CXX_RUNTIME_FUNCTIONS(CXX_RUNTIME_MEMBER)
} cxx_runtime;

/* Any thread. */
const cxx_runtime *cxx_runtime_get(void);

/* Called when a C++ translation unit that includes <cay/failure.h> is loaded. */
CAY_API void cay_load_cxx_runtime_(void);

#endif
