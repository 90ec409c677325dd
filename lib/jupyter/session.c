#include "jupyter/session.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/id.h"
#include "base/json_text.h"
#include "jupyter/replay_guard.h"

#include <inttypes.h>
#include <nettle/hmac.h>
#include <pthread.h>
#include <sodium.h>
#include <stdatomic.h>
#include <stdio.h>

enum { DIGEST_LEN = crypto_auth_hmacsha256_BYTES, SIGNED_PART_COUNT = 4, BULK_LEN = 16 * 1024 };

struct session {
    bool signs;
    crypto_auth_hmacsha256_state keyed; /* the state after the key, copied for each message */
    struct hmac_sha256_ctx keyed_for_bulk;
    char id[ID_UUID_SIZE];
    atomic_uint_fast64_t message_count;
    pthread_mutex_t seen_lock;
    replay_guard seen;
};

session *session_new(const char *key)
{
    session *s = xalloc(sizeof *s);
    s->signs = key[0] != '\0';
    crypto_auth_hmacsha256_init(&s->keyed, (const unsigned char *)key, strlen(key));
    hmac_sha256_set_key(&s->keyed_for_bulk, strlen(key), (const uint8_t *)key);
    id_uuid(s->id);
    pthread_mutex_init(&s->seen_lock, NULL);
    return s;
}

void session_free(session *s)
{
    if (!s)
        return;
    replay_guard_release(&s->seen);
    pthread_mutex_destroy(&s->seen_lock);
    sodium_memzero(s, sizeof *s);
    free(s);
}

void session_write_header(session *s, const char *type, uint64_t sequence, buffer *out,
                          char id[SESSION_ID_SIZE])
{
    char unwanted_id[SESSION_ID_SIZE];
    char date[CLOCK_TEXT_SIZE];
    if (!id)
        id = unwanted_id;
    snprintf(id, SESSION_ID_SIZE, "%s_%" PRIuFAST64, s->id, ++s->message_count);
    buffer_printf(out,
                  "{\"msg_id\":\"%s\",\"session\":\"%s\",\"username\":\"user\",\"date\":\"%s\","
                  "\"version\":\"" JUPYTER_PROTOCOL_VERSION "\",\"msg_type\":",
                  id, s->id, clock_format_us(clock_epoch_ns() / 1000, date));
    json_text_quote(out, span_of(type));
    if (sequence)
        buffer_printf(out, ",\"sequence\":%" PRIu64, sequence);
    buffer_add_text(out, "}");
}

static void digest_with_sodium(const session *s, const span parts[SIGNED_PART_COUNT],
                               unsigned char digest[DIGEST_LEN])
{
    crypto_auth_hmacsha256_state state = s->keyed;
    for (size_t i = 0; i < SIGNED_PART_COUNT; i++)
        crypto_auth_hmacsha256_update(&state, (const unsigned char *)parts[i].data, parts[i].len);
    crypto_auth_hmacsha256_final(&state, digest);
}

/* Nettle uses the processor's SHA instructions. On a large table or image, libsodium's portable
 * code would take longer than all else that happens to the message. */
static void digest_with_nettle(const session *s, const span parts[SIGNED_PART_COUNT],
                               unsigned char digest[DIGEST_LEN])
{
    struct hmac_sha256_ctx state = s->keyed_for_bulk;
    for (size_t i = 0; i < SIGNED_PART_COUNT; i++)
        hmac_sha256_update(&state, parts[i].len, (const uint8_t *)parts[i].data);
    hmac_sha256_digest(&state, DIGEST_LEN, digest);
}

void session_sign(const session *s, const message_parts *parts,
                  char signature[SESSION_SIGNATURE_SIZE])
{
    signature[0] = '\0';
    if (!s->signs)
        return;
    const span signed_parts[] = {parts->header, parts->parent, parts->metadata, parts->content};
    unsigned char digest[DIGEST_LEN];
    (parts->content.len < BULK_LEN ? digest_with_sodium : digest_with_nettle)(s, signed_parts,
                                                                              digest);
    sodium_bin2hex(signature, SESSION_SIGNATURE_SIZE, digest, sizeof digest);
}

bool session_verify(const session *s, const message_parts *parts, span signature, error *err)
{
    if (!s->signs)
        return true;
    char expected[SESSION_SIGNATURE_SIZE];
    session_sign(s, parts, expected);
    if (signature.len != SESSION_SIGNATURE_SIZE - 1 ||
        sodium_memcmp(expected, signature.data, signature.len) != 0)
        return error_set(err, ERR_UNAUTHENTICATED, "the signature does not match the key");
    return true;
}

bool session_refuse_replay(session *s, span signature, error *err)
{
    if (!s->signs)
        return true;
    uint64_t fingerprint = 0;
    span start = span_head(signature, 2 * sizeof fingerprint);
    if (sodium_hex2bin((unsigned char *)&fingerprint, sizeof fingerprint, start.data, start.len,
                       NULL, NULL, NULL) != 0)
        return error_set(err, ERR_UNAUTHENTICATED, "the signature is not hexadecimal");
    pthread_mutex_lock(&s->seen_lock);
    bool fresh = replay_guard_admit(&s->seen, fingerprint);
    pthread_mutex_unlock(&s->seen_lock);
    return fresh || error_set(err, ERR_CONFLICT, "the message is a replay of an earlier one");
}
