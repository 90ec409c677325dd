/* A call to request->sandbox's supervisor or init, relayed to the HTTP caller.
 *
 * The relay reads from the sandbox only as fast as the caller takes the reply, and from the caller
 * only as fast as the sandbox takes the body. It frees itself when the call ends. If the sandbox is
 * killed or the connection to it breaks, the caller gets 502, or a stream that is cut off. */
#pragma once

#include "ipc/peer.h"
#include "server/api/api.h"
#include "server/sandboxes/call.h"

typedef struct relay relay;

/* How frames become a reply. Every hook is optional; a hook's own state goes in request->state. */
typedef struct {
    sandbox_service service;
    int status;               /* of a successful reply; 0 means 200, and 204 drops the result */
    const char *content_type; /* of a stream that the relay begins; NULL means JSON */
    size_t max_frame_len;     /* 0 means 16 MiB */
    /* For the first frame, once all is sent; 0 means SANDBOX_CALL_TIMEOUT_MS. */
    uint64_t timeout_ms;
    bool waits_for_ever;   /* no such limit */
    bool keeps_connection; /* the supervisor takes another call after this one's FRAME_END */

    /* The body of a BODY_STREAM route follows the call as FRAME_DATA, then FRAME_END. on_body and
     * on_body_end replace those sends: use relay_peer. */
    bool sends_body;
    void (*on_body)(relay *r, span bytes);
    void (*on_body_end)(relay *r);

    /* FRAME_JSON; ignored by default. */
    void (*on_json)(relay *r, frame *f);
    /* FRAME_DATA; relay_write by default. */
    void (*on_data)(relay *r, span bytes);
    /* FRAME_END. It must finish the request. The default ends a stream that has begun, and else
     * replies with the result, which from init must be a JSON object. */
    void (*on_end)(relay *r, frame *result);
    /* FRAME_ERROR or a timeout. It must finish the request. The default is api_fail,
     * or cuts off a stream that has begun. */
    void (*on_error)(relay *r, const error *err);
    /* The HTTP caller has gone, and the relay finishes the request. What this sends on relay_peer
     * is delivered before the connection closes. It does not fire when the server exits. */
    void (*on_disconnect)(relay *r);
    /* Lets a stream that has begun outlast the hibernation or crash of a sandbox that saves its
     * memory. It fires once that runs again, and makes the call anew on relay_peer. If it returns
     * false it has finished the request. `is_same` says that the sandbox's processes went on. */
    bool (*on_resume)(relay *r, bool is_same);
} relay_style;

/* Sends call, which it consumes. style must outlive the request. NULL if the call could not be
 * made, and then the request has been finished. No hook fires before this returns. */
relay *relay_start(api_request *request, const relay_style *style, json_t *call);

/* The same for a request that has no sandbox, on a connection that it takes. */
relay *relay_start_on(api_request *request, const relay_style *style, json_t *call,
                      peer *connection);

api_request *relay_request(const relay *r);
peer *relay_peer(const relay *r);

/* Sends the headers of a stream now. length may be HTTP_UNKNOWN_LENGTH. */
void relay_begin(relay *r, uint64_t length);
bool relay_has_begun(const relay *r);

/* Adds to the stream, beginning it if need be. */
void relay_write(relay *r, span bytes);

/* Once the stream has begun, writes bytes (borrowed for good) after each idle_ms of silence. They
 * go between frames, so every frame must then end where a message ends. 0 turns them off. */
void relay_keep_alive(relay *r, span bytes, uint64_t idle_ms);
