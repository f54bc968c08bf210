/* Reads a whole file, and replaces one atomically. Error details do not include the path. */
#ifndef CBOR_FILE_H
#define CBOR_FILE_H

#include "base/vector.h"
#include <cay/status.h>

/* Appends the file to `contents`. Returns CAY_INVALID if it has more than `max_bytes`, which for a
 * regular file is known before any is read. */
[[nodiscard]] cay_status file_read_all(const char *path, size_t max_bytes, vector *contents);

/* Writes and syncs a temporary file in the same directory, and renames it to `path`. */
[[nodiscard]] cay_status file_replace(const char *path, const void *data, size_t size);

#endif
