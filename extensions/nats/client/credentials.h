/* Signs a server's nonce with a .creds file: a user's JWT and an NKey seed. */
#ifndef NATS_CLIENT_CREDENTIALS_H
#define NATS_CLIENT_CREDENTIALS_H

#include <cay/status.h>

enum { SIGNATURE_BYTES = 64, SIGNATURE_TEXT_BYTES = (SIGNATURE_BYTES + 2) / 3 * 4 + 1 };

/* Reads the file on each call, so a renewed one takes effect and the seed is not kept. Sets `*jwt`,
 * which the caller frees, and the Ed25519 signature in base64url. Returns CAY_DISCONNECTED for a
 * missing or invalid file. */
[[nodiscard]] cay_status credentials_sign(const char *path, const char *nonce, char **jwt,
                                          char signature[SIGNATURE_TEXT_BYTES]);

#endif
