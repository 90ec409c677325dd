/* Passes one HTTP request to a server that is not trusted, and its answer back. */
#pragma once

#include "base/buffer.h"
#include "base/byte_stream.h"
#include "server/http/http.h"

/* Takes the request and the connected socket. `pass_on` gives each request header's value as a new
 * string, or NULL to leave it out; it is asked only during this call. Both directions stream, with
 * back-pressure, and an accepted upgrade becomes a tunnel. */
void proxy_start(http_request *http, int socket,
                 char *(*pass_on)(const void *data, const http_field *header), const void *data);

/* Between the nodes of a cluster: how often a request has been passed on, and that a node has made
 * it for itself. Neither is taken from a caller. */
#define PROXY_HOPS_HEADER "Cellbridge-Hops"
#define PROXY_NODE_HEADER "Cellbridge-Node"

typedef struct {
    /* Gives whether a header of the answer is passed back. */
    bool (*on_header)(void *data, const http_field *header);
    /* The request is finished. The stream is the caller's again, unless it has become a tunnel. */
    void (*on_end)(void *data, bool has_stream, bool is_reusable);
} proxy_hop_handlers;

/* The same for another node, on a connection that is kept. `lines` are further headers. `body` is
 * NULL unless it has been read already. */
void proxy_forward(http_request *http, byte_stream *node, const char *lines, const span *body,
                   const proxy_hop_handlers *handlers, void *data);

/* Appends the request's headers as they go to another node, but for those that frame its body. */
void proxy_write_headers(buffer *out, const http_request *http);
