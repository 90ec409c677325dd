/* The file systems that the guest's children see. The caller has a mount namespace of its own, and
 * nothing of the guest's root can be reached from it afterwards. */
#pragma once

#include "base/json.h"

/* The template alone, which no sandbox can change, with a home that can be written. */
MUST_CHECK bool root_enter_template(error *err);

/* The sandbox's files, from a GUEST_LAUNCH. The caller is PID 1 of a new namespace. */
MUST_CHECK bool root_enter_sandbox(const json_t *launch, error *err);

/* For a child that is about to exit, with a GUEST_LAUNCH's mounts and the namespace of that. */
MUST_CHECK bool root_add_mounts(const json_t *paths, int mount_namespace, error *err);
