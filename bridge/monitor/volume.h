/* A volume's files: in an image (disk_image.h) where the host allows it, and else in a plain
 * folder. Under root they are stored with the ids of slot 0, and each sandbox sees them as
 * its own. */
#pragma once

#include "monitor/host_reserve.h"
#include "monitor/request.h"

typedef struct {
    folder_name folder;
    uint32_t size_mb;
} volume_name;

/* Checks a request's {folder, size_mb}. */
MUST_CHECK bool volume_read_name(const json_t *request, volume_name *out, error *err);

/* The volumes that a process lets others write. It holds them until it exits. */
typedef struct {
    buffer volumes;
} volume_set;

/* A detached mount, in which the files have the ids of that slot. Any number of processes may hold
 * one. It joins `written`, or is read-only if that is NULL. The caller has a mount namespace of its
 * own. */
int volume_open(const monitor_config *config, const volume_name *name, uint32_t uid_slot,
                volume_set *written, error *err);

/* Keeps those that have an image from filling the host's disk. */
MUST_CHECK bool volume_set_reserve(const volume_set *set, host_reserve *reserve, error *err);

/* The least that one without an image may still grow by: negative if it is past its limit, and
 * INT64_MAX if there is none. It walks their files. */
int64_t volume_set_room_bytes(const volume_set *set);
