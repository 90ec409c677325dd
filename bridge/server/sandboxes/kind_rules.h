/* Which kind of isolation a sandbox gets, and which its owner may use. The operator can hold the
 * whole bridge, or one team, to a single kind. */
#pragma once

#include "server/sandboxes/private.h"

/* Settles settings->isolation for a new sandbox. Unless the caller named one, it comes in as the
 * recipe's or the original's, and may be raised to gVisor, but is never lowered. */
MUST_CHECK bool kind_rules_choose(const scope *owner, sandbox_settings *settings, error *err);

/* ERR_DENIED if the sandbox may no longer run, since it is of another kind. */
MUST_CHECK bool kind_rules_check(const sandbox *s, error *err);
