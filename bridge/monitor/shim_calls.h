/* What a running sandbox's shim does when asked, by the server or by the supervisor. */
#pragma once

#include "monitor/uplink.h"

typedef struct {
    instance instance;
    uplink uplink;
    int caller; /* the connection of the call being answered */
    pid_t supervisor_pid;
    int supervisor_pidfd;
    pid_t measurer; /* the child that last walked the disk, or 0 */
    bool is_stopping;
} shim;

/* Answers one call of protocol/monitor.h. */
void shim_answer_server(shim *s, int connection);

/* Answers one request of protocol/shim.h, and never waits. False if the supervisor has gone, or
 * broken the protocol. */
bool shim_answer_supervisor(shim *s, int channel);

void shim_end_measurer(shim *s);
