/* A sealed text is the base64 of a version byte, a nonce and an XChaCha20-Poly1305 message. The
 * nonce is a keyed hash of what is sealed. */
#include "server/sandboxes/vault.h"

#include "base/alloc.h"
#include "base/base64.h"
#include "base/file.h"
#include "base/id.h"

#include <sodium.h>

#define KEY_FILE "secrets-key"

enum {
    FORMAT_VERSION = 1,
    NONCE_LEN = crypto_aead_xchacha20poly1305_ietf_NPUBBYTES,
    TAG_LEN = crypto_aead_xchacha20poly1305_ietf_ABYTES,
    HEAD_LEN = 1 + NONCE_LEN,
    KEY_DIGITS = 64,
};

struct vault {
    char *key_path;
    bool has_keys;
    struct {
        uint8_t cipher[crypto_aead_xchacha20poly1305_ietf_KEYBYTES];
        uint8_t nonce[crypto_generichash_KEYBYTES];
    } keys;
};

static void wipe(buffer *b)
{
    sodium_memzero(b->data, b->len);
    buffer_release(b);
}

static bool derive_keys(vault *v, const char *text, const char *source, error *err)
{
    size_t len = strcspn(text, "\r\n");
    if (len < VAULT_MIN_KEY_LEN)
        return error_set(err, ERR_INVALID, "%s must hold at least %d random characters", source,
                         VAULT_MIN_KEY_LEN);
    crypto_generichash((uint8_t *)&v->keys, sizeof v->keys, (const uint8_t *)text, len, NULL, 0);
    v->has_keys = true;
    return true;
}

static bool read_key_file(vault *v, error *err)
{
    AUTO(wipe) buffer text = {0};
    error why = {0};
    if (file_read(AT_FDCWD, v->key_path, 4 * KIB, &text, &why))
        return derive_keys(v, buffer_string(&text), v->key_path, err);
    return why.code == ERR_NOT_FOUND || error_set(err, why.code, "%s", why.message);
}

vault *vault_open(const char *state_dir, const char *given_key, error *err)
{
    vault *v = xalloc(sizeof *v);
    v->key_path = xasprintf("%s/" KEY_FILE, state_dir);
    if (given_key ? derive_keys(v, given_key, VAULT_KEY_VARIABLE, err) : read_key_file(v, err))
        return v;
    free(v->key_path);
    free(v);
    return NULL;
}

static bool make_key_file(vault *v, error *err)
{
    char digits[KEY_DIGITS + 1];
    AUTO(wipe) buffer line = {0};
    buffer_printf(&line, "%s\n", id_random_hex(digits, sizeof digits));
    sodium_memzero(digits, sizeof digits);
    return file_replace(AT_FDCWD, v->key_path, buffer_span(&line), 0600, err) &&
           read_key_file(v, err);
}

json_t *vault_seal(vault *v, const char *purpose, const char *owner, const json_t *object,
                   error *err)
{
    if (!v->has_keys && !make_key_file(v, err))
        return NULL;
    AUTO(wipe) buffer text = {0};
    buffer_printf(&text, "%s of %s", purpose, owner);
    size_t label_len = text.len;
    json_write(&text, object);
    const uint8_t *label = (const uint8_t *)text.data;
    size_t len = HEAD_LEN + text.len - label_len + TAG_LEN;
    AUTO_FREE uint8_t *bytes = xalloc(len);
    bytes[0] = FORMAT_VERSION;
    crypto_generichash(bytes + 1, NONCE_LEN, label, text.len, v->keys.nonce, sizeof v->keys.nonce);
    crypto_aead_xchacha20poly1305_ietf_encrypt(bytes + HEAD_LEN, NULL, label + label_len,
                                               text.len - label_len, label, label_len, NULL,
                                               bytes + 1, v->keys.cipher);
    AUTO_BUFFER buffer encoded = {0};
    base64_encode(&encoded, (span){(const char *)bytes, len});
    return json_stringn(encoded.data, encoded.len);
}

json_t *vault_unseal(const vault *v, const char *purpose, const char *owner, const char *sealed)
{
    AUTO_BUFFER buffer decoded = {0};
    if (!v->has_keys || !sealed || !base64_decode(&decoded, span_of(sealed)) ||
        decoded.len <= HEAD_LEN + TAG_LEN || decoded.data[0] != FORMAT_VERSION)
        return NULL;
    const uint8_t *bytes = (const uint8_t *)decoded.data;
    AUTO_FREE char *label = xasprintf("%s of %s", purpose, owner);
    AUTO(wipe) buffer text = {0};
    if (crypto_aead_xchacha20poly1305_ietf_decrypt((uint8_t *)buffer_reserve(&text, decoded.len),
                                                   NULL, NULL, bytes + HEAD_LEN,
                                                   decoded.len - HEAD_LEN, (const uint8_t *)label,
                                                   strlen(label), bytes + 1, v->keys.cipher) != 0)
        return NULL;
    text.len = decoded.len - HEAD_LEN - TAG_LEN;
    return json_parse_object(buffer_span(&text), NULL);
}
