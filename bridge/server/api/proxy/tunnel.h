/* Joins an upgraded client connection to a server's, byte for byte, until either closes. */
#pragma once

#include "base/byte_stream.h"
#include "server/http/http.h"

enum { TUNNEL_HIGH_WATER_BYTES = 256 * 1024 };

/* Finishes the request and consumes *server. `greeting` goes to the client first. */
void tunnel_start(http_request *http, byte_stream **server, span greeting);

/* The same for two sockets, which it owns from here on. */
void tunnel_join(uv_loop_t *loop, int client, int server);
