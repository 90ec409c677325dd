/* Making and mounting a sandbox's images takes longer than all the rest of its start. So each
 * keeper has a process that keeps one set ready, of the sizes last asked for. It waits in a socket,
 * as descriptors of files with no name, and goes with that socket. */
#pragma once

#include "ipc/fd_list.h"
#include "monitor/request.h"

enum { DISK_FILES, DISK_CHECKPOINTS, DISK_IMAGE_COUNT };

typedef struct {
    uint32_t mb[DISK_IMAGE_COUNT];
} disk_sizes;

/* Returns when the socket is closed. The files are made in the state folder, `state`. */
void spare_disk_serve(const monitor_config *config, int state, int socket);

/* Asks for the next set. If one of these sizes was ready, gives its image files and then their
 * mounts. The files can be linked only by way of `state`. It never waits. */
bool spare_disk_take(int socket, const disk_sizes *sizes, fd_list *set);
