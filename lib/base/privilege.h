/* Giving up privilege, for good. */
#pragma once

#include "base/error.h"

#include <linux/capability.h>
#include <stdint.h>

#define PRIVILEGE(capability) (UINT64_C(1) << (capability))

/* Takes these ids, with only the capabilities in the mask `kept`, now and after exec,
 * and no way to gain others. The process must have one thread. */
MUST_CHECK bool privilege_drop(uint32_t uid, uint32_t gid, uint64_t kept, error *err);

/* For an ordinary user, who keeps its ids and cannot narrow its bounding set. */
MUST_CHECK bool privilege_drop_own(error *err);

/* For root: new files belong to that user and group, until the next exec. Capabilities stay. */
MUST_CHECK bool privilege_make_files_as(uint32_t id);
