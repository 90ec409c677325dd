/* The files of the host's /etc that the programs in its /usr need. None of them holds a secret. */
#pragma once

#include "builder/stage.h"

void host_settings_describe(const plan *p, fingerprint *inputs);

/* A root file system gets only the certificates that it lacks, beside its own. What a parent
 * template has is kept too, since its recipe may have changed it. */
MUST_CHECK bool host_settings_copy(const draft *d, error *err);
