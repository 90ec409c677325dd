/* Connections between nodes. Each end proves that it has the cluster's key, for this connection
 * alone, and the end that accepts it also proves which node it is. All of this blocks. */
#pragma once

#include "base/error.h"

enum { HANDSHAKE_KEY_BYTES = 32 };

/* `address` is IPV4:PORT or [IPV6]:PORT. The connection that it gives does not block. */
int handshake_dial(const unsigned char *key, const char *node, const char *address, error *err);

/* For a connection that `node` has accepted. It reads nothing past the handshake. */
MUST_CHECK bool handshake_answer(const unsigned char *key, const char *node, int socket);
