/* PID 1 of a realm. It keeps the zygote running and forks a supervisor for each launch, which
 * spares every sandbox the loading of a program. It has one thread, and holds nothing of any
 * sandbox. */
#pragma once

#include "sandbox/isolation/seat.h"

/* Returns once `launches` has closed and the last supervisor has ended. */
void keeper_run(realm_seat *seat, bool with_zygote, int launches);

/* For a realm that could not be set up: answers every launch with the failure. */
void keeper_refuse(int launches, const error *failure);
