/* Carries many streams over one pair of pipes, between a process on the host and one inside gVisor.
 *
 * gVisor cuts a socket to the host whenever it saves, but leaves a pipe alone, and joins it to a
 * new one when it restores. So streams outlive a fork or a snapshot. Only the host opens streams,
 * and it takes what the guest sends as hostile. */
#pragma once

#include "base/error.h"

typedef enum {
    RELAY_SUPERVISOR,
    RELAY_INIT,
    RELAY_SOCKET_COUNT, /* those have sockets; the next two go through the control sockets */
    RELAY_START = RELAY_SOCKET_COUNT,
    RELAY_GUEST,
    /* For the host's relay, with no descriptor. The first is echoed once both pipes are empty, as
     * they must be for a save. They stay so until the second. */
    RELAY_QUIET,
    RELAY_RESUME,
} relay_request;

typedef struct {
    bool is_guest;
    int in;
    int out;
    /* Each message is one relay_request byte, with a stream that is to be opened or was opened. */
    int control;
    int listeners[RELAY_SOCKET_COUNT]; /* the host's */
    int folder;                        /* the guest's: where the sockets to dial are */
} relay_ends;

extern const char *const relay_socket_names[RELAY_SOCKET_COUNT];

/* Returns when the other relay or the control socket has gone, and what could be delivered has
 * been. False if the other relay broke the protocol. */
bool relay_run(const relay_ends *ends);

/* For the control socket's other end. The stream is borrowed, and may be -1. */
bool relay_ask(int control, relay_request request, int stream);
