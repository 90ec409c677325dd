/* E2B's signature for a file's URL: "v1_", then in base64 the SHA-256 of
 * PATH:OPERATION:USER:TOKEN[:EXPIRY], where TOKEN is a sandbox's access token. */
#pragma once

#include "base/cleanup.h"

#include <sodium.h>
#include <stdbool.h>

typedef struct {
    const char *path;
    bool writes;
    const char *user;
    const char *expiry; /* a number, as it was written; or NULL */
} signed_url_grant;

typedef struct {
    unsigned char signature[crypto_hash_sha256_BYTES];
    crypto_hash_sha256_state before_token;
    const char *expiry; /* borrowed from the grant */
} signed_url;

/* False if no token could have made that signature for the grant. */
MUST_CHECK bool signed_url_parse(signed_url *url, const signed_url_grant *grant,
                                 const char *signature);

/* A new string. */
char *signed_url_sign(const signed_url_grant *grant, const char *token);

/* Compares in constant time. */
bool signed_url_is_by(const signed_url *url, const char *token);
