/* The process that looks after one sandbox. protocol.h lists the calls that it answers. */
#pragma once

#include "sandbox/isolation/enclosure.h"
#include "supervisor/context/save_turns.h"

/* Reads the `start` call from connection_fd, which it owns, and serves until the sandbox is
 * stopped. It returns only if the sandbox could not be started, with an exit status. */
int supervisor_main(const realm_seat *seat, save_turns *turns, int connection_fd);
