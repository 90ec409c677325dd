/* One end of a framed connection, on a libuv loop. No callback fires from inside a peer_ call,
 * and none after peer_free, which is safe to call from any callback. */
#pragma once

#include "ipc/frame.h"

#include <uv.h>

typedef struct peer peer;

typedef struct {
    /* The frame is valid during the call. Keep a descriptor with TAKE_FD. */
    void (*on_frame)(void *owner, frame *f);
    /* Optional: everything queued has been written, after some of it had to wait. */
    void (*on_drain)(void *owner);
    /* The other side closed or broke the format, after its last whole frame. The owner still
     * frees the peer. A paused peer is told only once it is resumed. */
    void (*on_close)(void *owner, const error *why);
    size_t max_frame_len; /* 0 means 1 MiB */
    bool accepts_fds;
    bool drains_at_close; /* once the other side has closed, it can no longer be paused */
} peer_handlers;

/* Owns socket from here on. handlers must outlive the peer. */
peer *peer_new(uv_loop_t *loop, int socket, const peer_handlers *handlers, void *owner);

/* Closes at once, dropping what is still queued. */
void peer_free(peer *p);

/* Like peer_free, but what is queued is still written, for up to 30 s. */
void peer_finish(peer *p);

/* Hands the connection to another owner, as when a request has been dispatched. */
void peer_set_handlers(peer *p, const peer_handlers *handlers, void *owner);

/* Writes what the socket takes and queues the rest, without bound: a sender of much data stops
 * on peer_pending and goes on from on_drain. Sending to a closed peer does nothing. */
void peer_send(peer *p, frame_kind kind, span payload);
/* One frame from two pieces, of which only the first is copied to join them. */
void peer_send_joined(peer *p, frame_kind kind, span first, span second);
/* A NULL value is sent as {}. */
void peer_send_json(peer *p, frame_kind kind, const json_t *value);
void peer_send_error(peer *p, const error *failure);
/* FRAME_DATA unless data is empty, then FRAME_END {}, in one write: the other side wakes once. */
void peer_send_last(peer *p, span data);

/* Sends borrowed descriptors with a frame. Nothing may be queued before it. */
MUST_CHECK bool peer_send_fds(peer *p, frame_kind kind, const json_t *value, const fd_list *fds,
                              error *err);

/* For bulk data: a larger socket buffer lets the two sides work at the same time. */
void peer_widen(peer *p);

/* Borrowed. */
int peer_socket(const peer *p);

size_t peer_pending(const peer *p);

/* While paused no frame is delivered or read, which pushes back on the sender. */
void peer_pause(peer *p);
void peer_resume(peer *p);
