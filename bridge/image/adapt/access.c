#include "image/adapt/access.h"

#include "base/alloc.h"
#include "base/file.h"
#include "builder/tree.h"
#include "builder/walk.h"

#include <sys/stat.h>

static mode_t users_rights(const struct stat *info)
{
    int shift = info->st_uid == TREE_USER ? 6 : info->st_gid == TREE_USER ? 3 : 0;
    return info->st_mode >> shift & S_IRWXO;
}

static void open_folders_to(const char *path)
{
    AUTO_FREE char *folder = xstrdup(path);
    for (char *slash; (slash = strrchr(folder, '/')); *slash = '\0') {
        struct stat info;
        if (stat(folder, &info) == 0 && S_ISDIR(info.st_mode) && !(users_rights(&info) & S_IXOTH))
            chmod(folder, (info.st_mode & ALLPERMS) | 0111);
    }
}

void access_let_user_reach(const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);
    open_folders_to(path);
    open_folders_to(real ?: "");
}

static bool give_to_users_group(const char *folder, const struct stat *info, error *err)
{
    return users_rights(info) == S_IRWXO ||
           (chown(folder, (uid_t)-1, TREE_USER) == 0 &&
            chmod(folder, (info->st_mode & ALLPERMS) | 0770) == 0) ||
           error_errno(err, errno, "let `user` write in %s", folder);
}

bool access_let_user_write(const char *folder, error *err)
{
    struct stat info;
    bool exists = stat(folder, &info) == 0;
    if (exists && !S_ISDIR(info.st_mode))
        return error_set(err, ERR_INVALID, "%s is not a folder", folder);
    if (exists ? !give_to_users_group(folder, &info, err)
               : !file_make_dirs(AT_FDCWD, folder, 0755, err))
        return false;
    if (!exists && chown(folder, TREE_USER, TREE_USER) < 0)
        return error_errno(err, errno, "give %s to `user`", folder);
    access_let_user_reach(folder);
    return true;
}

static walk_verdict open_entry(void *context, const walk_entry *entry, error *err)
{
    (void)context;
    return !S_ISDIR(entry->info->st_mode) || give_to_users_group(entry->path, entry->info, err)
               ? WALK_CONTINUE
               : WALK_FAILED;
}

bool access_let_user_change(const char *tree, error *err)
{
    return access_let_user_write(tree, err) &&
           walk_tree(tree, &(walk_options){0}, open_entry, NULL, err);
}
