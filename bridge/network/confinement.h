/* What this program gives up before it reads a frame, in case one should take it over. */
#pragma once

#include "base/error.h"

/* Afterwards it has no root and no capabilities, and its system calls only serve IPv4 clients and
 * read files: libslirp follows /etc/resolv.conf. */
MUST_CHECK bool confinement_enter(unsigned max_descriptors, error *err);
