/* In a .creds file, the JWT and then the seed are each on the line after a "---BEGIN" line. */
#include "extensions/nats/client/credentials.h"

#include "extensions/cbor/codec.h"
#include "extensions/cbor/file.h"
#include <openssl/err.h>
#include <openssl/evp.h>

enum { MAX_FILE_BYTES = 1 << 20 };

/* A seed is the base32 of two prefix bytes, an Ed25519 private key and a little-endian CRC-16. */
enum { PREFIX_BYTES = 2, KEY_BYTES = 32, SEED_BYTES = PREFIX_BYTES + KEY_BYTES + 2 };
enum { SEED_TEXT_LENGTH = (SEED_BYTES * 8 + 4) / 5 };

/* Returns the word that follows the next heading, terminated in place; or nullptr. */
static char *take_section(char **text) {
    char *heading = *text ? strstr(*text, "---BEGIN") : nullptr;
    *text = heading ? strchr(heading, '\n') : nullptr;
    if (!*text) return nullptr;
    *text += strspn(*text, " \t\r\n");
    char *word = strsep(text, " \t\r\n");
    return *word ? word : nullptr;
}

/* CRC-16/XMODEM. */
static uint16_t compute_checksum(const uint8_t *bytes, size_t size) {
    uint16_t crc = 0;
    for (size_t i = 0; i < size; i++) {
        crc ^= (uint16_t)(bytes[i] << 8);
        for (int bit = 0; bit < 8; bit++) crc = (uint16_t)(crc << 1 ^ (crc >> 15 ? 0x1021 : 0));
    }
    return crc;
}

static bool decode_seed(const char *text, uint8_t seed[SEED_BYTES]) {
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
    if (*text != 'S' || strlen(text) != SEED_TEXT_LENGTH) return false;
    uint32_t bits = 0;
    for (size_t bit_count = 0, size = 0; *text; text++) {
        const char *digit = strchr(alphabet, *text);
        if (!digit) return false;
        bits = bits << 5 | (uint32_t)(digit - alphabet);
        bit_count += 5;
        if (bit_count >= 8) seed[size++] = (uint8_t)(bits >> (bit_count -= 8));
    }
    return compute_checksum(seed, SEED_BYTES - 2) ==
           (seed[SEED_BYTES - 2] | seed[SEED_BYTES - 1] << 8);
}

static bool sign_nonce(const uint8_t *private_key, const char *nonce,
                       char text[SIGNATURE_TEXT_BYTES]) {
    uint8_t signature[SIGNATURE_BYTES];
    EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, private_key, KEY_BYTES);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool is_signed = key && context &&
                     EVP_DigestSignInit(context, nullptr, nullptr, nullptr, key) == 1 &&
                     EVP_DigestSign(context, signature, &(size_t){sizeof signature},
                                    (const uint8_t *)nonce, strlen(nonce)) == 1;
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(key);
    ERR_clear_error();
    if (!is_signed) return false;
    EVP_EncodeBlock((uint8_t *)text, signature, sizeof signature);
    text[strcspn(text, "=")] = '\0';
    for (char *digit = text; (digit = strpbrk(digit, "+/"));) *digit = *digit == '+' ? '-' : '_';
    return true;
}

static cay_status sign_with_contents(char *contents, const char *nonce, char **jwt,
                                     char signature[SIGNATURE_TEXT_BYTES]) {
    const char *jwt_text = take_section(&contents), *seed_text = take_section(&contents);
    if (!jwt_text || !seed_text)
        return cay_proxy_error(CAY_INVALID, "it has no %s", jwt_text ? "NKey seed" : "user JWT");
    uint8_t seed[SEED_BYTES];
    bool is_valid = decode_seed(seed_text, seed);
    bool is_signed = is_valid && sign_nonce(seed + PREFIX_BYTES, nonce, signature);
    explicit_bzero(seed, sizeof seed);
    if (!is_signed)
        return cay_proxy_error(CAY_INVALID, is_valid ? "OpenSSL cannot sign with Ed25519"
                                                     : "its NKey seed is malformed");
    return (*jwt = strdup(jwt_text)) ? CAY_OK : report_no_memory("the JWT");
}

cay_status credentials_sign(const char *path, const char *nonce, char **jwt,
                            char signature[SIGNATURE_TEXT_BYTES]) {
    vector contents = {};
    cay_status status = file_read_all(path, MAX_FILE_BYTES, &contents);
    if (!status)
        status = vector_append(&contents, "", 1)
                     ? sign_with_contents((char *)contents.data, nonce, jwt, signature)
                     : report_no_memory("the file");
    if (contents.size) explicit_bzero(contents.data, contents.size);
    vector_free(&contents);
    if (!status || status == CAY_NO_MEMORY || status == CAY_NO_DESCRIPTORS) return status;
    return cay_proxy_error(CAY_DISCONNECTED, "%s: %s", path, cay_error_detail());
}
