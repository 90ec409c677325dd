#include "monitor/history_reader.h"

#include "base/alloc.h"
#include "base/paths.h"
#include "ipc/frame.h"
#include "isolation/identity.h"
#include "isolation/linux/mounts.h"
#include "protocol/shim.h"
#include "protocol/supervisor.h"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <sys/mount.h>

/* Returns only on failure. */
static bool run(const monitor_config *config, const json_t *request, int connection, error *err)
{
    folder_name name;
    AUTO_FD int dir =
        request_folder(request, &name, err) ? request_open(config, name.path, err) : -1;
    if (dir < 0)
        return false;
    uint32_t uid = config->is_root ? identity_slot_base(name.uid_slot) + IDENTITY_HELPER_ID : 0;
    AUTO_FD int folder = mounts_open_owned_by(dir, (id_range){0, uid, config->is_root}, err);
    if (folder < 0)
        return false;
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    if (mount_setattr(folder, "", AT_EMPTY_PATH, &read_only, sizeof read_only) < 0 ||
        unshare(CLONE_NEWNET) < 0 || (config->is_root && setgroups(0, NULL) < 0))
        return error_errno(err, errno, "confine " READER_PROGRAM);

    AUTO_FREE char *path = paths_lib(SUPERVISOR_PROGRAM);
    AUTO_FD int program = open(path, O_PATH | O_CLOEXEC);
    AUTO_FREE char *identity = xasprintf(READER_UID_VARIABLE "=%u", uid);
    int fds[READER_FD_COUNT] = {
        -1, -1, -1, [READER_FD_CONNECTION] = connection, [READER_FD_FOLDER] = folder};
    if (program >= 0)
        process_exec(program, READER_PROGRAM, fds, ARRAY_LEN(fds), (char *[]){identity, NULL});
    return error_errno(err, errno, "run %s", path);
}

void history_reader_start(const monitor_config *config, const json_t *request, int connection)
{
    error err = {0};
    run(config, request, connection, &err);
    /* The caller must not take a missing folder for a missing execution. */
    error_format(&err, ERR_INTERNAL, "read the sandbox's history: %s", err.message);
    frame_send_error(connection, &err);
}
