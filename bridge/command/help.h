/* --help, written from the command rows. */
#pragma once

#include "command/cli.h"

#include <stdio.h>

#define HELP_TAGLINE "run untrusted code cells in stateful, isolated sandboxes"

/* Lists the commands whose names begin with that word, or all for NULL. False if none does. */
bool help_list_commands(FILE *out, const char *first_word);

void help_describe_command(FILE *out, const cli_command *command);
