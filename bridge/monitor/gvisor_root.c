#include "monitor/gvisor_root.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/paths.h"
#include "isolation/linux/mounts.h"
#include "protocol/gvisor.h"

#include <libgen.h>
#include <sys/mount.h>
#include <sys/stat.h>

static bool is_usable(const char *runsc)
{
    return access(runsc, X_OK) == 0 && runsc[0] == '/';
}

/* A checkout's own comes first. */
static char *find_runsc(void)
{
    AUTO_FREE char *own = paths_lib("../../gvisor/runsc");
    if (is_usable(own))
        return realpath(own, NULL);
    AUTO_FREE char *folders = xstrdup(getenv("PATH") ?: "");
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *path = xasprintf("%s/runsc", folder);
        if (is_usable(path))
            return realpath(path, NULL);
    }
    return NULL;
}

/* Each folder is root's until all are made, so nobody can have put a link on the way. */
static bool make_folder(const gvisor_root *r, const char *path, error *err)
{
    AUTO_FREE char *names = xstrdup(path + 1);
    for (char *end = names; end;) {
        if ((end = strchr(end + 1, '/')))
            *end = '\0';
        if (mkdirat(r->root, names, 0) == 0 &&
            (fchownat(r->root, names, r->ids.outside, r->ids.outside, 0) < 0 ||
             fchmodat(r->root, names, 0755, 0) < 0))
            return error_errno(err, errno, "make the folder %s", path);
        if (end)
            *end = '/';
    }
    return true;
}

bool gvisor_root_add(gvisor_root *r, const char *path, int tree, error *err)
{
    if (tree < 0)
        return false;
    r->mounts[r->count++] = (extra_mount){tree, .path = xstrdup(path)};
    return make_folder(r, path, err);
}

/* Where one is a link, a template has that link too, and gVisor's own root needs the folder. */
static bool add_host_folders(gvisor_root *r, const char *path, bool follows_links, error *err)
{
    for (const char *const *folder = mount_plan_host_folders; *folder; folder++) {
        AUTO_FREE char *point = xasprintf("%s%s", path, *folder);
        struct stat found;
        if ((follows_links ? stat : lstat)(*folder, &found) == 0 && S_ISDIR(found.st_mode) &&
            !gvisor_root_add(r, point, mounts_open_read_only(*folder, err), err))
            return false;
    }
    return true;
}

bool gvisor_root_borrow_host(gvisor_root *r, const char *path, error *err)
{
    return add_host_folders(r, path, false, err);
}

static bool make_root(gvisor_root *r, error *err)
{
    AUTO_FREE char *owner = xasprintf("%u", r->ids.outside);
    const char *options[][2] = {{"size", "64m"}, {"mode", "755"}, {"uid", owner}, {"gid", owner}};
    AUTO_FD int memory = fsopen("tmpfs", FSOPEN_CLOEXEC);
    for (size_t i = 0; i < ARRAY_LEN(options); i++)
        fsconfig(memory, FSCONFIG_SET_STRING, options[i][0], options[i][1], 0);
    if (fsconfig(memory, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0 ||
        (r->root = fsmount(memory, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID)) < 0)
        return error_errno(err, errno, "make a root in memory");
    return make_folder(r, "/dev", err) && make_folder(r, "/proc", err) &&
           make_folder(r, "/sys", err) && make_folder(r, PATHS_RUNTIME_MOUNT, err);
}

static bool add_kvm(const gvisor_root *r, error *err)
{
    struct stat device;
    const char *name = &GVISOR_KVM[1];
    return (stat("/dev/kvm", &device) == 0 &&
            mknodat(r->root, name, S_IFCHR | 0600, device.st_rdev) == 0 &&
            fchownat(r->root, name, r->ids.outside, r->ids.outside, 0) == 0) ||
           error_set(err, ERR_UNSUPPORTED, "gVisor's kvm platform needs /dev/kvm: %s",
                     strerror(errno));
}

bool gvisor_root_open(gvisor_root *r, const keeper_setup *setup, uint32_t slot, bool with_kvm,
                      error *err)
{
    *r = (gvisor_root){.root = -1, .ids = keeper_setup_host_ids(setup, slot)};
    AUTO_FREE char *runsc = find_runsc();
    if (!runsc)
        return error_set(err, ERR_UNSUPPORTED, "runsc was not found: " GVISOR_HOW_TO_INSTALL);
    const template *t = setup->template;
    return make_root(r, err) && (!with_kvm || add_kvm(r, err)) &&
           gvisor_root_add(r, GVISOR_RUNSC, mounts_open_read_only(dirname(runsc), err), err) &&
           add_host_folders(r, GVISOR_GUEST, true, err) &&
           gvisor_root_add(r, GVISOR_GUEST GUEST_RUNTIME,
                           mounts_open_read_only(setup->runtime_dir, err), err) &&
           gvisor_root_add(r, GVISOR_GUEST GUEST_TEMPLATE,
                           mounts_open_merged(template_root(t), &(fd_list){0}, r->ids, err), err) &&
           (!template_borrows_host(t) ||
            gvisor_root_borrow_host(r, GVISOR_GUEST GUEST_TEMPLATE, err));
}

void gvisor_root_release(gvisor_root *r)
{
    fd_close(&r->root);
    while (r->count > 0) {
        extra_mount *last = &r->mounts[--r->count];
        close(last->tree);
        free((char *)last->path);
    }
}
