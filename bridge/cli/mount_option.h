/* --mount HOST[:GUEST][:ro] and --volume NAME:GUEST[:ro] */
#pragma once

#include "command/cli.h"

#define MOUNT_OPTION                                                                               \
    {                                                                                              \
        "mount", "HOST[:GUEST][:ro]",                                                              \
            .repeats = true,                                                                       \
            .help = "show this folder live in the sandbox; '.' becomes its working folder"         \
    }

/* Checks only the form, for options that are to be read later in another folder. */
MUST_CHECK bool mount_option_check(const cli_args *args, error *err);

/* A list as in protocol/mount_list.h, perhaps empty. Each folder goes by its real path. */
json_t *mount_option_read(const cli_args *args, error *err);

/* The `volumeMounts` of a create request. */
json_t *mount_option_read_volumes(const cli_args *args, error *err);

/* Whether a sandbox with these mounts can write in that local folder, and so put links there. */
bool mount_option_exposes(const json_t *mounts, const char *folder);

/* Whether the current folder and the sandbox's are out of each other's reach, as copying between
 * them needs: a link that the sandbox made here would lead a copy to any file of the user's. */
bool mount_option_allows_copying(const json_t *mounts);

/* For a command with --upload and --download: refuses them if that is not so. */
MUST_CHECK bool mount_option_check_copying(const cli_args *args, const json_t *mounts, error *err);
