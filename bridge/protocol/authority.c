#include "protocol/authority.h"

#include "base/alloc.h"
#include "base/id.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <sodium.h>

#define CERTIFICATE_END "-----END CERTIFICATE-----\n"

enum { AUTHORITY_DAYS = 30 * 365, DOMAIN_DAYS = 30 };

typedef struct {
    int id;
    const char *value;
} extension;

/* The issuer is NULL for the authority's own. The extensions end with an empty one. */
static X509 *issue(EVP_PKEY *key, int days, const extension *extensions, X509 *issuer,
                   EVP_PKEY *issuers_key)
{
    X509 *c = X509_new();
    /* Clients find an issuer by its name, so no two bridges may share one. */
    char name[] = "cellbridge 0123456789abcdef";
    id_random_hex(name + strlen("cellbridge "), sizeof name - strlen("cellbridge "));
    uint64_t serial;
    randombytes_buf(&serial, sizeof serial);
    bool ok = c && X509_set_version(c, X509_VERSION_3) &&
              ASN1_INTEGER_set_uint64(X509_get_serialNumber(c), serial | 1) &&
              X509_time_adj_ex(X509_getm_notBefore(c), -1, 0, NULL) &&
              X509_time_adj_ex(X509_getm_notAfter(c), days, 0, NULL) && X509_set_pubkey(c, key) &&
              X509_NAME_add_entry_by_NID(X509_get_subject_name(c), NID_commonName, MBSTRING_ASC,
                                         (const unsigned char *)name, -1, -1, 0) &&
              X509_set_issuer_name(c, X509_get_subject_name(issuer ?: c));
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer ?: c, c, NULL, NULL, 0);
    for (const extension *e = extensions; ok && e->value; e++) {
        X509_EXTENSION *made = X509V3_EXT_conf_nid(NULL, &context, e->id, e->value);
        ok = made && X509_add_ext(c, made, -1);
        X509_EXTENSION_free(made);
    }
    if (ok && X509_sign(c, issuers_key, EVP_sha256()))
        return c;
    X509_free(c);
    return NULL;
}

char *authority_new(error *err)
{
    static const extension extensions[] = {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                                           {NID_key_usage, "critical,keyCertSign"},
                                           {NID_subject_key_identifier, "hash"},
                                           {0}};
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = key ? issue(key, AUTHORITY_DAYS, extensions, NULL, key) : NULL;
    BIO *pem = BIO_new(BIO_s_mem());
    char *text = NULL;
    if (certificate && PEM_write_bio_X509(pem, certificate) &&
        PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL)) {
        long len = BIO_get_mem_data(pem, &text);
        text = xstrndup(text, (size_t)len);
    } else {
        error_format(err, ERR_INTERNAL, "OpenSSL cannot make a certificate authority");
    }
    BIO_free(pem);
    X509_free(certificate);
    EVP_PKEY_free(key);
    return text;
}

span authority_certificate(const char *authority)
{
    const char *end = strstr(authority, CERTIFICATE_END);
    return (span){authority, end ? (size_t)(end - authority) + strlen(CERTIFICATE_END) : 0};
}

X509 *authority_sign(const char *authority, const char *domain, EVP_PKEY *key)
{
    AUTO_FREE char *names = xasprintf("DNS:%s", domain);
    const extension extensions[] = {{NID_subject_alt_name, names},
                                    {NID_key_usage, "critical,digitalSignature"},
                                    {NID_ext_key_usage, "serverAuth"},
                                    {NID_authority_key_identifier, "keyid"},
                                    {0}};
    BIO *pem = BIO_new_mem_buf(authority, -1);
    X509 *issuer = PEM_read_bio_X509(pem, NULL, NULL, NULL);
    EVP_PKEY *issuers_key = PEM_read_bio_PrivateKey(pem, NULL, NULL, NULL);
    X509 *certificate =
        issuer && issuers_key ? issue(key, DOMAIN_DAYS, extensions, issuer, issuers_key) : NULL;
    EVP_PKEY_free(issuers_key);
    X509_free(issuer);
    BIO_free(pem);
    return certificate;
}
