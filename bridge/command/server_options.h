/* The options of `serve` and `stop`, which `cellbridge` describes and `cellbridge-server` obeys. */
#pragma once

#include "command/cli.h"

#define SERVE_DEFAULT_ADDRESS "127.0.0.1:49980"

extern const cli_option serve_options[];
extern const cli_option stop_options[];
