/* A socket that does not block, under any number of layers of TLS. */
#pragma once

#include "base/error.h"
#include "base/span.h"

#include <openssl/ssl.h>

typedef struct {
    BIO *top;
    int socket; /* borrowed */
} stream;

enum { STREAM_AGAIN = -1, STREAM_FAILED = -2 };

stream stream_on(int socket);
void stream_release(stream *s);

/* Each gives a count of bytes, or one of the two above. A read gives 0 at the end. */
ssize_t stream_read(const stream *s, char *into, size_t len);
ssize_t stream_write(const stream *s, span bytes);

/* What to poll the socket for, right after a STREAM_AGAIN. */
short stream_awaited(const stream *s);

/* The rest wait, but no longer than a peer may take over one step of a handshake. */
MUST_CHECK bool stream_send(const stream *s, span bytes, error *err);
MUST_CHECK bool stream_receive(const stream *s, void *into, size_t len, error *err);

/* Consumes ssl. The stream carries its plain text from then on. */
MUST_CHECK bool stream_start_tls(stream *s, SSL *ssl, error *err);

/* Tells the peer that nothing more will be written. */
void stream_finish(const stream *s);
