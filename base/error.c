/* Status texts and the thread-local error detail. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static __thread char detail[ERROR_DETAIL_BYTES];

const char *cay_strerror(cay_status status) {
#define STATUS_TEXT(code, text) text,
    static const char *const texts[] = {CAY_STATUSES(STATUS_TEXT)};
    return (size_t)status < sizeof texts / sizeof *texts ? texts[status] : "unknown status";
}

const char *cay_error_detail(void) { return detail; }

cay_status error_set_list(cay_status status, const char *format, va_list arguments) {
    char text[ERROR_DETAIL_BYTES];
    (void)vsnprintf(text, sizeof text, format, arguments);
    memcpy(detail, text, strlen(text) + 1);
    return status;
}

cay_status error_set(cay_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(status, format, arguments);
    va_end(arguments);
    return status;
}

void error_abort(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(CAY_INVALID, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "cay: %s\n", detail);
    abort();
}
