/* Reporting errors, for every layer. Any thread. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <cay/status.h>
#include <stdarg.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

enum { ERROR_DETAIL_BYTES = 256 };

/* Sets cay_error_detail() and returns `status`. The arguments may include the old detail. */
CAY_PRINTF(2, 3) cay_status error_set(cay_status status, const char *format, ...);
CAY_PRINTF(2, 0) cay_status error_set_list(cay_status status, const char *format, va_list);

/* Prints "cay: " and the cause, and aborts. For misuse and corruption only. */
CAY_NORETURN CAY_PRINTF(1, 2) void error_abort(const char *format, ...);

#endif
