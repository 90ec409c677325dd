/* Parsing one command's arguments against its row. cli.h has the getters. */
#pragma once

#include "command/cli.h"

/* argv[0] is the last word of the command's name. The result borrows from argv. */
cli_args *args_parse(const cli_command *command, int argc, char **argv, error *err);
void args_free(cli_args *args);

/* That argv, ended by NULL. */
const char *const *args_words(const cli_args *args);
