#include "server/api/signed_url.h"

#include "base/alloc.h"
#include "base/span.h"

#define SIGNATURE_PREFIX "v1_"

static bool decode_signature(span text, unsigned char signature[crypto_hash_sha256_BYTES])
{
    span encoded = span_after(text, strlen(SIGNATURE_PREFIX));
    size_t len = 0;
    return span_starts_with(text, SIGNATURE_PREFIX) &&
           sodium_base642bin(signature, crypto_hash_sha256_BYTES, encoded.data, encoded.len, NULL,
                             &len, NULL, sodium_base64_VARIANT_ORIGINAL_NO_PADDING) == 0 &&
           len == crypto_hash_sha256_BYTES;
}

static void take_in(crypto_hash_sha256_state *state, const char *text)
{
    crypto_hash_sha256_update(state, (const unsigned char *)text, strlen(text));
}

static void begin(signed_url *url, const signed_url_grant *grant)
{
    AUTO_FREE char *head =
        xasprintf("%s:%s:%s:", grant->path, grant->writes ? "write" : "read", grant->user);
    crypto_hash_sha256_init(&url->before_token);
    take_in(&url->before_token, head);
    url->expiry = grant->expiry;
}

static void finish(const signed_url *url, const char *token,
                   unsigned char signature[crypto_hash_sha256_BYTES])
{
    crypto_hash_sha256_state state = url->before_token;
    take_in(&state, token);
    if (url->expiry) {
        take_in(&state, ":");
        take_in(&state, url->expiry);
    }
    crypto_hash_sha256_final(&state, signature);
}

bool signed_url_parse(signed_url *url, const signed_url_grant *grant, const char *signature)
{
    /* With a colon in the user, the signature for one path could be passed off as another's. */
    if (strchr(grant->user, ':') || !decode_signature(span_of(signature), url->signature))
        return false;
    begin(url, grant);
    return true;
}

char *signed_url_sign(const signed_url_grant *grant, const char *token)
{
    signed_url url;
    begin(&url, grant);
    finish(&url, token, url.signature);
    char encoded[2 * sizeof url.signature];
    return xasprintf(SIGNATURE_PREFIX "%s",
                     sodium_bin2base64(encoded, sizeof encoded, url.signature, sizeof url.signature,
                                       sodium_base64_VARIANT_ORIGINAL_NO_PADDING));
}

bool signed_url_is_by(const signed_url *url, const char *token)
{
    unsigned char expected[crypto_hash_sha256_BYTES];
    finish(url, token, expected);
    return sodium_memcmp(expected, url->signature, sizeof expected) == 0;
}
