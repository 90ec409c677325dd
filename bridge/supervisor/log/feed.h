/* Sends bytes to a peer as they are produced: no faster than it reads, and a bounded share of them
 * on each turn of the loop. It ends the call when they run out. */
#pragma once

#include "ipc/peer.h"

typedef struct feed feed;

typedef enum {
    FEED_MORE,
    FEED_WAIT, /* until feed_wake */
    FEED_CUT,  /* nothing more can come: the connection closes, and the call has no ending */
    FEED_DONE,
} feed_step;

typedef struct {
    /* Does one small step, appending any bytes to `out`. */
    feed_step (*produce)(void *owner, buffer *out);
    /* Optional. */
    void (*on_frame)(void *owner, frame *f);
    /* The feed is gone. `complete` is false if the peer left first. The peer is finished unless
     * this takes it. */
    void (*on_end)(void *owner, bool complete, peer **p);
} feed_source;

/* Takes the peer. Nothing is produced before the first feed_wake. */
feed *feed_new(uv_loop_t *loop, peer *p, const feed_source *source, void *owner);

/* on_end may fire from inside. */
void feed_wake(feed *f);
