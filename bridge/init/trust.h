/* Making the sandbox's programs trust the bridge's certificate authority. See protocol/init.h. */
#pragma once

#include "init/call.h"

init_handler trust_authority;
