/* Linked into every program that is built with TSan. libuv closes descriptors through syscall(),
 * where TSan does not see it, and TSan then takes the next use of the number for a race. TSan also
 * defers a signal's handler for as long as its thread sleeps in a futex that it does not see. */
#include <dlfcn.h>
#include <linux/futex.h>
#include <sanitizer/linux_syscall_hooks.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

static long (*next_syscall)(long number, ...);

__attribute__((constructor(101))) static void find_next_syscall(void) {
    next_syscall = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
}

long syscall(long number, ...) {
    long a[6];
    va_list arguments;
    va_start(arguments, number);
    for (size_t i = 0; i < 6; i++) a[i] = va_arg(arguments, long);
    va_end(arguments);
    if (number == SYS_close) return close((int)a[0]);
    if (!next_syscall) find_next_syscall(); /* a library's constructor comes before the program's */
    bool sleeps = number == SYS_futex && (a[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
    if (sleeps) __sanitizer_syscall_pre_futex(a[0], a[1], a[2], a[3], a[4], a[5]);
    long result = next_syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    if (sleeps) __sanitizer_syscall_post_futex(result, a[0], a[1], a[2], a[3], a[4], a[5]);
    return result;
}
