/* Resolves the unwinder and the C++ runtime: by weak references, or by dlsym where a C program
 * loads its first C++ code after libcay. */
#include "base/cxx_runtime.h"

#include "base/atomics.h"
#include <dlfcn.h>
#include <pthread.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): declarators and member names */
#define DECLARE_WEAK(type, member, parameters, symbol)                                             \
    [[gnu::weak, gnu::visibility("default")]] type weak_##member parameters __asm__(symbol);
#define INITIALIZE_MEMBER(type, member, parameters, symbol) .member = weak_##member,
#define RESOLVE_MEMBER(type, member, parameters, symbol)                                           \
    loaded_runtime.member = (type(*) parameters)dlsym(library, symbol);
/* NOLINTEND(bugprone-macro-parentheses) */

CXX_RUNTIME_FUNCTIONS(DECLARE_WEAK)

static const cxx_runtime linked_runtime = {CXX_RUNTIME_FUNCTIONS(INITIALIZE_MEMBER)};
static cxx_runtime loaded_runtime;
static const cxx_runtime *current_runtime = &linked_runtime;

const cxx_runtime *cxx_runtime_get(void) { return load_acquire(&current_runtime); }

/* The handle is never closed, so the functions outlive the plugin that needed them. dlsym also
 * searches the library's dependencies, one of which is its unwinder. */
static void resolve_loaded_runtime(void) {
    void *library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
    if (!library) library = dlopen("libc++abi.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!library) return;
    CXX_RUNTIME_FUNCTIONS(RESOLVE_MEMBER)
    store_release(&current_runtime, &loaded_runtime);
}

void cay_load_cxx_runtime_(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!cxx_runtime_get()->begin_catch) pthread_once(&once, resolve_loaded_runtime);
}
