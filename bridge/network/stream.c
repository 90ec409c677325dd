#include "network/stream.h"

#include <openssl/err.h>
#include <poll.h>
#include <sys/socket.h>

enum { STEP_TIMEOUT_MS = 30 * 1000 };

stream stream_on(int socket)
{
    return (stream){BIO_new_socket(socket, BIO_NOCLOSE), socket};
}

void stream_release(stream *s)
{
    BIO_free_all(TAKE(s->top));
}

static ssize_t outcome(const stream *s, int result)
{
    if (result > 0)
        return result;
    if (BIO_should_retry(s->top))
        return STREAM_AGAIN;
    return result == 0 && ERR_peek_error() == 0 ? 0 : STREAM_FAILED;
}

ssize_t stream_read(const stream *s, char *into, size_t len)
{
    ERR_clear_error();
    return outcome(s, BIO_read(s->top, into, (int)len));
}

ssize_t stream_write(const stream *s, span bytes)
{
    ERR_clear_error();
    return outcome(s, BIO_write(s->top, bytes.data, (int)bytes.len)) ?: STREAM_FAILED;
}

short stream_awaited(const stream *s)
{
    return BIO_should_read(s->top) ? POLLIN : POLLOUT;
}

static bool await(const stream *s, short events, error *err)
{
    return poll(&(struct pollfd){s->socket, events, 0}, 1, STEP_TIMEOUT_MS) > 0 ||
           error_set(err, ERR_TIMEOUT, "it does not answer");
}

/* Whether to go on after that outcome. */
static bool carry_on(const stream *s, ssize_t result, error *err)
{
    if (result == STREAM_AGAIN)
        return await(s, stream_awaited(s), err);
    return result > 0 || error_set(err, ERR_UNAVAILABLE, "%s",
                                   ERR_reason_error_string(ERR_peek_error()) ?: "it hung up");
}

bool stream_send(const stream *s, span bytes, error *err)
{
    while (bytes.len > 0) {
        ssize_t count = stream_write(s, bytes);
        if (!carry_on(s, count, err))
            return false;
        bytes = span_after(bytes, count > 0 ? (size_t)count : 0);
    }
    return true;
}

bool stream_receive(const stream *s, void *into, size_t len, error *err)
{
    for (size_t done = 0; done < len;) {
        ssize_t count = stream_read(s, (char *)into + done, len - done);
        if (!carry_on(s, count, err))
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

bool stream_start_tls(stream *s, SSL *ssl, error *err)
{
    SSL_set_mode(ssl, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    /* Many servers just close. HTTP has its own lengths. */
    SSL_set_options(ssl, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
    SSL_set_read_ahead(ssl, 1);
    BIO *layer = BIO_new(BIO_f_ssl());
    BIO_set_ssl(layer, ssl, BIO_CLOSE);
    s->top = BIO_push(layer, s->top);
    ERR_clear_error();
    for (int result; (result = (int)BIO_do_handshake(layer)) <= 0;) {
        if (SSL_get_verify_result(ssl) != X509_V_OK)
            return error_set(err, ERR_UNAVAILABLE, "its certificate is not trusted: %s",
                             X509_verify_cert_error_string(SSL_get_verify_result(ssl)));
        if (!carry_on(s, outcome(s, result), err))
            return false;
    }
    return true;
}

void stream_finish(const stream *s)
{
    for (BIO *layer = s->top; BIO_method_type(layer) == BIO_TYPE_SSL; layer = BIO_next(layer)) {
        SSL *ssl;
        BIO_get_ssl(layer, &ssl);
        while (SSL_shutdown(ssl) < 0 && SSL_want_write(ssl) && await(s, POLLOUT, NULL)) {
        }
    }
    shutdown(s->socket, SHUT_WR);
}
