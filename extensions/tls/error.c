/* Reports errors together with the cause in OpenSSL's error queue. */
#include "extensions/tls/error.h"

#include <cay/filter.h>
#include <openssl/err.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

cay_status tls_set_error(cay_status status, const char *format, ...) {
    char operation[192], system_cause[64], detail[256];
    va_list arguments;
    va_start(arguments);
    vsnprintf(operation, sizeof operation, format, arguments);
    va_end(arguments);

    unsigned long code = ERR_peek_error();
    const char *cause = ERR_SYSTEM_ERROR(code)
                            ? strerror_r(ERR_GET_REASON(code), system_cause, sizeof system_cause)
                        : code ? ERR_reason_error_string(code)
                               : nullptr;
    if (ERR_GET_REASON(code) == ERR_R_MALLOC_FAILURE) status = CAY_NO_MEMORY;
    snprintf(detail, sizeof detail, "%s%s%.60s", operation, cause ? ": " : "", cause ? cause : "");
    ERR_clear_error();
    return cay_filter_set_error(status, detail);
}
