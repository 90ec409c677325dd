#include "core/files/folder_watch.h"

#include "base/alloc.h"
#include "base/json.h"
#include "core/files/file_time.h"
#include "core/files/folder_walk.h"

#include <stdio.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>

enum {
    /* A write through a memory map shows only as the file's closing. */
    EVENTS = IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_MOVED_TO | IN_CLOSE_WRITE | IN_MOVE_SELF,
    KEY_SIZE = 16,
};

struct folder_watch {
    int fd;
    int root_descriptor;
    json_t *folders; /* from watch descriptor to path */
    size_t max_entries;
    bool partial; /* a folder could not be read */
    int64_t collected_ns;
    path_list *changed; /* during a collection */
};

static const char *descriptor_key(int descriptor, char key[KEY_SIZE])
{
    snprintf(key, KEY_SIZE, "%d", descriptor);
    return key;
}

/* A folder that has moved keeps its descriptor, and gets its new path here. */
static bool watch_folder(void *data, const char *path)
{
    folder_watch *w = data;
    int descriptor = inotify_add_watch(w->fd, path, EVENTS | IN_ONLYDIR | IN_DONT_FOLLOW);
    if (descriptor < 0)
        return errno == ENOENT;
    if (!w->root_descriptor)
        w->root_descriptor = descriptor;
    char key[KEY_SIZE];
    json_object_set_new(w->folders, descriptor_key(descriptor, key), json_string_nocheck(path));
    return true;
}

static void add_file(void *data, const char *path, int folder_fd, const char *name)
{
    (void)folder_fd;
    (void)name;
    path_list_add(((folder_watch *)data)->changed, path);
}

static bool watch_tree(folder_watch *w, const char *path)
{
    folder_visitor visitor = {watch_folder, w->changed ? add_file : NULL, w};
    walk_outcome outcome = folder_walk(path, w->max_entries, &visitor);
    w->partial |= outcome == WALK_PARTIAL;
    return outcome != WALK_STOPPED;
}

folder_watch *folder_watch_new(const char *root, size_t max_entries)
{
    int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (fd < 0)
        return NULL;
    folder_watch *w = xalloc(sizeof *w);
    *w = (folder_watch){.fd = fd, .folders = json_object(), .max_entries = max_entries};
    w->collected_ns = file_time_now_ns();
    if (watch_tree(w, root) && w->root_descriptor)
        return w;
    folder_watch_free(w);
    return NULL;
}

void folder_watch_free(folder_watch *w)
{
    if (!w)
        return;
    fd_close(&w->fd);
    json_decref(w->folders);
    free(w);
}

static bool written_since(const char *path, int64_t since_ns)
{
    struct stat status;
    return lstat(path, &status) == 0 && file_time_changed_ns(&status) >= since_ns;
}

static bool take_event(folder_watch *w, const struct inotify_event *event)
{
    bool root_is_gone =
        event->wd == w->root_descriptor && event->mask & (IN_IGNORED | IN_MOVE_SELF);
    if (event->mask & IN_Q_OVERFLOW || root_is_gone)
        return false;
    char key[KEY_SIZE];
    descriptor_key(event->wd, key);
    if (event->mask & IN_IGNORED)
        json_object_del(w->folders, key);
    const char *folder = json_get_string(w->folders, key);
    if (!folder || event->len == 0)
        return true;
    AUTO_FREE char *path = xasprintf("%s/%s", folder, event->name);
    if (event->mask & IN_ISDIR) {
        bool arrived = event->mask & (IN_CREATE | IN_MOVED_TO) && !folder_is_ignored(event->name);
        return !arrived || watch_tree(w, path);
    }
    if (!(event->mask & IN_CLOSE_WRITE) || written_since(path, w->collected_ns))
        path_list_add(w->changed, path);
    return true;
}

static bool take_events(folder_watch *w)
{
    /* Only what is queued now: a busy child must not keep the cell from ending. */
    int queued_len = 0;
    if (ioctl(w->fd, FIONREAD, &queued_len) < 0)
        return false;
    if (queued_len == 0)
        return true;
    AUTO_FREE char *events = xalloc((size_t)queued_len);
    ssize_t len = read(w->fd, events, (size_t)queued_len);
    for (ssize_t offset = 0; offset < len;) {
        const struct inotify_event *event = (const struct inotify_event *)(events + offset);
        if (!take_event(w, event))
            return false;
        offset += (ssize_t)(sizeof *event + event->len);
    }
    return len > 0;
}

bool folder_watch_collect(folder_watch *w, path_list *changed)
{
    int64_t now_ns = file_time_now_ns();
    w->changed = changed;
    bool on_track = take_events(w);
    w->changed = NULL;
    w->collected_ns = now_ns;
    changed->incomplete |= w->partial;
    return on_track;
}
