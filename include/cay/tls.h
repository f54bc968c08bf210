/* TLS 1.2 and 1.3 on streams, for clients and servers. Link with libcay-tls.
 *
 * After cay_tls_start, a stream is used as before, and its bytes are encrypted. A failed handshake
 * is reported to `closed`, with the cause in cay_error_detail(): CAY_IO_ERROR for a rejected
 * certificate or a protocol error, CAY_TIMED_OUT or CAY_DISCONNECTED. cay_stream_end sends
 * close_notify. Input that ends without one may be truncated, and closes with CAY_DISCONNECTED. */
#ifndef CAY_TLS_H
#define CAY_TLS_H

#include <cay/filter.h>

CAY_BEGIN_DECLS

/* Files are in PEM format. */
typedef struct cay_tls_context_options {
    bool server; /* it accepts handshakes. Default: it initiates them, as a client */
    /* The trusted certificate authorities. A client trusts these in place of the system's. A
     * server with this option requires a client certificate that one of them has signed. */
    const char *ca_file;
    /* This end's certificate chain, which a server must have, and its unencrypted private key. */
    const char *certificate_file;
    const char *key_file; /* Default: `certificate_file` */
    /* A client accepts any certificate for any host, so the server is not authenticated. */
    bool skip_verification;
} cay_tls_context_options;

/* Reads the files and creates a context. It is a resource that any number of streams and isolates
 * may share, and that may be disposed while streams use it. Returns CAY_INVALID for a file that is
 * unreadable or malformed. With NULL `options` it is a client that trusts the system's
 * authorities. */
CAY_API CAY_MUST_USE cay_status cay_tls_context_new(const cay_tls_context_options *options,
                                                    cay_resource **context);

typedef struct cay_tls_options {
    /* For a client: the name or IP address, without a port, that the server's certificate must
     * match. A name is also sent as SNI. Required unless verification is skipped. */
    const char *host;
    /* These three are as in cay_filter_options. */
    size_t used;
    uint64_t handshake_timeout;
    void (*established)(cay_stream stream, void *context);
} cay_tls_options;

/* Starts the handshake on an open stream: directly after cay_stream_open, or later to upgrade a
 * plaintext connection, also from inside `received`. Earlier writes are sent in plaintext. Later
 * ones may follow at once, and are sent only after the handshake has succeeded. After an error the
 * stream is unchanged. `options` may be NULL. */
CAY_API CAY_MUST_USE cay_status cay_tls_start(cay_stream stream, const cay_resource *context,
                                              const cay_tls_options *options);

/* The subject of the peer's certificate in RFC 2253 form, such as "CN=worker-1,O=Example". Returns
 * CAY_NOT_FOUND before the handshake is complete, or if the peer sent no certificate. */
CAY_API CAY_MUST_USE cay_status cay_tls_get_peer_subject(cay_stream stream, cay_string **subject);

CAY_END_DECLS

#endif
