/* Reports errors together with the cause in OpenSSL's error queue. */
#ifndef EXTENSIONS_TLS_ERROR_H
#define EXTENSIONS_TLS_ERROR_H

#include <cay/status.h>

/* Sets the detail to the formatted text, followed by OpenSSL's first queued error if there is one,
 * and clears that queue. Returns `status`, or CAY_NO_MEMORY if that was the cause. */
CAY_PRINTF(2, 3) cay_status tls_set_error(cay_status status, const char *format, ...);

#endif
