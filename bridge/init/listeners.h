/* The TCP ports on which something in the sandbox listens. */
#pragma once

#include "init/call.h"

bool listeners_list(init_call *call, error *err);
