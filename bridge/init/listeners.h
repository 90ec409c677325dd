/* The TCP ports on which something in the sandbox listens. */
#pragma once

#include "init/call.h"

init_handler listeners_list;
