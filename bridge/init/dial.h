/* Connections to the ports on the sandbox's loopback. See `dial` in protocol.h. */
#pragma once

#include "init/call.h"

/* It never waits: the connection is made, and its bytes are carried, by one thread for all. */
init_handler dial_port;
