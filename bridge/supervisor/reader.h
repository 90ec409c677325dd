/* Answers for a hibernated sandbox, from what its supervisor has stored. */
#pragma once

#include "base/error.h"

/* Takes one call on the connection, as READER_PROGRAM in protocol/supervisor.h does. The current
 * folder is the sandbox's. If it fails, nothing has been sent. */
MUST_CHECK bool reader_answer(int connection, error *err);
