/* Jupyter's channels over ZeroMQ, for both sides. Only this and subscriber_gate.c see libzmq.
 *
 * Nothing here blocks but transport_free. One thread at a time may use a channel. */
#pragma once

#include "jupyter/connection.h"
#include "jupyter/session.h"

/* A ZeroMQ context: two threads, started with the first channel. It does not survive a fork. */
typedef struct transport transport;

transport *transport_new(error *err);

/* For a process that is to be forked: pays ZeroMQ's one-time costs, and leaves no thread. */
void transport_warm_up(void);

/* Free its channels first. Waits for those given a linger time. */
void transport_free(transport *t);

typedef struct channel channel;
typedef struct subscriber_gate subscriber_gate;

typedef struct {
    int listen_fd;   /* channel_bind: a listening socket to take over, or 0 to make one */
    int queue_limit; /* messages held per peer and direction; 0 is 1,000, and -1 is no limit */
    int linger_ms;   /* how long unsent messages may outlive channel_free */
    int log_fd;      /* where dropped messages are logged; 0 is standard error, and -1 nowhere */
    /* channel_connect: required, and the same for one client's shell and stdin channels. */
    const char *identity;
    /* channel_bind of iopub: a subscriber with a full queue misses messages. Without this, the
     * send fails with ERR_BUSY and nobody gets the message. */
    bool lossy;
    subscriber_gate *gate; /* channel_bind of iopub: optional */
} channel_options;

/* The kernel's end (ROUTER; XPUB for iopub). It refuses replayed messages, and speaks only CurveZMQ
 * if `info` has the keys. The session must outlive the channel. */
channel *channel_bind(transport *t, session *s, const connection_info *info, channel_kind kind,
                      const channel_options *options, error *err);

/* The client's end (DEALER; SUB to everything for iopub). Sends queue until the kernel is there. */
channel *channel_connect(transport *t, session *s, const connection_info *info, channel_kind kind,
                         const channel_options *options, error *err);

void channel_free(channel *ch);

/* Signs the parts and queues them. Fails with ERR_BUSY when the peer's queue is full, and with
 * ERR_NOT_FOUND when the peer that the route names is gone. To relay a message, pass on its parts
 * with other routes. */
MUST_CHECK bool channel_send(channel *ch, const message_parts *parts, error *err);

/* Sends a message of our own: parts->header is replaced by a fresh one, whose msg_id is stored in
 * `id` unless that is NULL. */
MUST_CHECK bool channel_send_new(channel *ch, const char *type, const message_parts *parts,
                                 char id[SESSION_ID_SIZE], error *err);

/* Answers a request that arrived on the kernel's end. */
MUST_CHECK bool channel_reply(channel *ch, const message *request, const char *type, span metadata,
                              span content, error *err);

/* The next good message, or NULL when none waits. Forged, replayed, malformed and oversized ones
 * are dropped and logged. For the kernel's end of iopub and heartbeat, see channel_serve. */
message *channel_receive(channel *ch);

/* The same for a loop that a flood of bad messages must not hold up. After dropping a few dozen it
 * returns NULL with *gave_up set, and is to be called again soon. */
message *channel_receive_bounded(channel *ch, bool *gave_up);

/* Does what the kernel's end of these two channels owes its peers: echoes heartbeats, or greets
 * new iopub subscribers with iopub_welcome. Returns how many it answered. */
size_t channel_serve(channel *ch);

/* Switches `lossy` on the kernel's end of iopub. */
void channel_set_lossy(channel *ch, bool lossy);

/* Turns readable only on a change, and any use of the channel may swallow that. So before each
 * wait, and after each send, ask channel_has_input. channel_watch.h does this for libuv. */
int channel_fd(const channel *ch);
bool channel_has_input(channel *ch);
