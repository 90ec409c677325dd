#include "core/files/folder_snapshot.h"

#include "base/alloc.h"
#include "base/buffer.h"
#include "core/files/file_time.h"
#include "core/files/folder_walk.h"

#include <fcntl.h>
#include <sodium.h>

enum { SAMPLE_LEN = 16 * 1024 };

typedef struct {
    char *path;
    ino_t inode;
    off_t size;
    int64_t changed_ns;
    /* File times move in ticks of some milliseconds. A file written in the tick of the snapshot can
     * be written again and keep its time, so its first bytes are compared too. */
    bool sampled;
    uint64_t sample_hash;
} file_state;

struct folder_snapshot {
    buffer files; /* of file_state, folders too, sorted by path */
    int64_t taken_ns;
    bool is_whole;
};

typedef struct {
    const folder_snapshot *before;
    path_list *changed;
} comparison;

static file_state *files(const folder_snapshot *s)
{
    return (file_state *)s->files.data;
}

static size_t file_count(const folder_snapshot *s)
{
    return s->files.len / sizeof(file_state);
}

static int compare_by_path(const void *a, const void *b)
{
    return strcmp(((const file_state *)a)->path, ((const file_state *)b)->path);
}

static uint64_t hash_sample(int folder_fd, const char *name)
{
    static const unsigned char key[crypto_shorthash_KEYBYTES];
    AUTO_FD int fd = openat(folder_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    unsigned char sample[SAMPLE_LEN];
    ssize_t len = fd < 0 ? 0 : read(fd, sample, sizeof sample);
    uint64_t hash = 0;
    if (len > 0)
        crypto_shorthash((unsigned char *)&hash, sample, (size_t)len, key);
    return hash;
}

static void record_file(void *data, const char *path, int folder_fd, const char *name)
{
    folder_snapshot *s = data;
    struct stat status;
    if (fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
        s->is_whole = false;
        return;
    }
    file_state file = {
        .path = xstrdup(path),
        .inode = status.st_ino,
        .size = status.st_size,
        .changed_ns = file_time_changed_ns(&status),
    };
    file.sampled = file.changed_ns >= s->taken_ns;
    if (file.sampled && S_ISREG(status.st_mode))
        file.sample_hash = hash_sample(folder_fd, name);
    buffer_append(&s->files, &file, sizeof file);
}

static bool record_folder(void *data, const char *path)
{
    record_file(data, path, AT_FDCWD, path);
    return true;
}

folder_snapshot *folder_snapshot_take(const char *root, size_t max_entries)
{
    folder_snapshot *s = xalloc(sizeof *s);
    *s = (folder_snapshot){.taken_ns = file_time_now_ns(), .is_whole = true};
    walk_outcome outcome =
        folder_walk(root, max_entries, &(folder_visitor){record_folder, record_file, s});
    if (outcome == WALK_STOPPED) {
        folder_snapshot_free(s);
        return NULL;
    }
    s->is_whole = s->is_whole && outcome == WALK_WHOLE && file_count(s) > 0;
    if (file_count(s) > 0)
        qsort(files(s), file_count(s), sizeof(file_state), compare_by_path);
    return s;
}

void folder_snapshot_free(folder_snapshot *s)
{
    if (!s)
        return;
    for (size_t i = 0; i < file_count(s); i++)
        free(files(s)[i].path);
    buffer_release(&s->files);
    free(s);
}

static bool is_unchanged(const file_state *old, int folder_fd, const char *name)
{
    struct stat status;
    return fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           status.st_ino == old->inode && status.st_size == old->size &&
           file_time_changed_ns(&status) == old->changed_ns &&
           (!old->sampled || hash_sample(folder_fd, name) == old->sample_hash);
}

/* A folder's time moves whenever a name in it comes or goes. */
bool folder_snapshot_is_current(const folder_snapshot *s)
{
    for (size_t i = 0; i < file_count(s); i++) {
        const file_state *old = &files(s)[i];
        if (old->sampled || !is_unchanged(old, AT_FDCWD, old->path))
            return false;
    }
    return s->is_whole;
}

static void compare_file(void *data, const char *path, int folder_fd, const char *name)
{
    const comparison *c = data;
    const file_state *old = NULL;
    if (file_count(c->before) > 0)
        old = bsearch(&(file_state){.path = (char *)path}, files(c->before), file_count(c->before),
                      sizeof(file_state), compare_by_path);
    if (!old || !is_unchanged(old, folder_fd, name))
        path_list_add(c->changed, path);
}

void folder_snapshot_compare(const folder_snapshot *s, const char *root, size_t max_entries,
                             path_list *changed)
{
    folder_visitor visitor = {.on_file = compare_file, .data = &(comparison){s, changed}};
    if (folder_walk(root, max_entries, &visitor) != WALK_WHOLE)
        changed->incomplete = true;
}
