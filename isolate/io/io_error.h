/* Converts system errors to statuses. Any thread. */
#ifndef ISOLATE_IO_IO_ERROR_H
#define ISOLATE_IO_IO_ERROR_H

#include "base/error.h"

/* Returns the status for an errno, never CAY_OK. The detail is the formatted text followed by the
 * system's description of `error`. */
CAY_PRINTF(2, 3) cay_status io_error(int error, const char *format, ...);

/* As io_error, for an operation on a path: a missing file gives CAY_NOT_FOUND. */
CAY_PRINTF(2, 3) cay_status io_path_error(int error, const char *format, ...);

#endif
