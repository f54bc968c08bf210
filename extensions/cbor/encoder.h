/* Encodes a value graph as CBOR. */
#ifndef CBOR_ENCODER_H
#define CBOR_ENCODER_H

#include "extensions/cbor/codec.h"

/* Appends `value` to `output`, all of which counts toward max_bytes. Unless `buffers` is nullptr,
 * appends to it each cay_buffer that a send would leave empty. Only reads the heap, so those
 * pointers are valid until the caller next allocates. Returns CAY_UNSENDABLE, CAY_NO_MEMORY or the
 * status of `encode_port`. */
[[nodiscard]] cay_status codec_encode(const codec *config, const void *value, vector *output,
                                      vector *buffers);

#endif
