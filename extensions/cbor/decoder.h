/* Decodes untrusted CBOR into the current heap. */
#ifndef CBOR_DECODER_H
#define CBOR_DECODER_H

#include "extensions/cbor/codec.h"

/* Decodes the one value that occupies `data` from offset `start` to `size`. Returns CAY_INVALID
 * with the offset for bad input, CAY_NO_MEMORY, or the status of `decode_port`. `data` is not read
 * if `size` is above max_bytes. */
[[nodiscard]] cay_status codec_decode(const codec *config, const uint8_t *data, size_t start,
                                      size_t size, void **value);

#endif
