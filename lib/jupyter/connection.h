/* Jupyter's connection file: where a kernel's five channels are, and the key. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/span.h"

/* Also the order of a bridged kernel's listening descriptors. */
typedef enum {
    CHANNEL_SHELL,
    CHANNEL_IOPUB,
    CHANNEL_STDIN,
    CHANNEL_CONTROL,
    CHANNEL_HEARTBEAT,
} channel_kind;

enum { CHANNEL_COUNT = CHANNEL_HEARTBEAT + 1 };

typedef enum { TRANSPORT_TCP, TRANSPORT_IPC } transport_kind;

enum { CURVE_KEY_LEN = 40 }; /* in Z85 */

typedef struct {
    transport_kind transport;
    char ip[256]; /* for ipc, a path prefix; a leading @ means an abstract socket */
    int ports[CHANNEL_COUNT];
    char key[256];
    /* CurveZMQ's key pair for the kernel's end, or both empty. */
    char curve_public_key[CURVE_KEY_LEN + 1];
    char curve_secret_key[CURVE_KEY_LEN + 1];
} connection_info;

static inline bool connection_is_encrypted(const connection_info *info)
{
    return info->curve_secret_key[0] != '\0';
}

enum { CONNECTION_ENDPOINT_SIZE = 320 };

/* A new random key, with ports 1 to 5. For TCP, the caller then sets real ports. */
void connection_init(connection_info *info, transport_kind transport, const char *ip);

MUST_CHECK bool connection_parse(span text, connection_info *info, error *err);
void connection_format(const connection_info *info, buffer *out);

/* "tcp://127.0.0.1:5555" or "ipc://PREFIX-1". */
void connection_endpoint(const connection_info *info, channel_kind kind,
                         char endpoint[CONNECTION_ENDPOINT_SIZE]);

/* A listening socket for one channel of an ipc connection, to hand to a bridged kernel or to
 * channel_bind. Clients can connect to it before anybody accepts. */
int connection_listen(const connection_info *info, channel_kind kind, error *err);

const char *channel_name(channel_kind kind); /* "shell", "iopub", "stdin", "control", "hb" */
