/* Passes one HTTP request to a server that is not trusted, and its answer back. */
#pragma once

#include "server/http/http.h"

/* Takes the request and the connected socket. `pass_on` gives each request header's value as a new
 * string, or NULL to leave it out; it is asked only during this call. Both directions stream, with
 * back-pressure, and an accepted upgrade becomes a tunnel. */
void proxy_start(http_request *http, int socket,
                 char *(*pass_on)(const void *data, const http_field *header), const void *data);
