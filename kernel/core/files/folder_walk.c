#include "core/files/folder_walk.h"

#include "base/cleanup.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

typedef struct {
    const folder_visitor *visitor;
    size_t entries_left;
    dev_t device;
    walk_outcome outcome;
    char path[PATH_MAX];
} walk;

bool folder_is_ignored(const char *name)
{
    return name[0] == '.' || strcmp(name, "__pycache__") == 0 || strcmp(name, "node_modules") == 0;
}

static int entry_type(DIR *folder, const struct dirent *entry)
{
    struct stat status;
    if (entry->d_type == DT_UNKNOWN &&
        fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        return IFTODT(status.st_mode);
    return entry->d_type;
}

/* For a folder on another device than the first. Beneath "/", paths start with two slashes. */
static bool can_hold_results(int fd, const char *path)
{
    struct statvfs mounted;
    return strcmp(path, "//proc") != 0 && strcmp(path, "//dev") != 0 &&
           fstatvfs(fd, &mounted) == 0 && !(mounted.f_flag & ST_RDONLY);
}

static void walk_folder(walk *w, int parent_fd, const char *name);

static void visit_entry(walk *w, DIR *folder, const struct dirent *entry)
{
    int type = entry_type(folder, entry);
    if (type == DT_DIR && folder_is_ignored(entry->d_name))
        return;
    if (w->entries_left-- == 0) {
        w->outcome = WALK_STOPPED;
        return;
    }
    size_t len = strlen(w->path);
    size_t room = sizeof w->path - len;
    if ((size_t)snprintf(w->path + len, room, "/%s", entry->d_name) >= room)
        w->outcome = WALK_PARTIAL;
    else if (type == DT_DIR)
        walk_folder(w, dirfd(folder), entry->d_name);
    else if (type == DT_REG && w->visitor->on_file)
        w->visitor->on_file(w->visitor->data, w->path, dirfd(folder), entry->d_name);
    w->path[len] = '\0';
}

static void walk_folder(walk *w, int parent_fd, const char *name)
{
    AUTO_FD int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) {
        if (errno != ENOENT && errno != ENOTDIR)
            w->outcome = WALK_PARTIAL;
        return;
    }
    if (parent_fd == AT_FDCWD)
        w->device = status.st_dev;
    if (status.st_dev != w->device && !can_hold_results(fd, w->path))
        return;
    DIR *folder = NULL;
    if ((w->visitor->on_folder && !w->visitor->on_folder(w->visitor->data, w->path)) ||
        !(folder = fdopendir(fd))) {
        w->outcome = WALK_STOPPED;
        return;
    }
    fd = -1;
    for (struct dirent *entry; w->outcome != WALK_STOPPED && (entry = readdir(folder));)
        visit_entry(w, folder, entry);
    closedir(folder);
}

walk_outcome folder_walk(const char *path, size_t max_entries, const folder_visitor *visitor)
{
    walk w = {.visitor = visitor, .entries_left = max_entries};
    if ((size_t)snprintf(w.path, sizeof w.path, "%s", path) >= sizeof w.path)
        return WALK_PARTIAL;
    walk_folder(&w, AT_FDCWD, path);
    return w.outcome;
}
