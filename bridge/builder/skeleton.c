#include "builder/skeleton.h"

#include "base/path.h"
#include "base/paths.h"
#include "builder/layout.h"
#include "builder/plan.h"
#include "builder/tree.h"

#include <limits.h>
#include <sys/stat.h>

static const struct {
    const char *path;
    mode_t mode;
    bool is_mount_point;
} FOLDERS[] = {
    {"/proc", 0755, true},       {"/dev", 0755, true},
    {"/sys", 0755, true},        {PATHS_RUNTIME_MOUNT, 0755, true},
    {"/run", 01777, false},      {"/tmp", 01777, false},
    {"/var/tmp", 01777, false},  {"/opt", 01777, false},
    {"/home", 01777, false},     {"/mnt", 01777, false},
    {"/media", 01777, false},    {"/srv", 01777, false},
    {"/var/cache", 0755, false}, {"/var/lib", 0755, false},
    {"/var/log", 0755, false},
};

static const struct {
    const char *path;
    const char *standard; /* for a root that has no such file */
    const char *user;
} ACCOUNTS[] = {
    {"/etc/passwd", "root:x:0:0:root:/root:/bin/bash\nnobody:x:65534:65534:nobody:/:/bin/false\n",
     "user:x:1000:1000:user:" LAYOUT_HOME ":/bin/bash\n"},
    {"/etc/group", "root:x:0:\ntty:x:5:\nusers:x:100:\nnogroup:x:65534:\n", "user:x:1000:\n"},
};

bool skeleton_is_borrowed(const char *path)
{
    for (const char *const *dir = LAYOUT_BORROWED_DIRS; *dir; dir++)
        if (path_is_within(path, *dir))
            return true;
    return false;
}

static bool make_folder(int root_fd, const char *path, uid_t owner, mode_t mode, error *err)
{
    AUTO_FD int fd = tree_make_dir(root_fd, path, owner, err);
    return fd >= 0 &&
           (fchmod(fd, mode) == 0 || error_errno(err, errno, "set the mode of %s", path));
}

static bool make_folders(int root_fd, error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(FOLDERS); i++)
        if ((FOLDERS[i].is_mount_point && !tree_remove(root_fd, FOLDERS[i].path, err)) ||
            !make_folder(root_fd, FOLDERS[i].path, TREE_ROOT, FOLDERS[i].mode, err))
            return false;
    for (const char *const *dir = LAYOUT_USER_DIRS; *dir; dir++)
        if (!make_folder(root_fd, *dir, TREE_USER, 0755, err))
            return false;
    return true;
}

static bool mirror_host_folders(int root_fd, error *err)
{
    for (const char *const *dir = LAYOUT_BORROWED_DIRS; *dir; dir++) {
        char target[PATH_MAX] = {0};
        if (readlink(*dir, target, sizeof target - 1) > 0) {
            if (!tree_link(root_fd, *dir, target, err))
                return false;
        } else if (access(*dir, F_OK) == 0 && !make_folder(root_fd, *dir, TREE_ROOT, 0755, err)) {
            return false;
        }
    }
    return true;
}

/* Whether a line of passwd or group has our user's name or id, as Ubuntu's images do. */
static bool clashes_with_user(const char *line)
{
    const char *password = strchr(line, ':');
    const char *id = password ? strchr(password + 1, ':') : NULL;
    return span_starts_with(span_of(line), "user:") ||
           (id && span_starts_with(span_of(id), ":1000:"));
}

static bool add_accounts(int root_fd, error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(ACCOUNTS); i++) {
        AUTO_BUFFER buffer before = {0};
        if (!tree_has(root_fd, ACCOUNTS[i].path))
            buffer_add_text(&before, ACCOUNTS[i].standard);
        else if (!tree_read(root_fd, ACCOUNTS[i].path, &before, err))
            return false;
        AUTO_FREE char *lines = buffer_take_string(&before);
        AUTO_BUFFER buffer after = {0};
        for (char *rest = lines, *line; (line = strsep(&rest, "\n"));)
            if (*line && !clashes_with_user(line))
                buffer_printf(&after, "%s\n", line);
        buffer_add_text(&after, ACCOUNTS[i].user);
        if (!tree_write(root_fd, ACCOUNTS[i].path, buffer_span(&after), err))
            return false;
    }
    return true;
}

bool skeleton_make(int root_fd, bool borrows_host, error *err)
{
    AUTO_FREE char *settings = plan_common_path("etc");
    return make_folders(root_fd, err) && (!borrows_host || mirror_host_folders(root_fd, err)) &&
           add_accounts(root_fd, err) &&
           tree_copy(settings, root_fd, "/etc", &(tree_copy_options){.owner = TREE_ROOT}, err) &&
           tree_link(root_fd, "/etc/mtab", "../proc/self/mounts", err) &&
           (tree_has(root_fd, "/var/run") || tree_link(root_fd, "/var/run", "../run", err));
}
