/* The native side of a TLS context resource. It is immutable, so isolates may share it. */
#ifndef EXTENSIONS_TLS_CONTEXT_H
#define EXTENSIONS_TLS_CONTEXT_H

#include <cay/cay.h>
#include <openssl/ssl.h>

typedef struct tls_context {
    SSL_CTX *ssl_context;
    bool is_server;
} tls_context;

/* The context that `resource` holds, or nullptr if it is any other value. */
const tls_context *tls_context_find(const cay_resource *resource);

#endif
