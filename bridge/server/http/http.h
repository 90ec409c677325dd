/* The HTTP server: requests, bodies and replies, on one libuv loop.
 *
 * A request belongs to its handler until the handler *finishes* it, exactly once, now or on a later
 * turn, with one of http_reply*, http_stream_end, http_abort, http_take_socket or websocket_accept.
 * Until then the request and every string taken from it stay valid, even if the client has gone;
 * what is written is then thrown away. Once it is finished, none of its callbacks fires again.
 *
 * Callbacks come from the loop, never from inside a call made here, and may finish the request. */
#pragma once

#include "base/error.h"
#include "base/span.h"
#include "server/http/listener.h"

#include <jansson.h>
#include <stdint.h>
#include <uv.h>

#define HTTP_UNKNOWN_LENGTH UINT64_MAX

typedef struct http_server http_server;
typedef struct http_request http_request;

/* Called once the headers are in. The body waits until it is asked for, so a request can be
 * refused before it has cost anything. */
typedef void (*http_handler)(http_request *request, void *data);

/* Owns the listener from here on. */
http_server *http_server_new(uv_loop_t *loop, listener bound, http_handler handler, void *data,
                             error *err);
/* Drops every connection, so unfinished requests get on_disconnect. Not from inside a callback.
 * The memory goes on the loop's next turn. */
void http_server_free(http_server *server);
/* Where a client on this machine reaches the server, such as "http://127.0.0.1:49980". */
const char *http_server_url(const http_server *server);
uint16_t http_server_port(const http_server *server);

/* Takes a connection that was accepted elsewhere, and whose other end has proved to be a node. */
void http_server_adopt(http_server *server, int fd);
bool http_is_adopted(const http_request *request);

/* Walks the requests whose replies have not all left: NULL gives the first, and follows
 * the last. */
const http_request *http_server_next_request(const http_server *server,
                                             const http_request *previous);
/* What the request is about, for whoever walks them. It is never followed. */
void http_set_subject(http_request *request, const void *subject);
const void *http_subject(const http_request *request);

uv_loop_t *http_loop(const http_request *request);
const char *http_method(const http_request *request);
/* The path as it was sent, still percent-encoded; the target also has the query. */
const char *http_path(const http_request *request);
const char *http_target(const http_request *request);
/* The first header of that name, in any letter case, or NULL. */
const char *http_header(const http_request *request, const char *name);
/* Whether a comma-separated header lists `token`, in any letter case. */
bool http_header_has(const http_request *request, const char *name, const char *token);
/* The same for a header's value. */
bool http_list_has(const char *list, const char *token);
/* The first query value of that name, decoded ("+" is a space), or NULL. */
const char *http_query(const http_request *request, const char *name);

typedef struct {
    const char *name;
    const char *value;
} http_field;

/* All of them, in the order sent. A field with a NULL name ends the list. */
const http_field *http_headers(const http_request *request);
const http_field *http_queries(const http_request *request);

/* Whether the path fits a pattern such as "/sandboxes/{id}/pause". "{name}" takes one segment, and
 * a last "{name...}" all that remain. Empty segments are ignored, so "//execute" is "/execute".
 * The pattern must outlive the request. */
bool http_match(http_request *request, const char *pattern);
/* What "{name}" took in the latest successful match, decoded (it may hold a "/"), or NULL. */
const char *http_param(const http_request *request, const char *name);

/* False, with a message, for a request made by a web page that this server did not serve: another
 * origin, a sandbox's port, or a foreign name that was pointed at this address (DNS rebinding).
 * `allowed` is a NULL-terminated list of further origins ("https://bridge.example"), or NULL. */
bool http_check_origin(const http_request *request, const char *const *allowed, error *err);

/* Ties an object to the request. `release` runs on a turn after the request has been finished,
 * with http_status still answering. One object per request; it is the dispatcher's. */
void http_attach(http_request *request, void *object, void (*release)(void *object));
/* The status of the reply, or 0 if none was begun. */
int http_status(const http_request *request);

/* Marks the request, and its socket if that is taken, for http_server_drop_tagged. */
void http_set_tag(http_request *request, const void *tag);
/* Gives another socket the request's tag, until it is closed. */
void http_tag_socket(const http_request *request, int fd);
/* Cuts off every request and socket that has the tag, as if its client had gone. */
void http_server_drop_tagged(http_server *server, const void *tag);

/* Collects the whole body and calls `on_body` with it, empty if there is none; the bytes last as
 * long as the request. If it is longer than `max_bytes` (413), stalls (408) or breaks off, the
 * request is finished here instead and nothing is called, so keep state in http_attach. */
void http_read_body(http_request *request, size_t max_bytes,
                    void (*on_body)(http_request *request, span body, void *data), void *data);

/* Any of these may be NULL. */
typedef struct {
    /* After http_body_resume: the next bytes of the body, borrowed, and then its end. */
    void (*on_body)(void *data, span bytes);
    void (*on_body_end)(void *data);
    /* http_stream_full was true, and no longer is. */
    void (*on_drain)(void *data);
    /* The client has gone or stalled. Nothing else fires; the request must still be finished. */
    void (*on_disconnect)(void *data);
} http_events;

/* Sets or replaces the request's callbacks. `events` must outlive the request. A client that has
 * already gone is reported too, on the next turn. */
void http_watch(http_request *request, const http_events *events, void *data);
bool http_is_connected(const http_request *request);

/* A streamed body starts paused. Beginning a reply throws away what is left of it. */
void http_body_resume(http_request *request);
void http_body_pause(http_request *request);

/* Adds a header to the reply that follows. One that holds a line break is left out. */
void http_add_header(http_request *request, const char *name, const char *value);

/* Whole replies. Each copies what it is given and finishes the request. */
void http_reply(http_request *request, int status, const char *content_type, span body);
void http_reply_empty(http_request *request, int status);
void http_reply_json(http_request *request, int status, const json_t *value);
/* Sends {"code":status,"message":...}. */
void http_reply_error(http_request *request, int status, const char *format, ...) PRINTF_LIKE(3);

/* Sends the headers at once. `length` is the body's, or HTTP_UNKNOWN_LENGTH for a chunked one. */
void http_stream_begin(http_request *request, int status, const char *content_type,
                       uint64_t length);
/* Always takes all the bytes; writes made in one turn leave together. Stop while http_stream_full
 * is true, and go on at on_drain. */
void http_stream_write(http_request *request, span bytes);
bool http_stream_full(const http_request *request);
void http_stream_end(http_request *request);

/* Sends what was written, then drops the connection without ending the reply. */
void http_abort(http_request *request);

/* For an upgrade: finishes the request with no reply, and hands over its non-blocking socket.
 * `on_socket` is called exactly once and owns `fd`, which is -1 if the client has gone. */
void http_take_socket(http_request *request, void (*on_socket)(void *data, int fd), void *data);
