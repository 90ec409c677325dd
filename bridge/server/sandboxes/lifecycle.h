/* Changes of a sandbox's state. Those of one sandbox happen one at a time, in the order asked, and
 * each is stored before it is acknowledged. done may be NULL. Once the sandbox has been killed they
 * fail with ERR_NOT_FOUND. A timeout_s of 0 means no deadline. */
#pragma once

#include "server/sandboxes/call.h"

/* For traffic: succeeds once the sandbox is ready. Fails with ERR_UNAVAILABLE if it is paused or
 * hibernated and has no autoResume. */
void lifecycle_ensure_running(sandbox *s, sandbox_done done, void *data);

/* Changes nothing, and ends once the changes that were asked for earlier have. Never fails. */
void lifecycle_wait(sandbox *s, sandbox_done done, void *data);

/* Leaves a running sandbox's deadline alone, and gives one that wakes its last timeout again. */
enum { LIFECYCLE_SAME_TIMEOUT = -1 };

typedef struct {
    int64_t timeout_s; /* never shortens a running sandbox's life */
    bool drop_memory;  /* if it is not running, start it from its files alone */
} lifecycle_resumption;

/* Wakes the sandbox if need be. The result is {"resumed": whether it had to}. */
void lifecycle_resume(sandbox *s, lifecycle_resumption how, sandbox_done done, void *data);

/* Freezes its processes. ERR_CONFLICT if it is not running; one that was parked is no longer so. */
void lifecycle_pause(sandbox *s, sandbox_done done, void *data);

/* Saves its variables, or under gVisor all its memory, and ends its processes. The result's
 * "not_kept" says what was lost. */
void lifecycle_hibernate(sandbox *s, sandbox_done done, void *data);

/* Pauses it until the host runs short (shortage.h), or hibernates it at once if that loses nothing.
 * One that sleeps already is left as it is. */
void lifecycle_park(sandbox *s, sandbox_done done, void *data);

/* Ends its processes and keeps its files, but no variables. ERR_CONFLICT if it is not running. */
void lifecycle_shut_down(sandbox *s, sandbox_done done, void *data);

/* Ends its processes now. It wakes with the variables of its last checkpoint. */
void lifecycle_halt(sandbox *s, sandbox_done done, void *data);

/* Ends its processes and deletes its files. It is gone from the registry at once. */
void lifecycle_kill(sandbox *s, sandbox_done done, void *data);

/* Counts from now, and may shorten its life. ERR_CONFLICT if it is not running. */
void lifecycle_set_timeout(sandbox *s, int64_t timeout_s, sandbox_done done, void *data);

/* Moves its deadline to now, and keeps its timeout for the next wake. ERR_CONFLICT as above. */
void lifecycle_expire_now(sandbox *s, sandbox_done done, void *data);

void lifecycle_set_retention(sandbox *s, int64_t retention_s, sandbox_done done, void *data);

/* Replaces the caller's network settings, but for "public". */
void lifecycle_set_network(sandbox *s, json_t *network, sandbox_done done, void *data);

/* Gives done a network_report_to_json, or {} if it has no processes. Never fails. */
void lifecycle_read_network_report(sandbox *s, sandbox_done done, void *data);

/* Gives its processes today's policy, after the operator's options, the team's or a secret have
 * changed. */
void lifecycle_reapply_network(sandbox *s, sandbox_done done, void *data);
