/* The teams of a backup, with the hashes of their keys, their usage and encrypted secrets, and the
 * audit record. */
#pragma once

#include "cli/client.h"

MUST_CHECK bool backup_teams_save(client *c, const char *dir, error *err);

/* Tells of each that could not be restored, and returns how many those are. */
size_t backup_teams_restore(client *c, const char *dir);
