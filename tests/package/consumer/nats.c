/* Uses libcay-nats as far as its check of a URL, so that no server is needed. */
#include <cay/cay.h>
#include <cay/nats.h>
#include <stdio.h>

static void start(void *unused) {
    cay_nats *nats;
    cay_status status = cay_nats_connect("unsupported://127.0.0.1", NULL, &nats);
    if (status != CAY_INVALID) cay_fail("cay_nats_connect returned %s", cay_strerror(status));
    puts("nats works");
}

int main(void) { return cay_run(start, NULL, NULL); }
