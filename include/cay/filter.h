/* Stream filters: a protocol layer, such as TLS, between a stream and its descriptor.
 *
 * The stream's user reads and writes as before. The stream passes those bytes through the filter,
 * which exchanges their encoded form with the transport. */
#ifndef CAY_FILTER_H
#define CAY_FILTER_H

#include <cay/io.h>

CAY_BEGIN_DECLS

/* The descriptor's side of a filter. It is valid until the filter is destroyed, and may be used
 * only inside the filter's functions. */
typedef struct cay_transport cay_transport;

/* Reads up to `capacity` bytes without waiting. `*length` is 0 if none is available yet. Returns
 * CAY_END_OF_STREAM when the peer has ended its output. */
CAY_API CAY_MUST_USE cay_status cay_transport_read(cay_transport *transport, void *bytes,
                                                   size_t capacity, size_t *length);

/* Writes all the bytes, queueing those that the system does not accept at once. */
CAY_API CAY_MUST_USE cay_status cay_transport_write(cay_transport *transport, const void *bytes,
                                                    size_t length);

/* Sets cay_error_detail() to a copy of `detail` and returns `status`, for a filter's errors. */
CAY_API cay_status cay_filter_set_error(cay_status status, const char *detail);

/* All five functions are required. They must not wait or use managed objects. An error closes the
 * stream with that status and the current cay_error_detail(). */
typedef struct cay_filter {
    /* Called at the start and whenever input arrives, until it sets `*complete`. */
    cay_status (*handshake)(void *state, cay_transport *transport, bool *complete);
    /* Decodes as many bytes as are available, up to `capacity`. Returns CAY_END_OF_STREAM at the
     * end of the input. The `*length` bytes are delivered whatever the status. */
    cay_status (*read)(void *state, cay_transport *transport, char *bytes, size_t capacity,
                       size_t *length);
    /* Encodes and writes all the bytes: 1 to CAY_FILTER_WRITE_BYTES of them. */
    cay_status (*write)(void *state, cay_transport *transport, const char *bytes, size_t length);
    /* Writes whatever marks the end of the output. */
    cay_status (*end)(void *state, cay_transport *transport);
    /* Runs once, on any thread. */
    void (*destroy)(void *state);
} cay_filter;

enum { CAY_FILTER_WRITE_BYTES = 16 << 10 };

#define CAY_DEFAULT_HANDSHAKE_TIMEOUT CAY_SECONDS(10)

typedef struct cay_filter_options {
    /* The unread input that precedes the filter's, and is dropped. Inside `received`, pass what it
     * would have returned: its return value is then ignored. The rest goes to the filter. */
    size_t used;
    /* The stream closes with CAY_TIMED_OUT if the handshake takes longer, in nanoseconds.
     * Default: CAY_DEFAULT_HANDSHAKE_TIMEOUT. */
    uint64_t handshake_timeout;
    /* Called with the stream's context when the handshake is complete. May be NULL. */
    void (*established)(cay_stream stream, void *context);
} cay_filter_options;

/* Inserts a filter. Earlier writes are sent unfiltered, and later ones are queued until the
 * handshake is complete. `filter` must outlive the stream. After an error `state` is still the
 * caller's. Returns CAY_EXISTS if the stream has a filter. `options` may be NULL. */
CAY_API CAY_MUST_USE cay_status cay_stream_set_filter(cay_stream stream, const cay_filter *filter,
                                                      void *state,
                                                      const cay_filter_options *options);

/* The state of the stream's filter, or NULL unless that filter is `filter`. */
CAY_API void *cay_stream_get_filter_state(cay_stream stream, const cay_filter *filter);

CAY_END_DECLS

#endif
