/* A sandbox's way out: a tap device whose only other end goes to cellbridge-network.
 *
 * Most sandboxes never use it, so the program starts only when the first packet appears. That
 * packet waits in the tap, and nothing leaves while no program runs. */
#pragma once

#include "monitor/instance.h"

#include <poll.h>

typedef struct {
    const instance *instance;
    uint32_t uid; /* the program's, on the host */
    json_t *policy;
    int tap;
    pid_t program;
    int control;
    int report;
    int64_t retry_at_ms;
} uplink;

/* Until a policy is set, the sandbox has only its loopback. */
uplink uplink_for(const instance *inst, uint32_t uid);

/* In force on return, for open connections too. The first that is not "offline" makes the tap. */
MUST_CHECK bool uplink_set_policy(uplink *u, json_t *policy, error *err);

/* As one FRAME_DATA, unread. It is empty if the program has never run. */
void uplink_send_report(const uplink *u, int connection);

/* What to wait for before calling uplink_attend, and for how long at most. */
struct pollfd uplink_awaited(const uplink *u, int *timeout_ms);

/* Starts the program, or notes that it has ended. */
void uplink_attend(uplink *u);

void uplink_end_program(uplink *u);
