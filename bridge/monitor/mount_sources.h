/* The mounts that a start request names (protocol/mount_list.h), opened for its container. */
#pragma once

#include "monitor/keeper_setup.h"
#include "monitor/volume.h"
#include "protocol/mount_list.h"

typedef struct {
    extra_mount extras[MOUNT_LIST_MAX]; /* each before those that lie in it */
    size_t count;
    uint32_t user;  /* the host id of the sandbox's user; 0 where the bridge has only its own */
    uint32_t maker; /* see shared_folder_open */
    volume_set *written; /* the caller's, which the writable volumes join */
} mount_sources;

#define AUTO_MOUNT_SOURCES AUTO(mount_sources_release)

/* The caller has a mount namespace of its own. The result borrows from the request. */
MUST_CHECK bool mount_sources_open(mount_sources *sources, const keeper_setup *setup,
                                   const start_request *request, error *err);

/* Makes the missing mount points in the sandbox's own root, and so never in a source. */
MUST_CHECK bool mount_sources_make_points(const mount_sources *sources, int root, error *err);

void mount_sources_release(mount_sources *sources);

/* Whether the sandbox can write where the host may honour set-id bits. */
bool mount_sources_write_to_host(const start_request *request);
