/* The registered commands, and what follows from their rows. */
#pragma once

#include "command/cli.h"

enum { COMMAND_MAX_OPTIONS = 48 };

/* Every command that is not hidden, by group and then by name, ended by NULL. Free the array. */
const cli_command **commands_listed(void);

/* The command named by the first words, or NULL. *word_count says how many it took. */
const cli_command *commands_find(char *const *words, int *word_count);

/* The command's own options and the shared ones that its row asks for. Returns their number. */
size_t command_options(const cli_command *command, const cli_option *out[COMMAND_MAX_OPTIONS]);

const char *command_group_title(cli_group group);
