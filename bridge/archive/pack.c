/* The two trees share their lower layers, and what comes from those is passed over unread. All
 * else is compared byte for byte, since no time stamp shows a write through a mapping. */
#include "archive/pack.h"

#include "archive/writer.h"
#include "base/alloc.h"
#include "base/buffer.h"
#include "base/json.h"
#include "protocol/archive.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/param.h>

enum { COMPARED_BYTES = 128 * 1024 };

typedef struct {
    writer *writer;
    const char *emptied;
    buffer path;
    int depth;
    json_t *first_names; /* of the files that have several, by device and inode */
    char blocks[2][COMPARED_BYTES];
} packer;

/* One name in one of the trees. */
typedef struct {
    int dir;
    const char *name; /* NULL if this tree lacks it */
    ino_t inode;      /* in its layer */
    struct stat status;
    int fd;
    archive_entry *entry;
} file;

typedef struct {
    struct dirent **entries;
    int count;
    int next;
} listing;

static bool pack_name(packer *p, file *ours, file *base, error *err);

static void file_release(file *f)
{
    fd_close(&f->fd);
    entry_release(&f->entry);
}

static bool file_stat(file *f)
{
    return fstatat(f->dir, f->name, &f->status, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool file_load(file *f)
{
    mode_t mode = f->status.st_mode;
    if ((S_ISREG(mode) || S_ISDIR(mode)) &&
        (f->fd = openat(f->dir, f->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)) < 0)
        return false;
    f->entry = entry_read(f->dir, f->name, f->fd, &f->status);
    return f->entry != NULL;
}

static void listing_release(listing *l)
{
    for (int i = 0; i < l->count; i++)
        free(l->entries[i]);
    free(l->entries);
}

static int is_child(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

/* Sorted, so that equal trees give equal streams. */
static bool listing_read(listing *l, int dir)
{
    return dir < 0 || (l->count = scandirat(dir, ".", &l->entries, is_child, alphasort)) >= 0;
}

static const char *listing_peek(const listing *l)
{
    return l->next < l->count ? l->entries[l->next]->d_name : NULL;
}

static file listing_take(listing *l, int dir, const char *name)
{
    const struct dirent *next = l->entries && l->next < l->count ? l->entries[l->next] : NULL;
    if (!next || strcmp(next->d_name, name) != 0)
        return (file){.fd = -1};
    l->next++;
    return (file){dir, name, next->d_ino, .fd = -1};
}

static bool fail(packer *p, error *err)
{
    return error_errno(err, errno, "read %.300s", buffer_string(&p->path) + 1);
}

static bool pack_children(packer *p, int dir, int base_dir, error *err)
{
    AUTO(listing_release) listing ours = {0};
    AUTO(listing_release) listing theirs = {0};
    bool is_emptied = p->emptied && strcmp(buffer_string(&p->path) + 1, p->emptied) == 0;
    if (!listing_read(&ours, is_emptied ? -1 : dir) || !listing_read(&theirs, base_dir))
        return fail(p, err);
    size_t path_len = p->path.len;
    for (const char *a, *b; a = listing_peek(&ours), b = listing_peek(&theirs), a || b;) {
        const char *name = a && (!b || strcmp(a, b) < 0) ? a : b;
        AUTO(file_release) file child = listing_take(&ours, dir, name);
        AUTO(file_release) file base = listing_take(&theirs, base_dir, name);
        buffer_printf(&p->path, "/%s", name);
        if (!pack_name(p, &child, &base, err))
            return false;
        p->path.len = path_len;
    }
    return true;
}

static bool pack_folder(packer *p, file *ours, const file *base, error *err)
{
    if (p->depth > ARCHIVE_MAX_DEPTH)
        return error_set(err, ERR_INVALID, "folders are nested over %d deep, at %s",
                         ARCHIVE_MAX_DEPTH, ours->name);
    p->depth++;
    writer_enter(p->writer, ours->entry);
    bool is_same = base->entry && entry_equal(ours->entry, base->entry);
    bool ok = (is_same || writer_add_folders(p->writer, err)) &&
              pack_children(p, ours->fd, base->fd, err);
    writer_leave(p->writer);
    p->depth--;
    return ok;
}

static off_t next_data(int fd, off_t at, off_t size)
{
    off_t found = lseek(fd, at, SEEK_DATA);
    return found >= 0 ? found : errno == ENXIO ? size : at;
}

static bool contents_equal(packer *p, int a, int b, off_t size)
{
    for (off_t at = 0; at < size;) {
        ssize_t len = pread(a, p->blocks[0], COMPARED_BYTES, at);
        if (len <= 0 || pread(b, p->blocks[1], (size_t)len, at) != len ||
            memcmp(p->blocks[0], p->blocks[1], (size_t)len) != 0)
            return false;
        at += len;
        if (at < size)
            at = MIN(next_data(a, at, size), next_data(b, at, size));
    }
    return true;
}

static void link_to_first_name(packer *p, file *f)
{
    const uint64_t key[] = {f->status.st_dev, f->status.st_ino};
    const json_t *first = json_object_getn(p->first_names, (const char *)key, sizeof key);
    if (first) {
        archive_entry_copy_hardlink(f->entry, json_string_value(first));
        archive_entry_set_size(f->entry, 0);
    } else {
        json_object_setn_new_nocheck(p->first_names, (const char *)key, sizeof key,
                                     json_string_nocheck(buffer_string(&p->path)));
    }
}

/* A file with several names is always written, so that they all come to lie in one layer. */
static bool pack_leaf(packer *p, file *ours, const file *base, error *err)
{
    if (S_ISCHR(ours->status.st_mode) || S_ISBLK(ours->status.st_mode))
        return error_set(err, ERR_INVALID, "%s is a device", ours->name);
    if (ours->status.st_nlink > 1)
        link_to_first_name(p, ours);
    else if (base->entry && base->status.st_nlink == 1 && entry_equal(ours->entry, base->entry) &&
             contents_equal(p, ours->fd, base->fd, archive_entry_size(ours->entry)))
        return true;
    return writer_add(p->writer, ours->entry, ours->fd, err) ||
           error_wrap(err, "%.300s", buffer_string(&p->path) + 1);
}

/* An overlay lists each name with its inode in the top layer that has it, and a change beneath a
 * folder brings that folder to the top. The time tells apart the inodes of two file systems. */
static bool is_shared(const file *a, const file *b)
{
    return a->inode == b->inode && a->status.st_ctim.tv_sec == b->status.st_ctim.tv_sec &&
           a->status.st_ctim.tv_nsec == b->status.st_ctim.tv_nsec;
}

static bool leads_to_emptied(packer *p)
{
    return p->emptied && span_starts_with(span_of(p->emptied), buffer_string(&p->path) + 1);
}

static bool pack_name(packer *p, file *ours, file *base, error *err)
{
    if (!ours->name) {
        ours->entry = entry_new_deletion();
        archive_entry_copy_pathname(ours->entry, buffer_string(&p->path));
        return writer_add(p->writer, ours->entry, -1, err);
    }
    if (!file_stat(ours) || (base->name && !file_stat(base)))
        return fail(p, err);
    bool is_folder = S_ISDIR(ours->status.st_mode);
    if (base->name && is_shared(ours, base) && !(is_folder && leads_to_emptied(p)))
        return true;
    bool is_same_kind =
        base->name && (ours->status.st_mode & S_IFMT) == (base->status.st_mode & S_IFMT);
    if (!file_load(ours) || (is_same_kind && !file_load(base)))
        return fail(p, err);
    archive_entry_copy_pathname(ours->entry, buffer_string(&p->path));
    return is_folder ? pack_folder(p, ours, base, err) : pack_leaf(p, ours, base, err);
}

bool pack(int tree, int base, const char *emptied, int stream, error *err)
{
    AUTO_WRITER writer *w = writer_new(stream, err);
    AUTO_JSON json_t *first_names = json_object();
    AUTO_FREE packer *p = xalloc(sizeof *p);
    p->writer = w;
    p->emptied = emptied;
    p->first_names = first_names;
    buffer_add_text(&p->path, ".");
    AUTO(file_release) file root = {tree, ".", .inode = 1, .fd = -1};
    AUTO(file_release) file base_root = {base, ".", .fd = -1};
    bool ok = w && pack_name(p, &root, &base_root, err) && writer_finish(w, err);
    buffer_release(&p->path);
    return ok;
}
