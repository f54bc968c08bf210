/* Reads a C++ exception through the Itanium C++ ABI, which libstdc++ and libc++abi both follow. */
#include "base/exception.h"

#include "base/cxx_runtime.h"
#include "base/error.h"
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* std::type_info, with the members of its subclasses for classes with one base or several. */
typedef struct type_info {
    const struct type_info *const *vtable; /* vtable[-1] describes this object's own class */
    const char *name;
    union {
        const struct type_info *single_base;
        struct {
            unsigned flags, base_count;
        };
    };
    struct base_class {
        const struct type_info *type;
        long offset_and_flags;
    } bases[];
} type_info;

enum { BASE_IS_VIRTUAL = 1, BASE_OFFSET_SHIFT = 8, WHAT_VTABLE_INDEX = 2 };

/* Indexes of words in __cxa_exception, from its last member, the _Unwind_Exception. */
enum { TYPE_INDEX = -10, GNU_PRIMARY_INDEX = -10, LLVM_PRIMARY_INDEX = -11 };

/* An exception class is four bytes of vendor, "C++", and 1 if std::rethrow_exception threw it. */
enum { VENDOR_GNU = 0x474e5543, LANGUAGE_CXX = 0x432b2b };

/* Returns the object's std::exception subobject, or NULL. */
static const void *find_std_exception(const type_info *type, const char *object) {
    if (!strcmp(type->name, "St9exception")) return object;
    const char *kind = type->vtable[-1]->name;
    if (!strcmp(kind, "N10__cxxabiv120__si_class_type_infoE") ||
        !strcmp(kind, "St19__iosfail_type_info"))
        return find_std_exception(type->single_base, object);
    if (strcmp(kind, "N10__cxxabiv121__vmi_class_type_infoE") != 0) return nullptr;
    for (const struct base_class *base = type->bases; base < type->bases + type->base_count;
         base++) {
        ptrdiff_t offset = base->offset_and_flags >> BASE_OFFSET_SHIFT;
        if (base->offset_and_flags & BASE_IS_VIRTUAL)
            memcpy(&offset, *(const char *const *)(const void *)object + offset, sizeof offset);
        const void *found = find_std_exception(base->type, object + offset);
        if (found) return found;
    }
    return nullptr;
}

static void describe_cxx_exception(const struct _Unwind_Exception *exception) {
    const void *const *words = (const void *const *)exception;
    const void *object = exception + 1;
    if (exception->exception_class & 1) {
        bool is_gnu = exception->exception_class >> 32 == VENDOR_GNU;
        object = words[is_gnu ? GNU_PRIMARY_INDEX : LLVM_PRIMARY_INDEX];
        words = (const void *const *)((const struct _Unwind_Exception *)object - 1);
    }
    const type_info *type = words[TYPE_INDEX];
    const void *base = find_std_exception(type, object);
    if (base) {
        typedef const char *what_function(const void *);
        const char *text = (*(what_function *const *const *)base)[WHAT_VTABLE_INDEX](base);
        error_set(CAY_FAILED, "%s", text ? text : "");
        return;
    }
    const cxx_runtime *runtime = cxx_runtime_get();
    const char *mangled = type->name + (*type->name == '*'); /* marks internal linkage */
    char *name =
        runtime->demangle ? runtime->demangle(mangled, nullptr, nullptr, nullptr) : nullptr;
    error_set(CAY_FAILED, "uncaught C++ exception of type %s", name ? name : mangled);
    free(name);
}

void exception_consume(struct _Unwind_Exception *exception) {
    if ((uint32_t)exception->exception_class >> 8 != LANGUAGE_CXX) {
        if (exception->exception_cleanup)
            exception->exception_cleanup(_URC_FOREIGN_EXCEPTION_CAUGHT, exception);
        error_set(CAY_FAILED, "uncaught exception of a language other than C++");
        return;
    }
    describe_cxx_exception(exception);
    cay_load_cxx_runtime_();
    const cxx_runtime *runtime = cxx_runtime_get();
    if (!runtime->begin_catch) return; /* a hidden, statically linked runtime: the object leaks */
    runtime->begin_catch(exception);
    runtime->end_catch();
}

static __thread jmp_buf *innermost_catch;

EXCEPTION_DECLARE_PERSONALITY(catch_personality);

_Unwind_Reason_Code catch_personality(int, _Unwind_Action actions, _Unwind_Exception_Class,
                                      struct _Unwind_Exception *exception,
                                      struct _Unwind_Context *) {
    if (actions & _UA_SEARCH_PHASE) return _URC_HANDLER_FOUND;
    if (actions & _UA_FORCE_UNWIND) return _URC_CONTINUE_UNWIND; /* pthread_exit */
    exception_consume(exception);
    _longjmp(*innermost_catch, 1);
}

[[gnu::noinline]] static bool call_with_catch(void (*body)(void *), void *context) {
    EXCEPTION_SET_PERSONALITY(catch_personality);
    if (_setjmp(*innermost_catch)) return false;
    body(context);
    return true;
}

bool exception_try(void (*body)(void *), void *context) {
    if (!cxx_runtime_get()->begin_catch) {
        body(context);
        return true;
    }
    jmp_buf target, *outer = innermost_catch;
    innermost_catch = &target;
    bool returned = call_with_catch(body, context);
    innermost_catch = outer;
    return returned;
}

void exception_print(const char *callback_name) {
    fprintf(stderr, "cay: %s threw an exception: %s\n", callback_name, cay_error_detail());
}

bool (*exception_fail_isolate)(void);

void exception_call(const char *callback_name, void (*body)(void *), void *context) {
    if (unlikely(!exception_try(body, context)) && !exception_fail_isolate())
        exception_print(callback_name);
}
