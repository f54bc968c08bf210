/* Poisoning for AddressSanitizer. The references are weak, so a release library serves a program
 * that is built with it. */
#ifndef BASE_ASAN_H
#define BASE_ASAN_H

#include <stddef.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
[[gnu::weak, gnu::visibility("default")]] void __asan_poison_memory_region(const volatile void *,
                                                                           size_t);
[[gnu::weak, gnu::visibility("default")]] void __asan_unpoison_memory_region(const volatile void *,
                                                                             size_t);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static inline bool asan_is_present(void) { return __asan_poison_memory_region; }

static inline void asan_poison(const void *start, size_t bytes) {
    if (asan_is_present()) __asan_poison_memory_region(start, bytes);
}

static inline void asan_unpoison(const void *start, size_t bytes) {
    if (asan_is_present()) __asan_unpoison_memory_region(start, bytes);
}

#endif
