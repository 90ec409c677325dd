/* One party to a Jupyter conversation: its key, its identity, and the requests it has seen.
 * Every function but new and free may be called from any thread. */
#pragma once

#include "base/buffer.h"
#include "jupyter/message.h"

enum {
    SESSION_SIGNATURE_SIZE = 65, /* HMAC-SHA256 in hex, with the NUL */
    SESSION_ID_SIZE = 64,        /* of the msg_id of our own messages, with the NUL */
};

typedef struct session session;

/* An empty key turns signing off, as the protocol says. */
session *session_new(const char *key);
void session_free(session *s);

/* Appends a fresh header to `out`, and stores its msg_id in `id` unless that is NULL.
 * A sequence of 0 is left out. */
void session_write_header(session *s, const char *type, uint64_t sequence, buffer *out,
                          char id[SESSION_ID_SIZE]);

void session_sign(const session *s, const message_parts *parts,
                  char signature[SESSION_SIGNATURE_SIZE]);
MUST_CHECK bool session_verify(const session *s, const message_parts *parts, span signature,
                               error *err);

/* Remembers a verified signature, and fails if it is among the last REPLAY_WINDOW. */
MUST_CHECK bool session_refuse_replay(session *s, span signature, error *err);
