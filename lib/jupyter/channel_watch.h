/* Reads a channel from a libuv loop, a bounded batch per turn. */
#pragma once

#include <uv.h>

#include "jupyter/channel.h"

typedef struct channel_watch channel_watch;

/* The callback owns `msg`. It may send, pause or free the watch. */
typedef void channel_message_fn(void *data, message *msg);

/* Takes the channel. For the kernel's end of iopub or heartbeat, pass no callback: the watch then
 * calls channel_serve. */
channel_watch *channel_watch_new(uv_loop_t *loop, channel **ch, channel_message_fn *on_message,
                                 void *data);

/* Closes the channel at once; no callback follows. */
void channel_watch_free(channel_watch *w);

/* The channel, to send on right now. Ask again for each send: that is how the watch knows to look
 * for input whose signal the send may have swallowed. */
channel *channel_watch_sender(channel_watch *w);

/* While paused, messages stay queued, which pushes back on the sender. */
void channel_watch_pause(channel_watch *w, bool paused);
