/* The certificate authorities that the host trusts. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

/* For a pattern in braces, beneath /etc. */
#define CERTIFICATE_BUNDLES                                                                        \
    "ssl/certs/ca-*.crt,ssl/cert.pem,pki/tls/certs/ca-bundle.crt,pki/tls/cert.pem"

/* Adds those that a root lacks to its bundles. */
MUST_CHECK bool certificates_trust_hosts(int root_fd, error *err);
