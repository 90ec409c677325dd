/* Sends one execution's events to one caller: those in the log, then new ones, up to its ending. */
#pragma once

#include "ipc/peer.h"
#include "supervisor/log/history.h"

typedef struct {
    log_position begin;
    uint64_t after;        /* how many events to leave out */
    bool is_preview;       /* see events.h; a person who looks is no caller that has been told */
    bool log_stands_still; /* so there is no point in waiting */
    /* Optional: the caller has said that it is leaving. It is sent nothing more. */
    void (*on_abandon)(void *data, log_position begin);
    /* Optional: takes the peer back, once the ending is on its way. */
    void (*on_ended)(void *data, peer *p);
    void *data;
} follow_request;

/* Takes the peer, and frees itself at the ending or when the peer closes. */
void follower_start(uv_loop_t *loop, history *h, peer *p, const follow_request *request);
