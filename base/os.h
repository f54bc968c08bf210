/* The operating-system layer: virtual memory, stack bounds and entropy. Any thread. */
#ifndef BASE_OS_H
#define BASE_OS_H

#include <cay/base.h>

/* Zeroed address space that costs memory only once written, or NULL. It is normally never unmapped,
 * since that stalls other threads. */
void *os_reserve(size_t bytes, size_t alignment);

/* The same, but NULL if under an address-space limit it would leave too little for stacks and
 * malloc. Reservations are kept, so one greedy heap would otherwise starve the process for good. */
void *os_reserve_sparingly(size_t bytes, size_t alignment);

/* Unmaps a range that nothing reads or writes any more. */
void os_unreserve(void *start, size_t bytes);

/* Returns the pages to the system. The range reads as zero afterwards. */
void os_purge(void *start, size_t bytes);

void os_use_huge_pages(void *start, size_t bytes, bool use);

/* The minimum of physical memory, the cgroup's limit and the address-space limit. */
size_t os_usable_memory(void);

/* The calling thread's stack. Returns an errno if the system will not say: for the main thread
 * glibc has to open a file in /proc. Once it has succeeded on a thread it cannot fail there. */
int os_stack_bounds(char **low, char **high);

/* Random, and the same for the life of the process. */
uint64_t os_seed(void);

/* Returns the free pages of `malloc` to the system. It can take milliseconds. */
void os_trim_malloc(void);

void os_yield(void);
void os_sleep(uint64_t nanoseconds);

#endif
