/* Holds a team to its quotas. They count the limits that its sandboxes and volumes were given, and
 * not what those happen to use, so nothing that is let in can take the team past them. What is
 * still being made counts too. Each refusal is ERR_BUSY, and names the quota. */
#pragma once

#include "server/sandboxes/operation.h"

/* Lowers the defaults so that several sandboxes fit in the team's quotas. */
void quota_fit_defaults(const scope *owner, sandbox_limits *defaults);

/* For a sandbox whose settings have just been filled in. Also refuses folders of the host. */
MUST_CHECK bool quota_check_new(const sandbox *s, error *err);

/* Before a snapshot or a volume of that size is made. `draft`, if not NULL, stands in for it. */
MUST_CHECK bool quota_check_disk(scope *owner, int64_t more_mb, const sandbox *draft, error *err);

/* Before the operation makes its sandbox run, which then counts as running until it ends. */
MUST_CHECK bool quota_claim_running(operation *op, error *err);

/* Before a parked sandbox becomes a paused one, whose memory the host cannot take back. */
MUST_CHECK bool quota_check_unparking(const sandbox *s, error *err);

/* The two parts of those checks, for a cluster, whose database does the sums. */
void quota_add_use(const sandbox *s, int64_t used[QUOTA_COUNT]);
bool quota_refuse(const scope *owner, team_quota q, int64_t used, int64_t more, error *err);
