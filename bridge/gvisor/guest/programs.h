/* Our own programs, as the guest runs them: from its memory, so that they are saved with it and an
 * upgrade of cellbridge changes nothing that a saved process has mapped. */
#pragma once

#include "base/error.h"

/* Copies them beneath GUEST_PROGRAMS, and becomes the copy of this one. Returns true in that. */
MUST_CHECK bool programs_move_to_memory(const char *own_path, error *err);
