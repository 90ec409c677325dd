/* What this program gives up before it reads a frame, in case one should take it over. */
#pragma once

#include "base/error.h"

/* The shim has left it no privilege. Afterwards its system calls only serve clients of the
 * internet, make threads, and read files, such as the resolver's settings and certificates. */
MUST_CHECK bool confinement_enter(unsigned max_descriptors, error *err);
