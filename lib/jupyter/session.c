#include "jupyter/session.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/id.h"
#include "base/json_text.h"
#include "jupyter/replay_guard.h"

#include <nettle/hmac.h>
#include <pthread.h>
#include <sodium.h>
#include <stdatomic.h>

struct session {
    bool signs;
    struct hmac_sha256_ctx keyed; /* the state after the key, copied for each message */
    char id[ID_UUID_SIZE];
    atomic_uint_fast64_t message_count;
    pthread_mutex_t seen_lock;
    replay_guard seen;
};

session *session_new(const char *key)
{
    session *s = xalloc(sizeof *s);
    s->signs = key[0] != '\0';
    hmac_sha256_set_key(&s->keyed, strlen(key), (const uint8_t *)key);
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
    buffer_add_text(out, "{\"msg_id\":\"");
    size_t id_start = out->len;
    buffer_add_text(out, s->id);
    buffer_add_text(out, "_");
    buffer_add_integer(out, ++s->message_count);
    if (id)
        memccpy(id, buffer_string(out) + id_start, '\0', SESSION_ID_SIZE);
    char date[CLOCK_TEXT_SIZE];
    buffer_add_text(out, "\",\"session\":\"");
    buffer_add_text(out, s->id);
    buffer_add_text(out, "\",\"username\":\"user\",\"date\":\"");
    buffer_add_text(out, clock_format_us(clock_epoch_ns() / 1000, date));
    buffer_add_text(out, "\",\"version\":\"" JUPYTER_PROTOCOL_VERSION "\",\"msg_type\":");
    json_text_quote(out, span_of(type));
    if (sequence) {
        buffer_add_text(out, ",\"sequence\":");
        buffer_add_integer(out, sequence);
    }
    buffer_add_text(out, "}");
}

/* Nettle uses the processor's SHA instructions. libsodium's portable code takes five times as long,
 * which on a large table or image is more than all else that happens to the message. */
void session_sign(const session *s, const message_parts *parts,
                  char signature[SESSION_SIGNATURE_SIZE])
{
    signature[0] = '\0';
    if (!s->signs)
        return;
    const span signed_parts[] = {parts->header, parts->parent, parts->metadata, parts->content};
    struct hmac_sha256_ctx state = s->keyed;
    for (size_t i = 0; i < ARRAY_LEN(signed_parts); i++) {
        if (signed_parts[i].len > 0)
            hmac_sha256_update(&state, signed_parts[i].len, (const uint8_t *)signed_parts[i].data);
    }
    uint8_t digest[SHA256_DIGEST_SIZE];
    hmac_sha256_digest(&state, sizeof digest, digest);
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
