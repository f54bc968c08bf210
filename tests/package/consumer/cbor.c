/* Uses libcay-cbor: encodes a string and decodes it again. */
#include <cay/cbor.h>
#include <stdio.h>

static void start(void *unused) {
    cay_bytes *encoding;
    void *value;
    if (cay_cbor_encode(cay_string_new("works"), NULL, &encoding) ||
        cay_cbor_decode(cay_data(encoding), cay_length(encoding), NULL, &value))
        cay_fail("%s", cay_error_detail());
    printf("cbor %s\n", cay_chars(value));
}

int main(void) { return cay_run(start, NULL, NULL); }
