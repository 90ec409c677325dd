/* The server's end of a WebSocket, with back-pressure both ways.
 *
 * It belongs to whoever accepted it until websocket_close, which must be called exactly once, also
 * after on_close. Callbacks come from the loop, never from inside a call made here. */
#pragma once

#include "server/http/http.h"

typedef struct websocket websocket;

typedef enum { WEBSOCKET_TEXT, WEBSOCKET_BINARY } websocket_kind;

typedef enum {
    WEBSOCKET_NORMAL = 1000,
    WEBSOCKET_GOING_AWAY = 1001,
    WEBSOCKET_BAD_MESSAGE = 1007,
    WEBSOCKET_POLICY = 1008,
} websocket_status;

typedef struct {
    /* One whole message, borrowed. */
    void (*on_message)(void *data, websocket_kind kind, span message);
    /* websocket_full was true, and no longer is. May be NULL. */
    void (*on_drain)(void *data);
    /* The client closed, vanished or broke the protocol. Nothing else fires. */
    void (*on_close)(void *data);
} websocket_events;

bool websocket_requested(const http_request *request);

/* Finishes the request. `protocol` is the sub-protocol to agree on, or NULL. A message longer than
 * `max_message_bytes` closes the socket. A bad handshake is answered with 400, and gives NULL. */
websocket *websocket_accept(http_request *request, const char *protocol, size_t max_message_bytes,
                            const websocket_events *events, void *data);

/* Always takes the message. Stop while websocket_full is true, and go on at on_drain. */
void websocket_send(websocket *socket, websocket_kind kind, span message);
bool websocket_full(const websocket *socket);

void websocket_pause(websocket *socket);
void websocket_resume(websocket *socket);

/* Sends what is queued and a close frame, within a deadline, and frees the socket. */
void websocket_close(websocket *socket, websocket_status status, const char *reason);
