/* The calls about plain processes, whose descriptors the caller supplies. See protocol/init.h. */
#pragma once

#include "init/call.h"

init_handler processes_spawn, processes_sudo, processes_signal, processes_activity,
    processes_environment;
