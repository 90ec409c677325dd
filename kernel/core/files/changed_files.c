#include "core/files/changed_files.h"

#include "base/alloc.h"
#include "base/json_text.h"
#include "core/files/file_time.h"
#include "core/files/folder_snapshot.h"
#include "core/files/folder_walk.h"
#include "core/files/folder_watch.h"

#include <fcntl.h>

enum {
    SMALL_FOLDER_ENTRIES = 32,
    /* With no inotify to be had, a folder up to this size is still compared, for about 20 ms. */
    COMPARED_FOLDER_ENTRIES = 5000,
    MAX_ENTRIES = 1000 * 1000,
    /* A watch that could not be had is tried for again only now and then: trying is a walk. */
    WATCH_RETRY_MS = 30 * 1000,
};

struct changed_files {
    char *root;
    folder_watch *watch;
    folder_snapshot *snapshot; /* kept between cells while nothing changes */
    int64_t began_ns;
    int64_t ended_ms;
    int64_t next_watch_try_ms;
};

changed_files *changed_files_new(const char *root)
{
    changed_files *c = xalloc(sizeof *c);
    c->root = xstrdup(root);
    return c;
}

void changed_files_free(changed_files *c)
{
    if (!c)
        return;
    folder_watch_free(c->watch);
    folder_snapshot_free(c->snapshot);
    free(c->root);
    free(c);
}

static bool start_watch(changed_files *c)
{
    if (clock_monotonic_ms() < c->next_watch_try_ms)
        return false;
    c->watch = folder_watch_new(c->root, MAX_ENTRIES);
    if (!c->watch)
        c->next_watch_try_ms = clock_monotonic_ms() + WATCH_RETRY_MS;
    return c->watch != NULL;
}

void changed_files_begin(changed_files *c)
{
    c->began_ns = file_time_now_ns();
    if (c->snapshot && folder_snapshot_is_current(c->snapshot))
        return;
    folder_snapshot_free(TAKE(c->snapshot));
    AUTO_PATH_LIST path_list between_cells = {0};
    if (c->watch && folder_watch_collect(c->watch, &between_cells))
        return;
    folder_watch_free(TAKE(c->watch));
    c->snapshot = folder_snapshot_take(c->root, SMALL_FOLDER_ENTRIES);
    if (!c->snapshot && !start_watch(c))
        c->snapshot = folder_snapshot_take(c->root, COMPARED_FOLDER_ENTRIES);
}

typedef struct {
    int64_t since_ns;
    path_list *changed;
} time_search;

static void add_if_recent(void *data, const char *path, int folder_fd, const char *name)
{
    const time_search *search = data;
    struct stat status;
    if (fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        file_time_changed_ns(&status) >= search->since_ns)
        path_list_add(search->changed, path);
}

static void find_changes(changed_files *c, path_list *changed)
{
    if (c->snapshot) {
        if (folder_snapshot_is_current(c->snapshot))
            return;
        folder_snapshot_compare(c->snapshot, c->root, MAX_ENTRIES, changed);
        folder_snapshot_free(TAKE(c->snapshot));
    } else if (!c->watch) {
        changed->incomplete = true;
    } else if (!folder_watch_collect(c->watch, changed)) {
        /* File times find the rest, except in a folder that was moved in whole. */
        folder_watch_free(TAKE(c->watch));
        time_search search = {c->began_ns, changed};
        folder_walk(c->root, MAX_ENTRIES,
                    &(folder_visitor){.on_file = add_if_recent, .data = &search});
        changed->incomplete = true;
    }
}

/* Returns false if there were too many. */
static bool write_files(const path_list *changed, buffer *out)
{
    size_t listed = 0;
    for (size_t i = 0; i < changed->count; i++) {
        const char *path = changed->paths[i];
        struct stat status;
        if (lstat(path, &status) < 0 || !S_ISREG(status.st_mode))
            continue;
        if (listed == CHANGED_FILES_MAX_LISTED)
            return false;
        buffer_add_text(out, listed++ ? ",{\"path\":" : "{\"path\":");
        /* Beneath the root folder itself, the walk's paths start with two slashes. */
        json_text_quote(out, span_of(path[1] == '/' ? path + 1 : path));
        buffer_printf(out, ",\"size\":%lld}", (long long)status.st_size);
    }
    return true;
}

void changed_files_end(changed_files *c, buffer *out)
{
    AUTO_PATH_LIST path_list changed = {0};
    find_changes(c, &changed);
    c->ended_ms = clock_monotonic_ms();
    path_list_sort(&changed);
    AUTO_BUFFER buffer files = {0};
    bool whole = write_files(&changed, &files) && !changed.incomplete;
    if (files.len > 0 || !whole)
        buffer_printf(out, "{\"files\":[%s]%s}", buffer_string(&files),
                      whole ? "" : ",\"files_incomplete\":true");
}

int changed_files_rest(changed_files *c)
{
    if (!c->watch)
        return -1;
    int64_t left_ms = c->ended_ms + CHANGED_FILES_IDLE_MS - clock_monotonic_ms();
    if (left_ms > 0)
        return (int)left_ms;
    folder_watch_free(TAKE(c->watch));
    return -1;
}
