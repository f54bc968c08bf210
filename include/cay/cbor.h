/* Values as CBOR (RFC 8949), in memory and in files. This is libcay-cbor (pkg-config cay-cbor,
 * cay::cbor), and <cay/cay.h> does not include it. docs/cbor.md specifies the format.
 *
 * Sharing and cycles are preserved, and time is linear in the size. Every call needs an isolate,
 * accepts NULL `options`, and returns CAY_NO_MEMORY in place of failing the isolate. After an error
 * the output parameter is NULL. */
#ifndef CAY_CBOR_H
#define CAY_CBOR_H

#include <cay/cay.h>

CAY_BEGIN_DECLS

#define CAY_CBOR_DEFAULT_MAX_BYTES ((size_t)1 << 30)

/* A field that is zero takes its default. */
typedef struct cay_cbor_options {
    /* The record types that decoding may build, such as CAY_TYPE(job). Built-in types are always
     * allowed. A type with a raw field is CAY_INVALID, and two with one name are CAY_EXISTS. */
    const cay_type *const *types;
    size_t type_count;
    /* The largest encoding or file, in both directions. The decoded objects may take 8 times as
     * much. Default: CAY_CBOR_DEFAULT_MAX_BYTES. */
    size_t max_bytes;
    /* The most objects in a value, in both directions. Default: no limit. */
    size_t max_objects;
} cay_cbor_options;

/* Encodes `value`, which is left unchanged. Returns CAY_UNSENDABLE above a limit, or with the path
 * to a raw field, a nonzero port, a weak reference or a resource other than a buffer. */
CAY_API CAY_MUST_USE cay_status cay_cbor_encode(const void *value, const cay_cbor_options *options,
                                                cay_bytes **encoding);

/* Builds the one value that `data` holds, which may be untrusted. Returns CAY_INVALID, with the
 * offset in cay_error_detail(), for input that is malformed, truncated, above a limit, or of a type
 * that is not allowed. */
CAY_API CAY_MUST_USE cay_status cay_cbor_decode(const void *data, size_t size,
                                                const cay_cbor_options *options, void **value);

/* Files. These calls block the isolate; from one that must stay responsive, offload them. A missing
 * file or directory gives CAY_NOT_FOUND, and other system errors CAY_IO_ERROR or
 * CAY_NO_DESCRIPTORS. */

/* Replaces the file atomically and syncs it and its directory: after an error or a crash, `path`
 * holds the whole old file or the whole new one. An existing file keeps its permissions, and a
 * symbolic link to it is followed. Fails as cay_cbor_encode does, and with CAY_INVALID if `path` is
 * not a regular file. */
CAY_API CAY_MUST_USE cay_status cay_cbor_save(const char *path, const void *value,
                                              const cay_cbor_options *options);

/* Reads a file that cay_cbor_save wrote. Fails as cay_cbor_decode does, and with CAY_INVALID for
 * another format or a later version. */
CAY_API CAY_MUST_USE cay_status cay_cbor_load(const char *path, const cay_cbor_options *options,
                                              void **value);

/* As cay_cbor_load followed by cay_freeze, but decodes in a temporary isolate, so that the value
 * takes none of the caller's heap. */
CAY_API CAY_MUST_USE cay_status cay_cbor_load_frozen(const char *path,
                                                     const cay_cbor_options *options,
                                                     void **frozen);

CAY_END_DECLS

#endif
