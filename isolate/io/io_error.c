/* Converts system errors to statuses. */
#include "isolate/io/io_error.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static cay_status get_status(int error) {
    switch (error) {
    case EMFILE:
    case ENFILE: return CAY_NO_DESCRIPTORS;
    case ENOMEM:
    case ENOBUFS: return CAY_NO_MEMORY;
    case EADDRINUSE:
    case EEXIST: return CAY_EXISTS;
    case EBADF:
    case EINVAL:
    case EISDIR:
    case ENOTSOCK: return CAY_INVALID;
    case ETIMEDOUT: return CAY_TIMED_OUT;
    case EPIPE:
    case ENOTCONN:
    case ECONNRESET:
    case ECONNREFUSED:
    case ECONNABORTED:
    case ENETUNREACH:
    case EHOSTUNREACH: return CAY_DISCONNECTED;
    default: return CAY_IO_ERROR;
    }
}

static CAY_PRINTF(3, 0) cay_status
    set_detail(cay_status status, int error, const char *format, va_list arguments) {
    /* Truncates a long path rather than the cause that follows it. */
    char operation[ERROR_DETAIL_BYTES - 48], cause[ERROR_DETAIL_BYTES];
    vsnprintf(operation, sizeof operation, format, arguments);
    return error_set(status, "%s: %s", operation, strerror_r(error, cause, sizeof cause));
}

cay_status io_error(int error, const char *format, ...) {
    va_list arguments;
    va_start(arguments);
    cay_status status = set_detail(get_status(error), error, format, arguments);
    va_end(arguments);
    return status;
}

cay_status io_path_error(int error, const char *format, ...) {
    va_list arguments;
    va_start(arguments);
    cay_status status = error == ENOENT || error == ENOTDIR ? CAY_NOT_FOUND : get_status(error);
    set_detail(status, error, format, arguments);
    va_end(arguments);
    return status;
}
