/* Making a sandbox from the options that several commands share. */
#pragma once

#include "cli/client.h"
#include "cli/mount_option.h"
#include "cli/network.h"

/* Rows for a command's table of options. */
/* clang-format off */
#define NEW_SANDBOX_OPTIONS                                                                        \
    {"template", "NAME", .help = "a template, or a snapshot's id [data-analysis]", .letter = 't'}, \
    {"isolation", "KIND", .help = "namespaces, or gvisor for a kernel of its own"},                \
    {"cpus", "COUNT", .help = "how many processors the sandbox may use"},                          \
    {"memory", "MB", .help = "how much memory the sandbox may use"},                               \
    {"env", "NAME=VALUE", .help = "an environment variable", .letter = 'e', .repeats = true},      \
    MOUNT_OPTION,                                                                                  \
    {"volume", "NAME:GUEST[:ro]", .help = "mount this volume", .repeats = true},                   \
    NETWORK_OPTIONS
/* clang-format on */

/* For a command that also has --sandbox and --context: refuses options that do not go together. */
MUST_CHECK bool new_sandbox_check_options(const cli_args *args, error *err);

/* The body of a create request for those options, with no deadline. */
json_t *new_sandbox_request(const cli_args *args, error *err);

/* For a private bridge, builds a shipped template that this user has not built yet. */
MUST_CHECK bool new_sandbox_prepare(const client *c, const char *template_name, error *err);

/* Prepares the template, and returns the new sandbox's id and tokens. */
json_t *new_sandbox_create(client *c, const json_t *request, error *err);
