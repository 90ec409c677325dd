#include "builder/shelf.h"

#include "base/alloc.h"
#include "base/dir.h"
#include "base/file.h"
#include "base/json.h"
#include "base/paths.h"
#include "builder/report.h"
#include "builder/tree.h"
#include "templates/pin.h"
#include "templates/template.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

static const char DRAFT[] = ".draft";
/* What the link "current" is renamed to. It tells such a folder from others in the store. */
static const char DELETED[] = "deleted";
static const char TRASH[] = SHELF_LAYERS "/.trash";

/* A template has folders that anyone may write and, if root built it, files that belong to the
 * host's uid 1000. Hard links lead to those from every version and layer, so all are shut. The
 * store itself may be a folder with other uses, and is left alone. */
static bool make_private(const shelf *s, error *err)
{
    if (!file_make_dirs(s->fd, SHELF_LAYERS, 0700, err))
        return false;
    AUTO_JSON json_t *names = template_names();
    json_array_append_new(names, json_string(SHELF_LAYERS));
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        /* Another user's template is theirs to shut. */
        if (fchmodat(s->fd, name, 0700, 0) < 0 && errno != EPERM)
            return error_errno(err, errno, "make %s/%s private", s->dir, name);
    }
    return true;
}

bool shelf_open(shelf *s, error *err)
{
    AUTO_FREE char *dir = paths_template_dir();
    if (!file_make_dirs(AT_FDCWD, dir, 0755, err))
        return false;
    s->dir = realpath(dir, NULL);
    s->fd = s->dir ? open(s->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (s->fd < 0)
        return error_errno(err, errno, "open %s", dir);
    if (access(s->dir, W_OK) < 0)
        return error_errno(err, errno,
                           "build in %s (CELLBRIDGE_TEMPLATE_DIR chooses another store)", s->dir);
    if (!make_private(s, err))
        return false;
    if (flock(s->fd, LOCK_EX | LOCK_NB) == 0)
        return true;
    report_line("Waiting for another build in %s", s->dir);
    return flock(s->fd, LOCK_EX) == 0 || error_errno(err, errno, "lock %s", s->dir);
}

void shelf_close(shelf *s)
{
    if (s->fd >= 0) {
        file_remove_tree(s->fd, DRAFT, NULL);
        file_remove_tree(s->fd, SHELF_PULL, NULL);
    }
    fd_close(&s->fd);
    free(TAKE(s->dir));
}

char *shelf_new_draft(const shelf *s, error *err)
{
    if (!file_remove_tree(s->fd, DRAFT, err) || !file_make_dirs(s->fd, DRAFT, 0700, err))
        return NULL;
    return xasprintf("%s/%s", s->dir, DRAFT);
}

/* Renamed first, so that a build that is killed leaves nothing half removed under its name. */
static bool discard(const shelf *s, const char *path, error *err)
{
    if (!file_remove_tree(s->fd, TRASH, err))
        return false;
    if (renameat(s->fd, path, s->fd, TRASH) < 0)
        return errno == ENOENT || error_errno(err, errno, "remove %s", path);
    return file_remove_tree(s->fd, TRASH, err);
}

bool shelf_keep_draft(const shelf *s, const char *path, error *err)
{
    if (!discard(s, path, err) || !file_make_parents(s->fd, path, 0700, err))
        return false;
    return (fchmodat(s->fd, DRAFT, 0755, 0) == 0 && syncfs(s->fd) == 0 &&
            renameat(s->fd, DRAFT, s->fd, path) == 0) ||
           error_errno(err, errno, "save %s/%s", s->dir, path);
}

static bool add_version(const shelf *s, const json_t *manifest, const char *root, const char *path,
                        error *err)
{
    AUTO_FREE char *dir = shelf_new_draft(s, err);
    AUTO_FD int fd = dir ? file_open_dir(AT_FDCWD, dir, err) : -1;
    AUTO_FREE char *text = json_dumps(manifest, JSON_INDENT(2));
    tree_copy_options options = {.keep_owners = true, .share_files = true};
    return fd >= 0 && tree_copy(root, fd, "/root", &options, err) &&
           file_write(fd, "template.json", span_of(text), 0644, err) &&
           shelf_keep_draft(s, path, err);
}

/* An empty text if there is no such link. */
static void read_link(int dir_fd, const char *name, char target[NAME_MAX + 1])
{
    ssize_t len = readlinkat(dir_fd, name, target, NAME_MAX);
    target[len < 0 ? 0 : len] = '\0';
}

static bool replace_link(int dir_fd, const char *name, const char *target, error *err)
{
    static const char NEW_LINK[] = ".link";
    unlinkat(dir_fd, NEW_LINK, 0);
    return (symlinkat(target, dir_fd, NEW_LINK) == 0 &&
            renameat(dir_fd, NEW_LINK, dir_fd, name) == 0 && fsync(dir_fd) == 0) ||
           error_errno(err, errno, "point %s at version %s", name, target);
}

bool shelf_publish(const shelf *s, const json_t *manifest, const char *root, bool *changed,
                   error *err)
{
    const char *name = json_get_string(manifest, "name");
    const char *version = json_get_string(manifest, "version");
    AUTO_FREE char *path = xasprintf("%s/%s", name, version);
    return (faccessat(s->fd, path, F_OK, 0) == 0 || add_version(s, manifest, root, path, err)) &&
           shelf_make_current(s, name, version, changed, err);
}

bool shelf_make_current(const shelf *s, const char *name, const char *version, bool *changed,
                        error *err)
{
    AUTO_FD int fd = file_open_dir(s->fd, name, err);
    if (fd < 0)
        return false;
    char current[NAME_MAX + 1];
    read_link(fd, "current", current);
    bool differs = strcmp(current, version) != 0;
    if (changed)
        *changed = differs;
    /* "previous" spares the version that a server may have opened and not yet pinned. */
    return !differs || ((!*current || replace_link(fd, "previous", current, err)) &&
                        replace_link(fd, "current", version, err));
}

bool shelf_check_free(const char *word, const char *name, error *err)
{
    AUTO_TEMPLATE template *other = template_open(word, NULL);
    return !other || strcmp(template_name(other), name) == 0 ||
           error_set(err, ERR_CONFLICT, "'%s' already means the template '%s'", word,
                     template_name(other));
}

bool shelf_withdraw(const shelf *s, const char *name, error *err)
{
    AUTO_FD int fd = file_open_dir(s->fd, name, err);
    if (fd < 0)
        return false;
    unlinkat(fd, "previous", 0);
    return (renameat(fd, "current", fd, DELETED) == 0 && fsync(fd) == 0) ||
           error_errno(err, errno, "delete template %s", name);
}

/* Discards each real folder in `parent` that is not a key of `kept`, and is not pinned. Returns
 * whether any is left. */
static bool prune_folder(const shelf *s, const char *parent, const json_t *kept)
{
    bool any_left = false;
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandirat(s->fd, parent, &entries, NULL, NULL);
    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *entry = entries[i];
        AUTO_FREE char *path = xasprintf("%s/%s/%s", s->dir, parent, entry->d_name);
        struct stat info;
        error err = {0};
        if (entry->d_name[0] == '.' || lstat(path, &info) < 0 || !S_ISDIR(info.st_mode))
            continue;
        if (json_object_get(kept, entry->d_name) || pin_exists(path) || !discard(s, path, &err))
            any_left = true;
        if (err.code)
            report_line("Could not prune: %s", err.message);
    }
    return any_left;
}

static void prune_deleted(const shelf *s)
{
    AUTO_DIR DIR *store = opendir(s->dir);
    for (const char *name; store && (name = dir_next(store));) {
        AUTO_FD int fd = file_open_dir_beneath(s->fd, name, NULL);
        char last[NAME_MAX + 1], current[NAME_MAX + 1];
        read_link(fd, DELETED, last);
        read_link(fd, "current", current);
        if (*last && *current)
            unlinkat(fd, DELETED, 0);
        else if (*last && !prune_folder(s, name, NULL))
            discard(s, name, NULL);
    }
}

static void prune_blobs(const shelf *s)
{
    AUTO_FREE char *path = xasprintf("%s/" SHELF_BLOBS "/sha256", s->dir);
    AUTO_DIR DIR *blobs = opendir(path);
    struct stat info;
    for (const char *name; blobs && (name = dir_next(blobs));)
        if (fstatat(dirfd(blobs), name, &info, 0) == 0 && info.st_nlink == 1)
            unlinkat(dirfd(blobs), name, 0);
}

void shelf_prune(const shelf *s)
{
    AUTO_JSON json_t *names = template_names();
    AUTO_JSON json_t *layers = json_object();
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        AUTO_TEMPLATE template *current = template_open(name, NULL);
        if (!current)
            continue;
        json_object_update(layers, json_object_get(template_manifest(current), "layers"));
        AUTO_FREE char *link = xasprintf("%s/previous", name);
        char previous[NAME_MAX + 1];
        read_link(s->fd, link, previous);
        AUTO_JSON json_t *versions = json_pack("{s:n, s:n}", template_version(current), previous);
        prune_folder(s, name, versions);
    }
    prune_folder(s, SHELF_LAYERS, layers);
    prune_deleted(s);
    prune_blobs(s);
}
