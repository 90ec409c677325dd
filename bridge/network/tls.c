#include "network/tls.h"

#include "protocol/authority.h"
#include "protocol/ip_address.h"

#include <pthread.h>

#define HTTP_1_1 "\x08http/1.1"

static SSL_CTX *client;
static SSL_CTX *server;
static EVP_PKEY *server_key;

static void prepare_client(void)
{
    client = SSL_CTX_new(TLS_client_method());
    SSL_CTX_set_min_proto_version(client, TLS1_2_VERSION);
    SSL_CTX_set_verify(client, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_default_verify_paths(client);
}

static void trust_only(SSL *ssl, const char *authorities)
{
    X509_STORE *store = X509_STORE_new();
    BIO *pem = BIO_new_mem_buf(authorities, -1);
    for (X509 *each; (each = PEM_read_bio_X509(pem, NULL, NULL, NULL)); X509_free(each))
        X509_STORE_add_cert(store, each);
    BIO_free(pem);
    SSL_set0_verify_cert_store(ssl, store);
}

bool tls_connect(stream *s, const char *host, const char *authorities, error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_client);
    SSL *ssl = SSL_new(client);
    ip_address address;
    if (!ssl || !SSL_set1_host(ssl, host) ||
        (!ip_parse(host, &address) && !SSL_set_tlsext_host_name(ssl, host))) {
        SSL_free(ssl);
        return error_set(err, ERR_INTERNAL, "OpenSSL does not start");
    }
    if (authorities)
        trust_only(ssl, authorities);
    SSL_set_connect_state(ssl);
    return stream_start_tls(s, ssl, err);
}

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *chosen_len,
                           const unsigned char *offered, unsigned offered_len, void *argument)
{
    (void)ssl;
    (void)argument;
    return SSL_select_next_proto((unsigned char **)chosen, chosen_len,
                                 (const unsigned char *)HTTP_1_1, strlen(HTTP_1_1), offered,
                                 offered_len) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static void prepare_server(void)
{
    server_key = EVP_EC_gen("P-256");
    server = SSL_CTX_new(TLS_server_method());
    SSL_CTX_set_alpn_select_cb(server, choose_protocol, NULL);
    SSL_CTX_set_session_cache_mode(server, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_options(server, SSL_OP_NO_TICKET);
    SSL_CTX_set_num_tickets(server, 0);
}

bool tls_accept(stream *s, const char *domain, const char *authority, error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_server);
    X509 *certificate = authority ? authority_sign(authority, domain, server_key) : NULL;
    SSL *ssl = certificate ? SSL_new(server) : NULL;
    bool is_ready =
        ssl && SSL_use_certificate(ssl, certificate) && SSL_use_PrivateKey(ssl, server_key);
    X509_free(certificate);
    if (!is_ready) {
        SSL_free(ssl);
        return error_set(err, ERR_INTERNAL, "no certificate can be made for it");
    }
    SSL_set_accept_state(ssl);
    return stream_start_tls(s, ssl, err);
}
