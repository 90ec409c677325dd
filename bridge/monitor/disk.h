/* Where a sandbox's writable layer lies: a folder that holds the overlay's files/ and work/.
 *
 * That is the root of an image (disk_image.h) where the host allows it. Checkpoints then have a
 * second image, so that neither can take the other's space. Elsewhere, and for a sandbox that has a
 * plain files/ already, it is the sandbox's own folder, and the supervisor watches its size.
 *
 * Callers have a mount namespace of their own. `dir` is the sandbox's folder. */
#pragma once

#include "isolation/linux/userns.h"
#include "monitor/host_reserve.h"
#include "monitor/keeper_setup.h"
#include "monitor/spare_disk.h"

/* Of a running, frozen or stopped sandbox. The checkpoints are in their place beneath files/. */
int disk_open(int dir, error *err);

/* A shim's hold on it. */
typedef struct {
    int dir;
    bool has_images;
    int folders[DISK_IMAGE_COUNT];
    host_reserve reserve;
} disk;

/* Makes what is missing. folders[DISK_FILES] is then ready for an overlay. */
MUST_CHECK bool disk_mount(disk *d, const keeper_setup *setup, const start_request *request,
                           int dir, error *err);

/* Takes that overlay, and gives the sandbox's root, with its limits in force. Both are detached. */
int disk_complete_root(disk *d, int overlay, id_range ids, error *err);

/* Of the files alone, if it has images. */
uint64_t disk_used_bytes(const disk *d);
