/* Counts the process's CPUs and the isolate threads that occupy them. Receivers spin, and GC
 * workers run, only while that leaves every other runnable thread a CPU. Any thread. */
#ifndef BASE_CPU_H
#define BASE_CPU_H

#include <stdbool.h>
#include <stdint.h>

/* The CPUs that affinity and the cgroup's quota allow, unless cpu_set_count has overridden it. */
unsigned cpu_get_count(void);

/* 0 measures it again. */
void cpu_set_count(unsigned count);

/* Counts a thread that starts or wakes: the caller, or one that it is waking. */
void cpu_mark_busy(void);

/* Uncounts the calling thread, which is about to park or end. */
void cpu_mark_idle(void);

/* The calling thread has returned from parking, whoever counted it as busy again. */
void cpu_mark_unparked(void);

/* Bracket the time in which the calling thread runs user code. Such a thread can block in a system
 * call while it is counted as busy; it is then discounted until it uses CPU time again. */
void cpu_register_thread(void);
void cpu_unregister_thread(void);

/* CPUs less busy threads: negative when they are oversubscribed. GC workers are not counted, as
 * they give way. */
int cpu_get_idle_count(void);

/* Whether a busy thread may spin while it waits for another. */
bool cpu_allows_spin(void);

typedef struct cpu_slice {
    uint32_t cpu, number;
} cpu_slice;

/* For isolates that share CPUs, as they wait. Counts a time slice on the caller's CPU, and returns
 * roughly how many others there were on the CPU of `previous` since that one. */
uint32_t cpu_count_slice(cpu_slice *previous);

/* In a forked child. `is_busy` says whether the calling thread is an isolate's. */
void cpu_reset_after_fork(bool is_busy);

#endif
