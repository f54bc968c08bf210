/* The one place that includes Concurrency Kit. ThreadSanitizer cannot see through ck's assembly or
 * its fences, so under it ck's loads, stores and swaps become acquire and release builtins. */
#ifndef BASE_ATOMICS_H
#define BASE_ATOMICS_H

#if defined(__SANITIZE_THREAD__)
#define UNDER_TSAN 1
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define UNDER_TSAN 1
#endif
#endif

#if defined(UNDER_TSAN) || defined(__clang_analyzer__)
#define CK_USE_CC_BUILTINS 1
#endif

#include <ck_pr.h>

#ifdef UNDER_TSAN
#undef ck_pr_load_ptr
#undef ck_pr_store_ptr
#define ck_pr_load_ptr(source) __atomic_load_n((source), __ATOMIC_ACQUIRE)
#define ck_pr_store_ptr(target, value) __atomic_store_n((target), (value), __ATOMIC_RELEASE)
#define ck_pr_fas_ptr(target, value) __atomic_exchange_n((void **)(target), value, __ATOMIC_ACQ_REL)
#endif

#include <ck_stack.h>

#define load_relaxed(source) __atomic_load_n((source), __ATOMIC_RELAXED)
#define load_acquire(source) __atomic_load_n((source), __ATOMIC_ACQUIRE)
#define store_relaxed(target, value) __atomic_store_n((target), (value), __ATOMIC_RELAXED)
#define store_release(target, value) __atomic_store_n((target), (value), __ATOMIC_RELEASE)

/* These are sequentially consistent. The first four return the value that was there before. */
#define fetch_add(target, value) __atomic_fetch_add((target), (value), __ATOMIC_SEQ_CST)
#define fetch_or(target, value) __atomic_fetch_or((target), (value), __ATOMIC_SEQ_CST)
#define fetch_and(target, value) __atomic_fetch_and((target), (value), __ATOMIC_SEQ_CST)
#define exchange(target, value) __atomic_exchange_n((target), (value), __ATOMIC_SEQ_CST)
#define compare_exchange(target, expected, value)                                                  \
    __atomic_compare_exchange_n((target), (expected), (value), false, __ATOMIC_SEQ_CST,            \
                                __ATOMIC_SEQ_CST)

#endif
