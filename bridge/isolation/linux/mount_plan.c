/* The root may hold whatever a sandbox left in it. So mount points are opened without following
 * links, and files are made only in the file systems that are mounted here. */
#include "isolation/linux/mount_plan.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/id.h"
#include "base/path.h"
#include "base/paths.h"
#include "isolation/linux/bare_root.h"
#include "isolation/linux/mounts.h"

#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

/* Where the root is put together. */
#define STAGE "/sys"

const char *const mount_plan_host_folders[] = {"/usr",   "/bin",   "/sbin", "/lib",
                                               "/lib32", "/lib64", NULL};

bool mount_plan_shows(const char *host_path)
{
    AUTO_FREE char *real = realpath(host_path, NULL);
    for (size_t i = 0; real && mount_plan_host_folders[i]; i++) {
        if (path_is_within(real, mount_plan_host_folders[i]))
            return true;
    }
    return false;
}

/* The current folder is the new root throughout. */
static int open_mount_point(const char *path)
{
    return file_open_resolving(AT_FDCWD, path, O_PATH | O_CLOEXEC,
                               RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
}

static bool attach(int tree, const char *path, error *err)
{
    AUTO_FD int point = open_mount_point(path);
    return (point >= 0 && move_mount(tree, "", point, "",
                                     MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0) ||
           error_errno(err, errno, "mount %s", path);
}

static bool attach_read_only(const char *source, const char *path, error *err)
{
    AUTO_FD int tree = mounts_open_read_only(source, err);
    return tree >= 0 && attach(tree, path, err);
}

static bool mount_new(const char *type, const char *path, unsigned long flags, const char *options,
                      error *err)
{
    AUTO_FD int point = open_mount_point(path);
    return (point >= 0 && mount(type, path + 1, type, flags | MS_NOSUID, options) == 0) ||
           error_errno(err, errno, "mount %s", path);
}

static bool borrow_host(error *err)
{
    for (size_t i = 0; mount_plan_host_folders[i]; i++) {
        const char *folder = mount_plan_host_folders[i];
        struct stat found;
        if (lstat(folder, &found) == 0 && S_ISDIR(found.st_mode) &&
            !attach_read_only(folder, folder, err))
            return false;
    }
    return true;
}

static bool make_dev(uint32_t shared_memory_mb, error *err)
{
    static const char *const devices[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                          "/dev/random", "/dev/urandom", "/dev/tty"};
    static const char *const links[][2] = {
        {"dev/fd", "/proc/self/fd"},       {"dev/stdin", "/proc/self/fd/0"},
        {"dev/stdout", "/proc/self/fd/1"}, {"dev/stderr", "/proc/self/fd/2"},
        {"dev/ptmx", "pts/ptmx"},
    };
    AUTO_FREE char *options = xasprintf("mode=755,size=%um,nr_inodes=64k", shared_memory_mb);
    if (!mount_new("tmpfs", "/dev", MS_NODEV, options, err))
        return false;
    bool made = mkdir("dev/shm", 01777) == 0 && mkdir("dev/pts", 0755) == 0;
    for (size_t i = 0; made && i < ARRAY_LEN(devices); i++)
        made = mknod(devices[i] + 1, S_IFREG, 0) == 0 &&
               mount(devices[i], devices[i] + 1, NULL, MS_BIND, NULL) == 0;
    for (size_t i = 0; made && i < ARRAY_LEN(links); i++)
        made = symlink(links[i][1], links[i][0]) == 0;
    if (!made)
        return error_errno(err, errno, "fill /dev");
    /* The host has one pool of terminals for all. */
    return mount_new("devpts", "/dev/pts", MS_NOEXEC, "ptmxmode=666,mode=620,max=128", err);
}

static bool replace_file(const char *path, span content, error *err)
{
    return file_write(AT_FDCWD, "dev/replacement", content, 0444, err) &&
           attach_read_only("dev/replacement", path, err) && unlink("dev/replacement") == 0;
}

/* Each start of a sandbox is a boot to the programs in it. */
static bool renew_boot_id(error *err)
{
    char id[ID_UUID_SIZE];
    id_uuid(id)[ID_UUID_SIZE - 1] = '\n';
    return replace_file("/proc/sys/kernel/random/boot_id", (span){id, sizeof id}, err);
}

/* Programs size themselves by this file, and are killed if it tells of the host's memory. */
static bool replace_meminfo(uint32_t memory_mb, error *err)
{
    static const char *const whole[] = {"MemTotal", "MemFree", "MemAvailable", "CommitLimit"};
    static const char *const none[] = {"Buffers",  "Cached",    "SwapCached",   "Active",
                                       "Inactive", "SwapTotal", "SwapFree",     "Dirty",
                                       "Shmem",    "Slab",      "SReclaimable", "Committed_AS"};
    AUTO_BUFFER buffer text = {0};
    for (size_t i = 0; i < ARRAY_LEN(whole); i++)
        buffer_printf(&text, "%s: %zu kB\n", whole[i], (size_t)memory_mb * KIB);
    for (size_t i = 0; i < ARRAY_LEN(none); i++)
        buffer_printf(&text, "%s: 0 kB\n", none[i]);
    return replace_file("/proc/meminfo", buffer_span(&text), err);
}

static bool make_proc(const mount_plan *plan, error *err)
{
    static const char *const hidden[] = {
        "proc/cmdline",   "proc/interrupts",  "proc/kallsyms",      "proc/kcore",      "proc/keys",
        "proc/key-users", "proc/sched_debug", "proc/sysrq-trigger", "proc/timer_list",
    };
    if (plan->shares_pids ? !attach_read_only("/proc", "/proc", err)
                          : !mount_new("proc", "/proc", MS_NODEV | MS_NOEXEC, NULL, err))
        return false;
    if (plan->shows_all_of_proc)
        return true;
    for (size_t i = 0; i < ARRAY_LEN(hidden); i++) {
        if (mount("/dev/null", hidden[i], NULL, MS_BIND, NULL) < 0 && errno != ENOENT)
            return error_errno(err, errno, "hide /%s", hidden[i]);
    }
    return attach_read_only("proc/sys", "/proc/sys", err) && renew_boot_id(err) &&
           (plan->memory_mb == 0 || replace_meminfo(plan->memory_mb, err));
}

/* C libraries count processors from these. */
static bool list_processors(const cpu_set_t *cpus, error *err)
{
    AUTO_BUFFER buffer online = {0};
    size_t last = 0;
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, cpus)) {
            buffer_printf(&online, "%s%zu", online.len ? "," : "", cpu);
            last = cpu;
        }
    }
    buffer_add_text(&online, "\n");
    AUTO_FREE char *possible = xasprintf("0-%zu\n", last);
    return file_make_dirs(AT_FDCWD, "sys/devices/system/cpu", 0755, err) &&
           file_write(AT_FDCWD, "sys/devices/system/cpu/online", buffer_span(&online), 0444, err) &&
           file_write(AT_FDCWD, "sys/devices/system/cpu/possible", span_of(possible), 0444, err) &&
           file_write(AT_FDCWD, "sys/devices/system/cpu/present", span_of(possible), 0444, err);
}

/* Where a container has its limit, whatever enforces this one. */
static bool state_memory_limit(uint32_t memory_mb, error *err)
{
    AUTO_FREE char *bytes = xasprintf("%zu\n", (size_t)memory_mb * MIB);
    const char *path = &PATHS_MEMORY_LIMIT[1];
    return file_make_parents(AT_FDCWD, path, 0755, err) &&
           file_write(AT_FDCWD, path, span_of(bytes), 0444, err);
}

static bool make_sys(const mount_plan *plan, error *err)
{
    if (!mount_new("tmpfs", "/sys", MS_NODEV | MS_NOEXEC, "mode=755", err) ||
        !list_processors(plan->cpus, err) ||
        (plan->memory_mb > 0 && !state_memory_limit(plan->memory_mb, err)))
        return false;
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    return mount_setattr(AT_FDCWD, "sys", 0, &read_only, sizeof read_only) == 0 ||
           error_errno(err, errno, "make /sys read-only");
}

/* A mount point cannot be renamed. So each folder on the way becomes one, or the sandbox could move
 * the hidden folder to where the next would see it, and put its own in that place. */
static bool hide(const char *top, const char *rest, error *err)
{
    AUTO_FREE char *path = xasprintf("%s%s", top, rest);
    AUTO_FD int folder = open_mount_point(path);
    if (folder < 0)
        return errno == ENOENT || error_errno(err, errno, "hide %s", path);
    for (char *end = path + strlen(top); (end = strchr(end + 1, '/')); *end = '/') {
        *end = '\0';
        AUTO_FD int parent = open_mount_point(path);
        AUTO_FD int tree = open_tree(
            parent, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
        if (!attach(tree, path, err))
            return false;
    }
    return mount_new("tmpfs", path, MS_RDONLY | MS_NODEV, "mode=555", err);
}

static bool attach_extra(const extra_mount *extra, error *err)
{
    struct stat source;
    if (span_starts_with(span_of(extra->path), "/dev/") && fstat(extra->tree, &source) == 0) {
        const char *name = extra->path + 1;
        bool made = S_ISDIR(source.st_mode) ? file_make_dirs(AT_FDCWD, name, 0755, err)
                                            : file_make_parents(AT_FDCWD, name, 0755, err) &&
                                                  file_write(AT_FDCWD, name, SPAN(""), 0, err);
        if (!made)
            return false;
    }
    AUTO_FD int point = open_mount_point(extra->path);
    if (point < 0)
        return error_set(err, ERR_INVALID,
                         "mount at %s, which must exist if it lies in another mount: %s",
                         extra->path, strerror(errno));
    if (!attach(extra->tree, extra->path, err))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(extra->hidden); i++) {
        if (extra->hidden[i] && !hide(extra->path, extra->hidden[i], err))
            return false;
    }
    return true;
}

bool mount_plan_enter(const mount_plan *plan, error *err)
{
    umask(0);
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        move_mount(plan->root, "", AT_FDCWD, STAGE, MOVE_MOUNT_F_EMPTY_PATH) < 0 ||
        chdir(STAGE) < 0)
        return error_errno(err, errno, "mount the root");
    if ((plan->borrows_host && !borrow_host(err)) ||
        !attach(plan->runtime, PATHS_RUNTIME_MOUNT, err) ||
        (plan->locks_interpreter && !attach_read_only("opt", "/opt", err)) ||
        !make_dev(plan->shared_memory_mb, err) || !make_proc(plan, err) || !make_sys(plan, err))
        return false;
    for (size_t i = 0; i < plan->extra_count; i++) {
        if (!attach_extra(&plan->extras[i], err))
            return false;
    }
    umask(022);
    return bare_root_pivot(err);
}
