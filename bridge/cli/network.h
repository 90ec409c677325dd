/* The options that say where a sandbox may connect to. */
#pragma once

#include "command/cli.h"

/* Rows for a command's table of options. */
/* clang-format off */
#define NETWORK_OPTIONS                                                                            \
    {"allow-out", "HOST", .help = "let it reach only such domains and ranges", .repeats = true},   \
    {"deny-out", "CIDR", .help = "keep it from this range, but for --allow-out", .repeats = true}, \
    {"header", "DOMAIN=NAME:VALUE", .help = "set this header in its HTTPS requests to DOMAIN",     \
     .repeats = true},                                                                             \
    {"no-internet", .help = "give it no network, but for --allow-out"}
/* clang-format on */

/* E2B's `network` object for all of them but --no-internet. */
json_t *network_from_options(const cli_args *args, error *err);
