/* The state folder as `serve` and `stop` hold it. A lock keeps it to one of them at a time. */
#pragma once

#include "command/cli.h"

#include <sys/types.h>

typedef struct {
    char *path; /* absolute */
    int fd;
    int lock_fd;
} state_dir;

#define STATE_DIR_CLOSED ((state_dir){NULL, -1, -1})
#define AUTO_STATE_DIR AUTO(state_dir_close)

/* Opens the folder that --state-dir names, or the default one. Unless told to make it, a missing
 * one is ERR_NOT_FOUND. Only its owner may enter it afterwards. */
MUST_CHECK bool state_dir_open(state_dir *dir, const cli_args *args, bool make, error *err);
/* After isolation_open, which shows the folder anew. The old descriptor would lead out of it. */
MUST_CHECK bool state_dir_reopen(state_dir *dir, error *err);
void state_dir_close(state_dir *dir);

/* Takes the lock until the process ends. If another has it: ERR_CONFLICT, and *holder is that
 * process, or 0 if it cannot be seen from here. */
MUST_CHECK bool state_dir_lock(const state_dir *dir, pid_t *holder, error *err);

/* $CELLBRIDGE_API_KEY, else the key in the folder, else a new one. The folder then holds it. */
char *state_dir_api_key(const state_dir *dir, error *err);

/* Tells clients on this machine where the server is; NULL withdraws that. */
bool state_dir_publish_url(const state_dir *dir, const char *url, error *err);
