/* Creates TLS contexts: certificates, keys, trusted authorities and protocol settings. */
#include "extensions/tls/context.h"

#include "extensions/tls/error.h"
#include <cay/tls.h>
#include <openssl/err.h>
#include <stdlib.h>

#define CALL "cay_tls_context_new: "

static void destroy_context(void *native) {
    SSL_CTX_free(((tls_context *)native)->ssl_context);
    free(native);
}

const tls_context *tls_context_find(const cay_resource *resource) {
    return cay_resource_has_destructor(resource, destroy_context) ? cay_native(resource) : nullptr;
}

/* OpenSSL's default would prompt on the terminal. */
static int refuse_passphrase(char *, int, int, void *) { return -1; }

static cay_status load_identity(SSL_CTX *context, const cay_tls_context_options *options) {
    const char *certificate_file = options->certificate_file;
    if (!certificate_file) {
        if (!options->server && !options->key_file) return CAY_OK;
        return tls_set_error(CAY_INVALID, CALL "`certificate_file` is NULL, but `%s` is set",
                             options->server ? "server" : "key_file");
    }
    const char *key_file = options->key_file ? options->key_file : certificate_file;
    SSL_CTX_set_default_passwd_cb(context, refuse_passphrase);
    if (SSL_CTX_use_certificate_chain_file(context, certificate_file) != 1)
        return tls_set_error(CAY_INVALID, CALL "cannot load `certificate_file` \"%s\"",
                             certificate_file);
    if (SSL_CTX_use_PrivateKey_file(context, key_file, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(context) != 1)
        return tls_set_error(CAY_INVALID, CALL "cannot load `key_file` \"%s\"", key_file);
    return CAY_OK;
}

static cay_status load_authorities(SSL_CTX *context, const cay_tls_context_options *options) {
    if (options->skip_verification && (options->server || options->ca_file))
        return tls_set_error(CAY_INVALID, CALL "`skip_verification` contradicts `%s`",
                             options->server ? "server" : "ca_file");
    if (options->skip_verification || (options->server && !options->ca_file)) return CAY_OK;
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
    if (!options->ca_file)
        return SSL_CTX_set_default_verify_paths(context) == 1
                   ? CAY_OK
                   : tls_set_error(CAY_IO_ERROR, CALL "cannot load the system's authorities");
    if (SSL_CTX_load_verify_file(context, options->ca_file) != 1)
        return tls_set_error(CAY_INVALID, CALL "cannot load `ca_file` \"%s\"", options->ca_file);
    if (options->server)
        SSL_CTX_set_client_CA_list(context, SSL_load_client_CA_file(options->ca_file));
    return CAY_OK;
}

static cay_status configure_context(SSL_CTX *context, const cay_tls_context_options *options) {
    if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION)
        SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(context, 1);
    /* Sessions resume from tickets, so that isolates share no cache and no lock. Without an id
     * context, a server that verifies clients fails each attempt to resume. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_session_id_context(context, (const unsigned char *)"cay", 3);
    cay_status status = load_identity(context, options);
    return status ? status : load_authorities(context, options);
}

cay_status cay_tls_context_new(const cay_tls_context_options *options, cay_resource **context) {
    ERR_clear_error();
    if (!context) return tls_set_error(CAY_INVALID, CALL "`context` is NULL");
    cay_tls_context_options chosen = options ? *options : (cay_tls_context_options){};
    tls_context *native = malloc(sizeof *native);
    if (!native) return tls_set_error(CAY_NO_MEMORY, CALL "cannot allocate a context");
    *native = (tls_context){
        .ssl_context = SSL_CTX_new(chosen.server ? TLS_server_method() : TLS_client_method()),
        .is_server = chosen.server};
    cay_status status = native->ssl_context
                            ? configure_context(native->ssl_context, &chosen)
                            : tls_set_error(CAY_NO_MEMORY, CALL "cannot create an SSL_CTX");
    if (status)
        destroy_context(native);
    else
        *context = cay_resource_new(native, destroy_context, nullptr);
    return status;
}
