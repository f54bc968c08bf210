/* A TLS session as a stream filter. OpenSSL reaches the transport through a BIO whose writes never
 * block, so an operation can only be waiting for input. */
#include "extensions/tls/context.h"
#include "extensions/tls/error.h"
#include <cay/tls.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct tls_session {
    SSL *ssl;
    cay_transport *transport;
    cay_status transport_status; /* of the last failed transfer, whose detail is still set */
} tls_session;

/* The BIO. */

static BIO_METHOD *transport_method;

static int read_transport(BIO *bio, char *bytes, size_t capacity, size_t *length) {
    tls_session *session = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    cay_status status = cay_transport_read(session->transport, bytes, capacity, length);
    if (status)
        session->transport_status = status;
    else if (!*length)
        BIO_set_retry_read(bio);
    return *length > 0;
}

static int write_transport(BIO *bio, const char *bytes, size_t length, size_t *written) {
    tls_session *session = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    cay_status status = cay_transport_write(session->transport, bytes, length);
    if (status) session->transport_status = status;
    *written = status ? 0 : length;
    return !status;
}

static long control_transport(BIO *, int command, long, void *) {
    return command == BIO_CTRL_FLUSH;
}

static void create_transport_method(void) {
    transport_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "cay transport");
    if (!transport_method) return;
    BIO_meth_set_read_ex(transport_method, read_transport);
    BIO_meth_set_write_ex(transport_method, write_transport);
    BIO_meth_set_ctrl(transport_method, control_transport);
}

/* The filter. */

static SSL *begin_operation(tls_session *session, cay_transport *transport) {
    session->transport = transport;
    session->transport_status = CAY_OK;
    /* SSL_get_error reads the thread's queue, which other users of OpenSSL may have left filled. */
    if (ERR_peek_error()) ERR_clear_error();
    return session->ssl;
}

/* The status for the failed `result` of an operation: CAY_OK if it waits for input. */
static cay_status get_status(const tls_session *session, int result, const char *operation) {
    int error = SSL_get_error(session->ssl, result);
    if (error == SSL_ERROR_WANT_READ) return CAY_OK;
    bool is_established = SSL_is_init_finished(session->ssl);
    if (error == SSL_ERROR_ZERO_RETURN && is_established) return CAY_END_OF_STREAM;
    long verification = SSL_get_verify_result(session->ssl);
    if (verification != X509_V_OK && SSL_get_verify_mode(session->ssl) & SSL_VERIFY_PEER) {
        ERR_clear_error();
        return tls_set_error(CAY_IO_ERROR, "TLS %s: the peer's certificate was rejected: %s",
                             operation, X509_verify_cert_error_string(verification));
    }
    if (error == SSL_ERROR_ZERO_RETURN || session->transport_status == CAY_END_OF_STREAM) {
        ERR_clear_error();
        return tls_set_error(CAY_DISCONNECTED, "TLS %s: the peer closed the connection%s",
                             operation, is_established ? " without close_notify" : "");
    }
    if (!session->transport_status) return tls_set_error(CAY_IO_ERROR, "TLS %s failed", operation);
    ERR_clear_error();
    return tls_set_error(session->transport_status, "TLS %s: %s", operation, cay_error_detail());
}

static cay_status continue_handshake(void *session, cay_transport *transport, bool *complete) {
    int result = SSL_do_handshake(begin_operation(session, transport));
    *complete = result == 1;
    return *complete ? CAY_OK : get_status(session, result, "handshake");
}

static cay_status read_plaintext(void *session, cay_transport *transport, char *bytes,
                                 size_t capacity, size_t *length) {
    SSL *ssl = begin_operation(session, transport);
    for (size_t count; *length < capacity; *length += count)
        if (!SSL_read_ex(ssl, bytes + *length, capacity - *length, &count))
            return get_status(session, 0, "read");
    return CAY_OK;
}

static cay_status write_plaintext(void *session, cay_transport *transport, const char *bytes,
                                  size_t length) {
    size_t written;
    if (SSL_write_ex(begin_operation(session, transport), bytes, length, &written)) return CAY_OK;
    cay_status status = get_status(session, 0, "write");
    if (status && status != CAY_END_OF_STREAM) return status;
    return tls_set_error(CAY_DISCONNECTED, "TLS write: the session accepts no more data");
}

static cay_status send_close_notify(void *session, cay_transport *transport) {
    int result = SSL_shutdown(begin_operation(session, transport));
    cay_status status = result < 0 ? get_status(session, result, "shutdown") : CAY_OK;
    /* After the peer's close_notify, OpenSSL reports any later failure as that. */
    return status == CAY_END_OF_STREAM ? CAY_OK : status;
}

static void destroy_session(void *session) {
    SSL_free(((tls_session *)session)->ssl);
    free(session);
}

static const cay_filter tls_filter = {.handshake = continue_handshake,
                                      .read = read_plaintext,
                                      .write = write_plaintext,
                                      .end = send_close_notify,
                                      .destroy = destroy_session};

/* The public calls. */

static tls_session *create_session(const tls_context *context) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_transport_method);
    tls_session *session = transport_method ? calloc(1, sizeof *session) : nullptr;
    if (!session) return nullptr;
    session->ssl = SSL_new(context->ssl_context);
    BIO *bio = session->ssl ? BIO_new(transport_method) : nullptr;
    if (!bio) {
        destroy_session(session);
        return nullptr;
    }
    BIO_set_data(bio, session);
    BIO_set_init(bio, 1);
    SSL_set_bio(session->ssl, bio, bio);
    (context->is_server ? SSL_set_accept_state : SSL_set_connect_state)(session->ssl);
    return session;
}

static cay_status set_expected_host(SSL *ssl, const char *host) {
    if (!host || !*host) {
        if (!(SSL_get_verify_mode(ssl) & SSL_VERIFY_PEER)) return CAY_OK;
        return tls_set_error(CAY_INVALID, "cay_tls_start: a client needs a `host` to verify");
    }
    /* An IPv6 address may be in brackets, and a name may end in the root's dot. */
    char name[TLSEXT_MAXLEN_host_name + 1];
    size_t length = strlen(host);
    bool has_brackets = host[0] == '[' && host[length - 1] == ']';
    length -= has_brackets ? 2 : host[length - 1] == '.';
    if (length && length < sizeof name) {
        snprintf(name, sizeof name, "%.*s", (int)length, host + has_brackets);
        /* SNI carries no addresses (RFC 6066). */
        if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), name) == 1) return CAY_OK;
        ERR_clear_error();
        SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
        /* To OpenSSL, a leading dot would match every subdomain. */
        if (name[0] != '.' && !strchr(name, ':') && SSL_set1_host(ssl, name) == 1 &&
            SSL_set_tlsext_host_name(ssl, name) == 1)
            return CAY_OK;
    }
    return tls_set_error(CAY_INVALID,
                         "cay_tls_start: `host` \"%.100s\" is not a name or an IP address", host);
}

cay_status cay_tls_start(cay_stream stream, const cay_resource *context,
                         const cay_tls_options *options) {
    ERR_clear_error();
    cay_tls_options chosen = options ? *options : (cay_tls_options){};
    const tls_context *native = tls_context_find(context);
    if (!native)
        return tls_set_error(CAY_INVALID, "cay_tls_start: `context` %p is not a TLS context",
                             (const void *)context);
    tls_session *session = create_session(native);
    if (!session) return tls_set_error(CAY_NO_MEMORY, "cay_tls_start: cannot create a session");
    cay_status status = native->is_server ? CAY_OK : set_expected_host(session->ssl, chosen.host);
    cay_keep(context);
    if (!status)
        status = cay_stream_set_filter(
            stream, &tls_filter, session,
            &(cay_filter_options){chosen.used, chosen.handshake_timeout, chosen.established});
    if (status) destroy_session(session);
    return status;
}

cay_status cay_tls_get_peer_subject(cay_stream stream, cay_string **subject) {
    ERR_clear_error();
    if (!subject) return tls_set_error(CAY_INVALID, "%s: `subject` is NULL", __func__);
    const tls_session *session = cay_stream_get_filter_state(stream, &tls_filter);
    const X509 *certificate = session && SSL_is_init_finished(session->ssl)
                                  ? SSL_get0_peer_certificate(session->ssl)
                                  : nullptr;
    if (!certificate)
        return tls_set_error(CAY_NOT_FOUND, "%s: `stream` has no peer certificate", __func__);
    BIO *text = BIO_new(BIO_s_mem());
    *subject = nullptr;
    if (text &&
        X509_NAME_print_ex(text, X509_get_subject_name(certificate), 0, XN_FLAG_RFC2253) >= 0) {
        char *bytes;
        long length = BIO_get_mem_data(text, &bytes);
        cay_hold_failure();
        *subject = cay_try_string_from(length ? bytes : "", (size_t)length);
        BIO_free(text);
        cay_allow_failure();
    } else {
        BIO_free(text);
    }
    return *subject ? CAY_OK
                    : tls_set_error(CAY_NO_MEMORY, "%s: cannot copy the subject", __func__);
}
