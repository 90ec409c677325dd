/* A volume's files. Under root they have the ids of slot 0, and each user sees them as its own. */
#pragma once

#include "monitor/request.h"

typedef struct {
    folder_name folder;
    uint32_t size_mb;
} volume_name;

/* Checks a request's {folder, size_mb}. */
MUST_CHECK bool volume_read_name(const json_t *request, volume_name *out, error *err);

/* A detached mount, in which the files have the ids of that slot. Any number of processes may hold
 * one. The caller has a mount namespace of its own. */
int volume_open(const monitor_config *config, const volume_name *name, uint32_t uid_slot,
                error *err);
