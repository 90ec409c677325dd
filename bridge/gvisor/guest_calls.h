/* What cellbridge-gvisor asks of the guest, which is gVisor's PID 1, on RELAY_GUEST streams.
 * Saved memory holds the guest that was current when its sandbox was made: only add to this. */
#pragma once

#include "protocol/gvisor.h"

#define GUEST_PROGRAM GUEST_RUNTIME "/bin/gvisor-guest"

/* In the guest's root, read once when it boots. */
#define GUEST_MANIFEST "/manifest.json"
#define GUEST_SUPERVISOR "/supervisor"

/* Empty folders there, for its own mounts. */
#define GUEST_PROGRAMS "/programs"
#define GUEST_CGROUPS "/cgroups"
#define GUEST_SCRATCH "/scratch"

/* {} -> {} */
#define GUEST_PING "ping"
/* {} -> {}, once the zygotes have loaded. */
#define GUEST_AWAIT_ZYGOTES "await_zygotes"
/* {limits, env, mounts, root, lost_memory?, ran_out_of_memory?} -> {}. Starts init, and a
 * supervisor for the RELAY_START stream that follows. If that was done before, it thaws them. */
#define GUEST_LAUNCH "launch"
/* {sandbox, supervisor} -> {}, once each is frozen or not, as its field says. */
#define GUEST_FREEZE "freeze"
