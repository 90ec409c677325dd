#include "monitor/volume_service.h"

#include "base/alloc.h"
#include "base/paths.h"
#include "base/privilege.h"
#include "ipc/spawn.h"
#include "ipc/unix_socket.h"
#include "isolation/identity.h"
#include "isolation/linux/bare_root.h"
#include "isolation/linux/mounts.h"
#include "monitor/volume.h"
#include "protocol/volume.h"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* Where the root is put together. */
#define STAGE "/sys"

/* They hold in its user namespace alone, and so for the files of the volume. */
static const uint64_t file_capabilities = PRIVILEGE(CAP_CHOWN) | PRIVILEGE(CAP_DAC_OVERRIDE) |
                                          PRIVILEGE(CAP_FOWNER) | PRIVILEGE(CAP_FSETID);

static bool own_mounts(error *err)
{
    return (unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0) ||
           error_errno(err, errno, "make a mount namespace");
}

/* No link that a sandbox made can then lead out of the volume. */
static bool enter_volume(int tree, error *err)
{
    struct mount_attr no_programs = {.attr_set = MOUNT_ATTR_NOEXEC};
    return ((mount_setattr(tree, "", AT_EMPTY_PATH, &no_programs, sizeof no_programs) == 0 &&
             move_mount(tree, "", AT_FDCWD, STAGE, MOVE_MOUNT_F_EMPTY_PATH) == 0 &&
             chdir(STAGE) == 0) ||
            error_errno(err, errno, "enter the volume")) &&
           bare_root_pivot(err);
}

static bool leave_privilege(const monitor_config *config, int userns, error *err)
{
    uint32_t user = config->is_root ? 0 : SPAWN_USER_ID;
    return (((!config->is_root || setgroups(0, NULL) == 0) && setns(userns, CLONE_NEWUSER) == 0) ||
            error_errno(err, errno, "enter a user namespace")) &&
           privilege_drop(user, user, file_capabilities, err);
}

static bool become_program(const monitor_config *config, int tree, uint32_t limit_mb, int channel,
                           error *err)
{
    AUTO_FREE char *path = paths_lib(VOLUME_PROGRAM);
    AUTO_FD int program = open(path, O_PATH | O_CLOEXEC);
    if (program < 0)
        return error_set(err, ERR_INTERNAL, "%s cannot be run: install cellbridge again", path);
    AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    AUTO_FD int descriptors = own_mounts(err) ? mounts_open_read_only("/proc/self/fd", err) : -1;
    id_range ids = config->is_root ? (id_range){0, identity_slot_base(0), IDENTITY_HELPER_ID}
                                   : (id_range){SPAWN_USER_ID, 0, 1};
    AUTO_FD int userns = descriptors < 0 ? -1 : userns_new(ids, err);
    if (userns < 0 || !enter_volume(tree, err) || !leave_privilege(config, userns, err))
        return false;
    AUTO_FREE char *limit = xasprintf(VOLUME_LIMIT_VARIABLE "=%u", limit_mb);
    int fds[VOLUME_FD_COUNT] = {
        null, null,
        STDERR_FILENO, [VOLUME_CHANNEL_FD] = channel, [VOLUME_DESCRIPTORS_FD] = descriptors};
    process_exec(program, VOLUME_PROGRAM, fds, ARRAY_LEN(fds), (char *[]){limit, NULL});
    return error_errno(err, errno, "run " VOLUME_PROGRAM);
}

/* For as long as the program runs. */
static _Noreturn void keep_reserve(host_reserve *reserve, pid_t program)
{
    AUTO_FD int pidfd = process_open(program);
    while (pidfd >= 0 && !process_await(pidfd, host_reserve_keep(reserve))) {
        if (reserve->needs_remount)
            process_signal(pidfd, SIGKILL);
    }
    host_reserve_release(reserve);
    waitpid(program, NULL, 0);
    _exit(0);
}

/* Returns only on failure. */
static bool start(const monitor_config *config, const json_t *request, int channel, error *err)
{
    volume_name name;
    volume_set written = {0};
    host_reserve reserve = {.dirty = config->dirty_table};
    int tree = volume_read_name(request, &name, err) && own_mounts(err)
                   ? volume_open(config, &name, 0, &written, err)
                   : -1;
    if (tree < 0 || !volume_set_reserve(&written, &reserve, err))
        return false;
    if (host_reserve_keep(&reserve) < 0)
        return become_program(config, tree, name.size_mb, channel, err);
    pid_t program = fork();
    if (program <= 0)
        return program == 0 ? become_program(config, tree, 0, channel, err)
                            : error_errno(err, errno, "start a process");
    close(channel);
    keep_reserve(&reserve, program);
}

void volume_service_start(const monitor_config *config, const json_t *request, int connection)
{
    error err = {0};
    start(config, request, connection, &err);
    /* The caller must not take a missing volume for a missing file. */
    error_format(&err, err.code == ERR_NO_SPACE ? err.code : ERR_INTERNAL, "open the volume: %s",
                 err.message);
    for (char byte;;) {
        AUTO_FD_LIST fd_list fds = {0};
        if (unix_socket_receive(connection, &byte, 1, &fds) <= 0)
            return;
        /* The server then opens a new channel for its next call. */
        shutdown(connection, SHUT_RD);
        if (fds.count == 1)
            frame_refuse(fds.fds[0], &err);
    }
}
