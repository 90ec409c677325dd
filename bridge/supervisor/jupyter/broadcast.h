/* The iopub channel that ZeroMQ clients subscribe to.
 *
 * libzmq can only stall everyone for a slow subscriber or skip messages in silence, and it bounds
 * messages, not bytes. So it publishes on a private socket, and each subscriber's bytes pass
 * through here, where one that falls too far behind is disconnected. */
#pragma once

#include "jupyter/channel.h"
#include "supervisor/guest/guest.h"

typedef struct broadcast broadcast;

/* Takes *listener. `on_change` fires when a subscriber has been welcomed, or has gone. */
broadcast *broadcast_new(guest *g, session *s, int *listener, void (*on_change)(void *owner),
                         void *owner, error *err);
void broadcast_free(broadcast *b);

void broadcast_send(broadcast *b, const message *msg);

size_t broadcast_subscribers(const broadcast *b);
/* There are subscribers, and what is sent now reaches everyone who has begun to connect. */
bool broadcast_reaches_all(broadcast *b);
