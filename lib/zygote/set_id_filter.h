/* A second system-call filter, for a sandbox that writes in a folder of the host. A set-id program
 * left there would let any user of the host act as the folder's owner, who may be root. */
#pragma once

#include "base/error.h"

/* From now on, giving a file a set-user-id or set-group-id bit fails with EPERM. The sandbox's main
 * filter deals with other architectures' calls. */
MUST_CHECK bool set_id_filter_install(error *err);
