/* One run of gVisor, from a boot or a restore to its end, with the relay that reaches into it. */
#pragma once

#include "base/json.h"
#include "gvisor/relay.h"

typedef struct {
    const char *platform;
    int listeners[RELAY_SOCKET_COUNT];
    /* Set by machine_start. */
    pid_t runsc;
    pid_t relay;
    int control;    /* the relay's; hangs up when the guest has ended */
    int complaints; /* what runsc and the guest write to standard error */
} machine;

/* Boots, or restores the memory in the folder `image`, and returns once the guest answers. After a
 * failure no process is left. */
MUST_CHECK bool machine_start(machine *m, const char *image, error *err);

/* One of guest_calls.h. Consumes the request. */
MUST_CHECK bool machine_call(const machine *m, json_t *request, error *err);

/* Writes its memory into the folder, and goes on. */
MUST_CHECK bool machine_checkpoint(const machine *m, const char *image, error *err);

/* The folder in /proc that lists the files which gVisor has open, or -1. */
int machine_open_files(error *err);

/* Puts the last complaint in the log, once the guest has ended by itself. */
void machine_log_end(machine *m);
