/* What the server gives up before it reads its first request. */
#pragma once

#include "base/error.h"

/* Installs its system-call filter. Root first becomes a user of its own, who sees only the state
 * folder, less any template store in it, and what /proc and the cgroups say of the host. */
MUST_CHECK bool server_confine(const char *state_dir, const char *template_store, error *err);
