/* Sparse ext4 images, in which Linux bounds bytes and inodes. For a config with has_disk_images.
 *
 * Root mounts them, so nobody else may have written one. They belong to IDENTITY_DISK_ID, which the
 * server and the supervisors can neither act as nor give a file to. */
#pragma once

#include "monitor/request.h"

/* In the state folder: an empty image of each size that has been asked for, to be copied. */
#define BLANK_IMAGES_FOLDER "blank-images"

/* Makes an empty one that holds about size_mb, and a file for each 4 KiB of that, unless the name
 * is taken. A size of 0 gives the largest. */
MUST_CHECK bool disk_image_make(const monitor_config *config, int dir, const char *name,
                                uint32_t size_mb, error *err);

/* A detached mount. All mounts of one image are one file system, which goes with the last. */
int disk_image_mount(int dir, const char *name, error *err);

/* The same two for an image that has no name yet, and that linkat can give one. */
int disk_image_new(const monitor_config *config, int dir, uint32_t size_mb, error *err);
int disk_image_mount_file(int image, error *err);

/* The blocks that ext4 keeps from writers, so that it can always finish what it has begun. */
uint64_t disk_image_spare_blocks(uint64_t total_blocks);

enum { DISK_IMAGE_BLOCK_BYTES = 4096 };
