/* What this program gives up before it reads a frame, in case one should take it over. */
#pragma once

#include "base/error.h"

/* Afterwards it has no root and no capabilities, and its system calls only serve clients of the
 * internet, make threads, and read files, such as the resolver's settings and certificates. */
MUST_CHECK bool confinement_enter(unsigned max_descriptors, error *err);
