/* Init's part in a desktop: see protocol/desktop.h. */
#pragma once

#include "init/call.h"

init_handler desktop_pass_on;

/* As dial_port, but ERR_DENIED unless the port is that of a running stream. */
init_handler desktop_dial_stream;
