/* Uses libcay-tls: creates a client context, which calls into OpenSSL. */
#include <cay/cay.h>
#include <cay/tls.h>
#include <stdio.h>

static void start(void *unused) {
    cay_resource *context;
    if (cay_tls_context_new(NULL, &context)) cay_fail("%s", cay_error_detail());
    puts("tls works");
}

int main(void) { return cay_run(start, NULL, NULL); }
