/* A second system-call filter, for a sandbox that writes in a folder of the host. A set-id program
 * left there would let any user of the host act as the folder's owner, who may be root. */
#pragma once

#include "base/error.h"

/* From now on, giving a file a set-user-id or set-group-id bit fails with EPERM. The sandbox's main
 * filter deals with other architectures' calls. runsc needs openat2, whose mode cannot be judged;
 * the part of gVisor that runs a sandbox's code has a filter of its own against it. */
MUST_CHECK bool set_id_filter_install(bool allows_openat2, error *err);
