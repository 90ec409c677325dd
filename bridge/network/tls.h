/* Both ends of TLS, by OpenSSL. What each needs is loaded when it is first used. */
#pragma once

#include "network/stream.h"

/* Verifies that the peer is `host`, a name or an address: by the authorities given in PEM, or, if
 * that is NULL, by the host's. */
MUST_CHECK bool tls_connect(stream *s, const char *host, const char *authorities, error *err);

/* Speaks HTTP/1.1 for the domain, with a certificate from the authority (protocol/authority.h). */
MUST_CHECK bool tls_accept(stream *s, const char *domain, const char *authority, error *err);
