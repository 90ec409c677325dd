#include "isolation/server_confinement.h"

#include "base/file.h"
#include "base/path.h"
#include "base/privilege.h"
#include "isolation/identity.h"
#include "isolation/linux/bare_root.h"
#include "isolation/linux/mounts.h"
#include "isolation/linux/service_filter.h"

#include <grp.h>

static bool leave_root(const char *state_dir, const char *template_store, error *err)
{
    AUTO_FD int dir = file_open_dir(AT_FDCWD, state_dir, err);
    int state = dir < 0 ? -1 : mounts_open_owned_by(dir, (id_range){0, IDENTITY_SERVER_ID, 1}, err);
    if (state < 0)
        return error_wrap(err, "the state folder must be on ext4, XFS, Btrfs or tmpfs");
    bare_mount mounts[] = {
        {"/proc", mounts_open_read_only("/proc", NULL)},
        {"/sys/fs/cgroup", mounts_open_read_only("/sys/fs/cgroup", NULL)},
        {state_dir, state},
        {template_store, -1},
    };
    size_t count = ARRAY_LEN(mounts) - !path_is_within(template_store, state_dir);
    return bare_root_enter(mounts, count, err) &&
           (setgroups(0, NULL) == 0 || error_errno(err, errno, "leave root's groups")) &&
           privilege_drop(IDENTITY_SERVER_ID, IDENTITY_SERVER_ID, 0, err);
}

bool server_confine(const char *state_dir, const char *template_store, error *err)
{
    AUTO_BUFFER buffer filter = {0};
    service_filter_keep_reports();
    return (service_filter_compile(SERVICE_SERVER, &filter, err) &&
            (identity_has_slots() ? leave_root(state_dir, template_store, err)
                                  : privilege_drop_own(err)) &&
            syscall_filter_install(buffer_span(&filter), err)) ||
           error_wrap(err, "confine the server");
}
