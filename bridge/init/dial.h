/* Connections to the ports on the sandbox's loopback. See `dial` in protocol/init.h. */
#pragma once

#include "init/call.h"

/* It only adds the call to the state's dial_epoll. */
init_handler dial_port;

/* For the main thread, when that set is readable: connects, or moves some bytes. Never waits. */
void dial_serve(int epoll);
