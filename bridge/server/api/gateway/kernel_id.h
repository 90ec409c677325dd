/* Jupyter's API finds a kernel by its id alone, so no two kernels may share one. */
#pragma once

#include "base/id.h"
#include "server/sandboxes/sandbox.h"

/* The context's own id, except in a fork or a sandbox made from a snapshot, whose context ids are
 * its source's too. Returns text. */
char *kernel_id(const sandbox *s, const char *context_id, char text[ID_UUID_SIZE]);
