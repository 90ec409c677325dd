#include "monitor/spare_disk.h"

#include "base/file.h"
#include "ipc/unix_socket.h"
#include "monitor/disk_image.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

/* Lets the sandbox that asked finish its start first. */
enum { DELAY_MS = 20, SET_COUNT = 2 * DISK_IMAGE_COUNT };

static bool send_set(int socket, const disk_sizes *sizes, const fd_list *set)
{
    return unix_socket_send(socket, (span){(const char *)sizes, sizeof *sizes}, SPAN(""), set) > 0;
}

/* So that the blocks which a start needs have been read. */
static void warm_up(int mount)
{
    static const char *const folders[] = {"work", "files"};
    for (size_t i = 0; i < ARRAY_LEN(folders); i++)
        mkdirat(mount, folders[i], 0700);
    for (size_t i = 0; i < ARRAY_LEN(folders); i++)
        unlinkat(mount, folders[i], AT_REMOVEDIR);
}

static void offer(const monitor_config *config, int state, int socket, const disk_sizes *sizes)
{
    AUTO_FD_LIST fd_list set = {{-1, -1, -1, -1}, SET_COUNT};
    for (size_t i = 0; i < DISK_IMAGE_COUNT; i++) {
        int *mount = &set.fds[DISK_IMAGE_COUNT + i];
        if ((set.fds[i] = disk_image_new(config, state, sizes->mb[i], NULL)) < 0 ||
            (*mount = disk_image_mount_file(set.fds[i], NULL)) < 0)
            return;
        warm_up(*mount);
    }
    send_set(socket, sizes, &set);
}

void spare_disk_serve(const monitor_config *config, int state, int socket)
{
    for (disk_sizes sizes;;) {
        AUTO_FD_LIST fd_list returned = {0};
        if (unix_socket_receive(socket, (char *)&sizes, sizeof sizes, &returned) != sizeof sizes)
            return;
        int unread_bytes;
        if (ioctl(socket, SIOCOUTQ, &unread_bytes) < 0 || unread_bytes > 0)
            continue;
        poll(NULL, 0, DELAY_MS);
        offer(config, state, socket, &sizes);
    }
}

bool spare_disk_take(int socket, const disk_sizes *sizes, fd_list *set)
{
    disk_sizes ready;
    bool fits = unix_socket_receive(socket, (char *)&ready, sizeof ready, set) == sizeof ready &&
                set->count == SET_COUNT && memcmp(&ready, sizes, sizeof ready) == 0;
    /* One that does not fit goes back, since unmounting is slow. */
    send_set(socket, sizes, fits ? NULL : set);
    return fits;
}
