/* The bridge's certificate authority, which signs for the domains that have header rules.
 * It is kept as PEM: the certificate, and then the key. */
#pragma once

#include "base/error.h"
#include "base/span.h"

#include <openssl/x509.h>

/* As a new string. */
char *authority_new(error *err);

/* The part that may enter a sandbox. */
span authority_certificate(const char *authority);

/* A certificate that says that `key` speaks for the domain, or NULL. */
X509 *authority_sign(const char *authority, const char *domain, EVP_PKEY *key);
