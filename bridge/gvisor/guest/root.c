#include "gvisor/guest/root.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/id.h"
#include "base/paths.h"
#include "gvisor/guest_calls.h"
#include "protocol/init.h"
#include "protocol/mount_list.h"
#include "protocol/supervisor.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* The current folder is the new root throughout. */
static bool put(const char *source, const char *path, const char *type, const char *options,
                error *err)
{
    unsigned long flags = type ? MS_NOSUID : MS_BIND | MS_REC;
    return mount(source, path + 1, type, flags, options) == 0 ||
           error_errno(err, errno, "mount %s", path);
}

static bool make_read_only(const char *path, error *err)
{
    return mount(NULL, path + 1, NULL, MS_BIND | MS_REMOUNT | MS_RDONLY, NULL) == 0 ||
           error_errno(err, errno, "make %s read-only", path);
}

static bool begin(const char *root, error *err)
{
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 || chdir(root) < 0)
        return error_errno(err, errno, "enter %s", root);
    return put(GUEST_PROGRAMS GUEST_RUNTIME, PATHS_RUNTIME_MOUNT, NULL, NULL, err) &&
           make_read_only(PATHS_RUNTIME_MOUNT, err) && put("/dev", "/dev", NULL, NULL, err) &&
           put("/sys", "/sys", NULL, NULL, err) && put("proc", "/proc", "proc", NULL, err);
}

static bool pivot(error *err)
{
    return (syscall(SYS_pivot_root, ".", "sys") == 0 && chdir("/") == 0 &&
            umount2("/sys", MNT_DETACH) == 0) ||
           error_errno(err, errno, "change to the new root");
}

bool root_enter_template(error *err)
{
    if (mount("tmpfs", GUEST_SCRATCH, "tmpfs", 0, NULL) < 0 ||
        mkdir(GUEST_SCRATCH "/home", 0) < 0 || chmod(GUEST_SCRATCH "/home", 0777) < 0 ||
        mkdir(GUEST_SCRATCH "/work", 0700) < 0)
        return error_errno(err, errno, "prepare a home in memory");
    return begin(GUEST_TEMPLATE, err) && put("tmpfs", "/tmp", "tmpfs", "mode=1777", err) &&
           put("overlay", GUEST_HOME, "overlay",
               "lowerdir=" GUEST_TEMPLATE GUEST_HOME ",upperdir=" GUEST_SCRATCH
               "/home,workdir=" GUEST_SCRATCH "/work",
               err) &&
           pivot(err);
}

/* Where a container has its limit. */
static bool state_memory_limit(int64_t memory_mb, error *err)
{
    AUTO_FREE char *bytes = xasprintf("%lld\n", (long long)memory_mb * (long long)MIB);
    return put("tmpfs", "/sys/fs/cgroup", "tmpfs", "mode=755", err) &&
           file_write(AT_FDCWD, &PATHS_MEMORY_LIMIT[1], span_of(bytes), 0444, err) &&
           make_read_only("/sys/fs/cgroup", err);
}

/* gVisor's own is that of the template's snapshot. */
static bool renew_boot_id(error *err)
{
    char id[ID_UUID_SIZE];
    id_uuid(id)[ID_UUID_SIZE - 1] = '\n';
    const char *file = GUEST_PROGRAMS "/boot_id";
    return file_write(AT_FDCWD, file, (span){id, sizeof id}, 0444, err) &&
           put(file, "/proc/sys/kernel/random/boot_id", NULL, NULL, err);
}

/* gVisor remembers those of the empty folder that it had when the template's snapshot was taken. */
static bool renew_owner_and_mode(const json_t *root, error *err)
{
    return (chown(".", (uid_t)json_get_integer(root, "uid", 0),
                  (gid_t)json_get_integer(root, "gid", 0)) == 0 &&
            chmod(".", (mode_t)json_get_integer(root, "mode", 0)) == 0) ||
           error_errno(err, errno, "set the root's owner");
}

bool root_enter_sandbox(const json_t *launch, error *err)
{
    int64_t memory_mb = json_get_integer(json_object_get(launch, "limits"), "memory_mb", 0);
    /* Files in memory cannot be killed, so they get only half of it. */
    AUTO_FREE char *shared = xasprintf("mode=1777,size=%lldm", (long long)memory_mb / 2);
    return begin(GUEST_SANDBOX, err) &&
           renew_owner_and_mode(json_object_get(launch, "root"), err) &&
           put("tmpfs", INIT_SHM_FOLDER, "tmpfs", shared, err) &&
           state_memory_limit(memory_mb, err) && renew_boot_id(err) && pivot(err);
}

bool root_add_mounts(const json_t *paths, int mount_namespace, error *err)
{
    int trees[MOUNT_LIST_MAX];
    size_t count = MIN(json_array_size(paths), MOUNT_LIST_MAX);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *source = xasprintf(GUEST_MOUNTS "/%zu", i);
        trees[i] = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    }
    if (setns(mount_namespace, CLONE_NEWNS) < 0)
        return error_errno(err, errno, "enter the sandbox's root");
    for (size_t i = 0; i < count; i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        if (move_mount(trees[i], "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH) < 0)
            return error_set(err, ERR_INVALID,
                             "mount at %s, which must exist if it lies in another mount: %s", path,
                             strerror(errno));
    }
    return true;
}
