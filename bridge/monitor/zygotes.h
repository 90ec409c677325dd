/* A keeper's two zygotes. The one for kernels runs the template's code, and so has limits. */
#pragma once

#include "monitor/keeper_setup.h"

/* Makes setup->zygote_cgroup. */
MUST_CHECK bool zygotes_limit(keeper_setup *setup, error *err);
void zygotes_allow_for(const keeper_setup *setup, size_t sandbox_count);

/* Each runs in a child of the keeper, with the zygote's end of its control socket, and returns only
 * when the zygote has failed or ended. */
void zygotes_run_kernels(const keeper_setup *setup, int control, error *err);
void zygotes_run_supervisors(const keeper_setup *setup, int control, error *err);
