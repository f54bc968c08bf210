/* Reads INFO and writes CONNECT, with jansson. */
#include "extensions/nats/client/handshake.h"

#include "base/utf8.h"
#include "extensions/cbor/codec.h"
#include "extensions/cbor/item.h"
#include "extensions/nats/client/credentials.h"
#include <jansson.h>

enum { MAX_MAX_PAYLOAD = 1 << 30, MAX_CLIENT_NAME_BYTES = 1024 };

static cay_status read_info_fields(const json_t *root, server_info *info) {
    /* Zero if it is absent or no number. A negative one means no limit. */
    double max_payload = json_number_value(json_object_get(root, "max_payload"));
    if (max_payload >= 0 && max_payload < MIN_MAX_PAYLOAD)
        return cay_proxy_error(CAY_DISCONNECTED, "the server's max_payload is %.0f, below %d bytes",
                               max_payload, MIN_MAX_PAYLOAD);
    const char *nonce = json_string_value(json_object_get(root, "nonce"));
    if (nonce && strlen(nonce) > MAX_NONCE_BYTES)
        return cay_proxy_error(CAY_DISCONNECTED, "the server's nonce has more than %d bytes",
                               MAX_NONCE_BYTES);
    bool is_unlimited = max_payload < 0 || max_payload > MAX_MAX_PAYLOAD;
    *info = (server_info){.max_payload = is_unlimited ? MAX_MAX_PAYLOAD : (size_t)max_payload,
                          .requires_tls = json_is_true(json_object_get(root, "tls_required")),
                          .offers_tls = json_is_true(json_object_get(root, "tls_available"))};
    if (nonce) memcpy(info->nonce, nonce, strlen(nonce) + 1);
    return CAY_OK;
}

cay_status handshake_parse_info(cay_span json, server_info *info) {
    json_error_t error;
    /* A client id may be too large for jansson's integers. */
    json_t *root = json_loadb(json.bytes, json.length, JSON_DECODE_INT_AS_REAL, &error);
    if (!root)
        return cay_proxy_error(CAY_DISCONNECTED, "the server's INFO is not JSON at byte %d",
                               error.position);
    cay_status status = read_info_fields(root, info);
    json_decref(root);
    return status;
}

static int append_json(const char *text, size_t size, void *output) {
    return vector_append(output, text, size) ? 0 : -1;
}

static bool is_utf8_or_null(const char *text) { return !text || utf8_is_valid(text, strlen(text)); }

cay_status handshake_put_connect(vector *output, const cay_nats_options *options,
                                 const server_url *url, const server_info *info,
                                 bool is_encrypted) {
    const char *user = options->user, *password = options->password, *token = options->token;
    if (url->user) {
        password = url->password;
        user = password ? url->user : nullptr;
        token = password ? nullptr : url->user;
    }
    if (!is_utf8_or_null(user) || !is_utf8_or_null(password) || !is_utf8_or_null(token))
        return cay_proxy_error(CAY_DISCONNECTED, "the user, password or token is not UTF-8");
    char name_storage[MAX_CLIENT_NAME_BYTES];
    const char *name = options->name;
    if (!is_utf8_or_null(name))
        name = text_sanitize(name_storage, sizeof name_storage, name, strlen(name));

    char *jwt = nullptr, signature[SIGNATURE_TEXT_BYTES];
    if (options->credentials_file) {
        cay_status status =
            credentials_sign(options->credentials_file, info->nonce, &jwt, signature);
        if (status) return status;
    }
    /* With protocol 1, the server announces an account's own max_payload in a later INFO. */
    json_t *root =
        json_pack("{sb sb sb si ss ss ss* ss* ss* ss* ss* ss*}", "verbose", false, "pedantic",
                  false, "tls_required", is_encrypted, "protocol", 1, "lang", "cay", "version",
                  CAY_VERSION_TEXT, "name", name, "user", user, "pass", password, "auth_token",
                  token, "jwt", jwt, "sig", jwt ? signature : (const char *)nullptr);
    bool is_written = root && vector_append(output, "CONNECT ", strlen("CONNECT ")) &&
                      !json_dump_callback(root, append_json, output, JSON_COMPACT) &&
                      vector_append(output, "\r\n", 2);
    json_decref(root);
    free(jwt);
    return is_written ? CAY_OK : report_no_memory("CONNECT");
}
