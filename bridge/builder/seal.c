#include "builder/seal.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/path.h"
#include "builder/layout.h"
#include "builder/tree.h"
#include "builder/walk.h"
#include "isolation/identity.h"

#include <sys/xattr.h>

static bool belongs_to_user(const char *path)
{
    for (const char *const *dir = LAYOUT_USER_DIRS; *dir; dir++)
        if (path_is_within(path, *dir))
            return true;
    return false;
}

static mode_t sealed_mode(mode_t mode, bool on_image)
{
    if (on_image)
        return (mode & (ACCESSPERMS | S_ISVTX)) | (S_ISDIR(mode) ? S_IRWXU : S_IRUSR);
    mode_t sealed = (mode & (ACCESSPERMS | S_ISVTX)) | 0444;
    if (S_ISDIR(mode))
        return sealed | 0755;
    return mode & S_IXUSR ? sealed | 0111 : sealed;
}

static bool seal(const walk_entry *entry, bool on_image)
{
    mode_t mode = entry->info->st_mode;
    if (!S_ISDIR(mode) && !S_ISREG(mode) && !S_ISLNK(mode))
        return unlink(entry->path) == 0;
    if (!on_image && identity_has_slots() && entry->info->st_uid != TREE_USER &&
        belongs_to_user(entry->relative) && lchown(entry->path, TREE_USER, TREE_USER) < 0)
        return false;
    if (S_ISLNK(mode))
        return true;
    static const char CAPABILITIES[] = "security.capability";
    if (identity_has_slots() && lgetxattr(entry->path, CAPABILITIES, NULL, 0) >= 0 &&
        lremovexattr(entry->path, CAPABILITIES) < 0)
        return false;
    mode_t sealed = sealed_mode(mode, on_image);
    return (mode & ALLPERMS) == sealed || chmod(entry->path, sealed) == 0;
}

static walk_verdict seal_entry(void *on_image, const walk_entry *entry, error *err)
{
    if (seal(entry, *(bool *)on_image))
        return WALK_CONTINUE;
    error_errno(err, errno, "seal %s", entry->path);
    return WALK_FAILED;
}

bool seal_root(const char *root, bool on_image, error *err)
{
    return walk_tree(root, &(walk_options){0}, seal_entry, &on_image, err);
}

typedef struct {
    const char *original;
    struct timespec copied_at;
} sharing;

static bool is_unchanged(const struct stat *copy, const struct stat *original,
                         struct timespec since)
{
    /* The other fields tell a file from one that came here when a folder above it was renamed. */
    return clock_is_earlier(copy->st_ctim, since) && copy->st_mode == original->st_mode &&
           copy->st_uid == original->st_uid && copy->st_size == original->st_size &&
           !clock_is_earlier(copy->st_mtim, original->st_mtim) &&
           !clock_is_earlier(original->st_mtim, copy->st_mtim);
}

static walk_verdict share_entry(void *context, const walk_entry *entry, error *err)
{
    const sharing *s = context;
    AUTO_FREE char *twin = xasprintf("%s%s", s->original, entry->relative);
    struct stat original;
    if (lstat(twin, &original) < 0)
        return WALK_SKIP;
    /* Go down only where both trees have a real folder, so that no link is followed. */
    if (!S_ISREG(original.st_mode))
        return S_ISDIR(original.st_mode) ? WALK_CONTINUE : WALK_SKIP;
    if (is_unchanged(entry->info, &original, s->copied_at) &&
        (unlink(entry->path) < 0 || link(twin, entry->path) < 0)) {
        error_errno(err, errno, "link %s", entry->path);
        return WALK_FAILED;
    }
    return WALK_SKIP;
}

bool seal_share_unchanged(const char *root, const char *original, struct timespec copied_at,
                          error *err)
{
    return walk_tree(root, &(walk_options){0}, share_entry, &(sharing){original, copied_at}, err);
}
