#include "network/greeting.h"

#include "network/http_head.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>

static SSL_CTX *reader;

/* Ends the handshake, which has served its purpose. */
static int on_server_name(SSL *ssl, int *alert, void *argument)
{
    (void)argument;
    greeting *g = SSL_get_app_data(ssl);
    g->kind = GREETING_TLS;
    domain_read(span_of(SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name) ?: ""), g->name);
    *alert = SSL_AD_USER_CANCELLED;
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

/* It protects nothing, so it takes whatever a client offers. */
static void prepare_reader(void)
{
    reader = SSL_CTX_new(TLS_server_method());
    SSL_CTX_set_security_level(reader, 0);
    SSL_CTX_set_min_proto_version(reader, 0);
    SSL_CTX_set_options(reader, SSL_OP_NO_TICKET);
    SSL_CTX_set_tlsext_servername_callback(reader, on_server_name);
}

static greeting read_tls(span bytes)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_reader);
    greeting g = {.kind = GREETING_OTHER};
    SSL *ssl = SSL_new(reader);
    if (!ssl)
        return g;
    BIO *input = BIO_new_mem_buf(bytes.data, (int)bytes.len);
    BIO_set_mem_eof_return(input, -1);
    SSL_set_bio(ssl, input, BIO_new(BIO_s_null()));
    SSL_set_app_data(ssl, &g);
    ERR_clear_error();
    if (SSL_get_error(ssl, SSL_accept(ssl)) == SSL_ERROR_WANT_READ)
        g.kind = GREETING_INCOMPLETE;
    SSL_free(ssl);
    return g;
}

static int stop_at_body(http_parser *parser)
{
    ((http_head *)parser)->is_whole = true;
    return -1;
}

static greeting read_http(span bytes)
{
    AUTO(http_head_release) http_head head = {0};
    http_parser_settings settings = http_head_settings();
    settings.on_headers_complete = stop_at_body;
    http_parser_init(&head.parser, HTTP_REQUEST);
    http_parser_execute(&head.parser, &settings, bytes.data, bytes.len);
    if (!head.is_whole)
        return (greeting){.kind = HTTP_PARSER_ERRNO(&head.parser) ? GREETING_OTHER
                                                                  : GREETING_INCOMPLETE};
    greeting g = {.kind = GREETING_HTTP};
    http_head_read_host(&head, g.name);
    return g;
}

greeting greeting_read(span bytes)
{
    if (bytes.len == 0)
        return (greeting){.kind = GREETING_INCOMPLETE};
    return bytes.data[0] == SSL3_RT_HANDSHAKE ? read_tls(bytes) : read_http(bytes);
}
