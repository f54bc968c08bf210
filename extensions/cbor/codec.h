/* The configuration and constants that the encoder and decoder share. docs/cbor.md specifies the
 * encoding. libcay-cbor and libcay-nats each contain the codec, and neither exports it. */
#ifndef CBOR_CODEC_H
#define CBOR_CODEC_H

#include "base/vector.h"
#include <cay/cay.h>
#include <cay/proxy.h>

enum { TAG_TYPED = 27, TAG_SHAREABLE = 28, TAG_SHARED = 29, TAG_SELF_DESCRIBED = 55799 };

/* A typed array (RFC 8746) has one of 24 tags, whose low five bits describe its elements. */
enum {
    TAG_NUMBER_ARRAY = 64,
    NUMBER_ARRAY_TAG_COUNT = 24,
    NUMBERS_FLOAT = 16,
    NUMBERS_SIGNED = 8,
    NUMBERS_LITTLE_ENDIAN = 4,
    NUMBERS_SIZE_MASK = 3 /* log2 of an integer's size, or of half a float's */
};

/* A decoded value takes at most this many times max_bytes of heap. */
enum { DECODED_BYTES_PER_BYTE = 8 };

enum { PORT_ADDRESS_BYTES = 32 };

#define FROZEN_BUFFER_NAME "cay_frozen_buffer"

typedef struct codec {
    size_t max_bytes, max_objects;
    /* Convert between ports and PORT_ADDRESS_BYTES bytes; if nullptr, only the zero port is
     * accepted. `encode_port` may run twice for one field, and must not allocate in the heap. */
    cay_status (*encode_port)(void *context, cay_port port, void *address);
    cay_status (*decode_port)(void *context, const void *address, cay_port *port);
    void *context;
    vector allowed_types; /* see type_set.h; only the decoder reads it */
} codec;

/* Sets cay_error_detail(). */
static inline cay_status report_no_memory(const char *purpose) {
    (void)cay_proxy_error(CAY_NO_MEMORY, "cannot allocate memory for %s", purpose);
    return CAY_NO_MEMORY;
}

#endif
