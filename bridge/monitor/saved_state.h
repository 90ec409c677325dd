/* What a copy of a sandbox takes from its folder, besides the files in its root. */
#pragma once

#include "base/error.h"

/* The contexts; and any saved memory, with the output log that its supervisor has open. */
MUST_CHECK bool saved_state_copy(int from_dir, int to_dir, error *err);

MUST_CHECK bool saved_state_remove(int dir, error *err);
