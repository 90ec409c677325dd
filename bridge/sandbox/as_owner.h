/* Work on a sandbox's files, whatever modes the sandbox gave them. */
#pragma once

#include "base/error.h"

/* Runs work, and blocks until it has ended. For an ordinary user it runs in a child process, in a
 * user namespace that lets it past the modes of that user's own files and of no others. So it must
 * open what it needs, and can hand back only its error. */
MUST_CHECK bool as_owner(bool (*work)(const void *data, error *err), const void *data, error *err);
