#include "init/files/watcher.h"

#include "base/alloc.h"
#include "init/files/draft.h"
#include "init/files/file_entry.h"
#include "init/files/file_path.h"
#include "init/files/folder_listing.h"

#include <stdio.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

enum {
    WATCHED = IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO |
              IN_DELETE_SELF | IN_MOVE_SELF | IN_ONLYDIR | IN_EXCL_UNLINK,
    KEY_SIZE = 16,
};

struct watcher {
    int fd;
    char *root;
    bool recursive;
    bool includes_entry;
    json_t *folders; /* watch descriptor -> the folder's name beneath root, in any bytes */
    error loss;      /* still to be reported */
    /* The first half of a rename. */
    uint32_t move_cookie;
    draft_kind moved_draft;
    char *moved_folder;
};

static const char *key_of(int descriptor, char key[KEY_SIZE])
{
    snprintf(key, KEY_SIZE, "%d", descriptor);
    return key;
}

static void report(const watcher *w, json_t *events, const char *name, const char *type)
{
    AUTO_FREE char *path = file_path_join(w->root, name);
    bool is_gone = strcmp(type, "REMOVE") == 0 || strcmp(type, "RENAME") == 0;
    json_t *entry = w->includes_entry && !is_gone ? file_entry_describe(path, NULL) : NULL;
    json_array_append_new(events, json_pack("{s:o,s:s+,s:o*}", "name", file_path_to_json(name),
                                            "type", "EVENT_TYPE_", type, "entry", entry));
}

/* What a new folder held before its watch began raised no events, so they are made up here. */
static void report_found(const watcher *w, json_t *events, const char *name)
{
    report(w, events, name, "CREATE");
    AUTO_FREE char *path = file_path_join(w->root, name);
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0)
        report(w, events, name, "WRITE");
}

static bool add_watch(watcher *w, const char *name, error *err)
{
    AUTO_FREE char *path = *name ? file_path_join(w->root, name) : xstrdup(w->root);
    int descriptor = inotify_add_watch(w->fd, path, WATCHED);
    if (descriptor < 0 && errno == ENOSPC)
        return error_set(err, ERR_BUSY,
                         "cannot watch %s: the host's limit on watched folders "
                         "(fs.inotify.max_user_watches) has been reached",
                         path);
    if (descriptor < 0)
        return error_errno(err, errno, "watch %s", path);
    char key[KEY_SIZE];
    json_object_set_new(w->folders, key_of(descriptor, key), json_string_nocheck(name));
    return true;
}

/* Watches a folder and those beneath it. With events, reports all that is in them. A folder that
 * has gone or cannot be read is passed over. */
static bool add_tree(watcher *w, const char *name, json_t *events, error *err)
{
    AUTO_FREE char *path = file_path_join(w->root, name);
    AUTO_LISTING folder_listing listing = {0};
    if (!add_watch(w, name, err) || !folder_listing_read(path, &listing, err))
        return err->code != ERR_BUSY;
    for (int i = 0; i < listing.count; i++) {
        AUTO_FREE char *inner = file_path_join(name, listing.entries[i]->d_name);
        if (events)
            report_found(w, events, inner);
        if (listing.entries[i]->d_type == DT_DIR && !add_tree(w, inner, events, err))
            return false;
    }
    return true;
}

watcher *watcher_new(const watcher_spec *spec, error *err)
{
    int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (fd < 0) {
        error_errno(err, errno, "start a watcher (see the host's fs.inotify.max_user_instances)");
        return NULL;
    }
    watcher *w = xalloc(sizeof *w);
    *w = (watcher){fd, xstrdup(spec->path), spec->recursive, spec->includes_entry,
                   .folders = json_object()};
    if (add_watch(w, "", err) && (!w->recursive || add_tree(w, "", NULL, err)))
        return w;
    watcher_free(w);
    return NULL;
}

void watcher_free(watcher *w)
{
    if (!w)
        return;
    fd_close(&w->fd);
    json_decref(w->folders);
    free(w->moved_folder);
    free(w->root);
    free(w);
}

int watcher_fd(const watcher *w)
{
    return w->fd;
}

/* Watches that still bear a moved folder's old name have left the tree: had it moved within the
 * tree, add_tree would have renamed them. */
static void forget_moved_folder(watcher *w)
{
    AUTO_FREE char *moved = TAKE(w->moved_folder);
    if (!moved)
        return;
    size_t len = strlen(moved);
    const char *key;
    json_t *folder;
    void *next;
    json_object_foreach_safe (w->folders, next, key, folder) {
        const char *name = json_string_value(folder);
        if (strncmp(name, moved, len) == 0 && (name[len] == '\0' || name[len] == '/')) {
            inotify_rm_watch(w->fd, (int)strtol(key, NULL, 10));
            json_object_del(w->folders, key);
        }
    }
}

static void note_arrival(watcher *w, const struct inotify_event *event, const char *name,
                         json_t *events)
{
    bool was_moved = event->mask & IN_MOVED_TO;
    draft_kind upload = was_moved && event->cookie == w->move_cookie ? w->moved_draft : DRAFT_NONE;
    /* An upload arrives whole. It is told as the steps that E2B's own uploads take. */
    if (upload != DRAFT_REPLACES)
        report(w, events, name, "CREATE");
    if (upload == DRAFT_CREATES)
        report(w, events, name, "CHMOD");
    if (upload != DRAFT_NONE)
        report(w, events, name, "WRITE");
    error err;
    if (w->recursive && (event->mask & IN_ISDIR) &&
        !add_tree(w, name, was_moved ? NULL : events, &err))
        w->loss = err;
}

/* The kernel calls a file that has no name yet, as a draft may be, "#INODE". */
static bool is_nameless(const watcher *w, const char *file_name, const char *name)
{
    AUTO_FREE char *path = file_path_join(w->root, name);
    return file_name[0] == '#' && !file_name[1 + strspn(file_name + 1, "0123456789")] &&
           access(path, F_OK) < 0;
}

static void note_change(watcher *w, const struct inotify_event *event, const char *folder,
                        json_t *events)
{
    AUTO_FREE char *name = file_path_join(folder, event->name);
    draft_kind upload = draft_kind_of(event->name);
    if (event->mask & IN_MOVED_FROM) {
        w->move_cookie = event->cookie;
        w->moved_draft = upload;
        w->moved_folder = event->mask & IN_ISDIR ? xstrdup(name) : NULL;
    }
    if (upload != DRAFT_NONE)
        return;
    if (event->mask & (IN_CREATE | IN_MOVED_TO))
        note_arrival(w, event, name, events);
    else if (event->mask & (IN_DELETE | IN_MOVED_FROM))
        report(w, events, name, event->mask & IN_DELETE ? "REMOVE" : "RENAME");
    else if (!is_nameless(w, event->name, name))
        report(w, events, name, event->mask & IN_MODIFY ? "WRITE" : "CHMOD");
}

static void note(watcher *w, const struct inotify_event *event, json_t *events)
{
    if (!(event->mask & IN_MOVED_TO))
        forget_moved_folder(w);
    char key[KEY_SIZE];
    const char *folder = json_get_string(w->folders, key_of(event->wd, key));
    if (event->mask & IN_Q_OVERFLOW) {
        error_set(&w->loss, ERR_BUSY,
                  "changes in %s came faster than they were collected, and "
                  "some were lost",
                  w->root);
        if (w->recursive)
            add_tree(w, "", NULL, &(error){0});
    } else if (event->mask & IN_IGNORED) {
        json_object_del(w->folders, key);
    } else if (folder && event->len > 0) {
        note_change(w, event, folder, events);
    } else if (folder && !*folder && (event->mask & (IN_DELETE_SELF | IN_MOVE_SELF))) {
        report(w, events, ".", event->mask & IN_DELETE_SELF ? "REMOVE" : "RENAME");
    }
}

/* Takes only what is queued now, so that a busy folder cannot keep the caller for ever. */
static void read_queue(watcher *w, json_t *events)
{
    int queued_len = 0;
    ioctl(w->fd, FIONREAD, &queued_len);
    AUTO_FREE char *bytes = xalloc((size_t)queued_len + 1);
    ssize_t len = queued_len > 0 ? read(w->fd, bytes, (size_t)queued_len) : 0;
    for (ssize_t at = 0; at < len;) {
        const struct inotify_event *event = (const void *)(bytes + at);
        note(w, event, events);
        at += (ssize_t)(sizeof *event + event->len);
    }
}

bool watcher_drain(watcher *w, json_t *events, error *err)
{
    if (w->loss.code == ERR_NONE)
        read_queue(w, events);
    if (w->loss.code == ERR_NONE || json_array_size(events) > 0)
        return true;
    return error_set(err, TAKE_VALUE(w->loss.code, ERR_NONE), "%s", w->loss.message);
}
