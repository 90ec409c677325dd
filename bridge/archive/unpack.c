/* No path is ever resolved. An entry is made by its last name, in a folder that an earlier entry
 * made and that is still open; one that names any other place is refused. */
#include "archive/unpack.h"

#include "archive/writer.h"
#include "base/alloc.h"
#include "base/disk_usage.h"
#include "base/file.h"
#include "protocol/archive.h"

#include <archive.h>
#include <sys/param.h>

enum { BLOCK_BYTES = 256 * 1024, ROOM_CHECK_BYTES = 1024 * 1024 };

typedef struct {
    int fd;
    archive_entry *entry;
    span path;
} folder;

typedef struct {
    const unpack_order *order;
    int tree;
    struct archive *archive;
    writer *links;
    folder folders[ARCHIVE_MAX_DEPTH + 1];
    size_t depth;
    uint64_t bytes;
    uint64_t next_room_check_bytes;
} unpacker;

static bool damaged(unpacker *u, error *err)
{
    return error_set(err, ERR_INVALID, "the archive is damaged or cut short (%s)",
                     archive_error_string(u->archive) ?: "no cause is known");
}

static bool charge(unpacker *u, uint64_t bytes, error *err)
{
    if (bytes > u->order->max_bytes - u->bytes)
        return error_set(err, ERR_TOO_LARGE,
                         "the files take more than the disk limit, at %d bytes or more for each",
                         ARCHIVE_ENTRY_BYTES);
    u->bytes += bytes;
    if (u->bytes < u->next_room_check_bytes)
        return true;
    u->next_room_check_bytes = u->bytes + ROOM_CHECK_BYTES;
    return disk_check_room(u->tree, ROOM_CHECK_BYTES, err);
}

static bool is_name(const char *name)
{
    return *name && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

static span path_of(archive_entry *e)
{
    span path = span_of(archive_entry_pathname(e) ?: "");
    return span_head(path, path.len - (path.len > 0 && path.data[path.len - 1] == '/'));
}

static bool apply(unpacker *u, archive_entry *e, int dir, const char *name, int fd, error *err)
{
    return entry_apply(e, dir, name, fd, u->order->sets_owners) ||
           error_errno(err, errno, "set its owner, mode, times and attributes");
}

static void close_folder(unpacker *u)
{
    folder *f = &u->folders[--u->depth];
    writer_leave(u->links);
    fd_close(&f->fd);
    entry_release(&f->entry);
}

/* A folder gets its attributes last: what is made in it would change its time, and inherit. */
static bool leave_folders(unpacker *u, size_t depth, error *err)
{
    for (; u->depth > depth; close_folder(u)) {
        const folder *f = &u->folders[u->depth - 1];
        if (!apply(u, f->entry, -1, NULL, f->fd, err))
            return error_wrap(err, "%.*s", SPAN_ARGS(span_head(f->path, 300)));
    }
    return true;
}

static bool enter_folder(unpacker *u, archive_entry *e, int dir, const char *name, error *err)
{
    if (u->depth > ARCHIVE_MAX_DEPTH)
        return error_set(err, ERR_INVALID, "folders are nested over %d deep", ARCHIVE_MAX_DEPTH);
    int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    AUTO_FD int fd = openat(dir, name, flags);
    if (fd < 0 && (errno == ENOENT || unlinkat(dir, name, 0) == 0) && mkdirat(dir, name, 0700) == 0)
        fd = openat(dir, name, flags);
    if (fd < 0 || !entry_strip_attributes(fd))
        return error_errno(err, errno, "make the folder");
    archive_entry *kept = archive_entry_clone(e);
    u->folders[u->depth++] = (folder){TAKE_FD(fd), kept, path_of(kept)};
    writer_enter(u->links, kept);
    return true;
}

/* Each block of the disk that is written to counts whole, but for the entry's first. */
static bool write_content(unpacker *u, archive_entry *e, int fd, error *err)
{
    la_int64_t size = archive_entry_size(e);
    la_int64_t end = 0;
    off_t flushed_len = 0;
    int64_t last_block = -1;
    const void *data;
    size_t len;
    int status;
    for (la_int64_t at; (status = archive_read_data_block(u->archive, &data, &len, &at)) == 0;) {
        if (at < end || at > size || len > (uint64_t)(size - at))
            return error_set(err, ERR_INVALID, "its content does not fit its size");
        if (len == 0)
            continue;
        int64_t first = MAX(at / ARCHIVE_ENTRY_BYTES, last_block + 1) + (last_block < 0);
        if (at != end && lseek(fd, at, SEEK_SET) < 0)
            return error_errno(err, errno, "make a hole");
        end = at + (la_int64_t)len;
        last_block = (end - 1) / ARCHIVE_ENTRY_BYTES;
        if (!charge(u, (uint64_t)(last_block + 1 - first) * ARCHIVE_ENTRY_BYTES, err) ||
            !file_write_all(fd, (span){data, len}, err))
            return false;
        file_write_behind(fd, end, &flushed_len);
    }
    if (status != ARCHIVE_EOF)
        return damaged(u, err);
    return end == size || ftruncate(fd, size) == 0 || error_errno(err, errno, "set its size");
}

static bool make_file(unpacker *u, archive_entry *e, int dir, const char *name, error *err)
{
    int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    AUTO_FD int fd = openat(dir, name, flags, 0600);
    if (fd < 0 && errno == EEXIST && file_remove_tree(dir, name, NULL))
        fd = openat(dir, name, flags, 0600);
    return (fd >= 0 || error_errno(err, errno, "make the file")) && write_content(u, e, fd, err) &&
           apply(u, e, dir, name, fd, err);
}

static bool make_hard_link(unpacker *u, archive_entry *e, int dir, const char *name, error *err)
{
    AUTO_FREE char *target = xstrdup(archive_entry_hardlink(e));
    char *rest = target;
    const char *part = strsep(&rest, "/");
    bool is_inside = strcmp(part, ".") == 0 && rest;
    AUTO_FD int from = dup(u->tree);
    while (is_inside && (is_inside = is_name(part = strsep(&rest, "/"))) && rest) {
        AUTO_FD int parent = from;
        from = openat(parent, part, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        is_inside = from >= 0;
    }
    if (!is_inside)
        return error_set(err, ERR_INVALID, "it is a hard link to a place outside the archive");
    archive_entry_set_size(e, 0);
    return (linkat(from, part, dir, name, 0) == 0 || error_errno(err, errno, "make the link")) &&
           writer_add(u->links, e, -1, err);
}

static bool is_device(archive_entry *e, dev_t minor)
{
    return archive_entry_filetype(e) == AE_IFCHR && archive_entry_rdevmajor(e) == 0 &&
           archive_entry_rdevminor(e) == minor;
}

static bool make_special(unpacker *u, archive_entry *e, int dir, const char *name, error *err)
{
    mode_t kind = is_device(e, ARCHIVE_MINOR_SOCKET) ? S_IFSOCK : archive_entry_filetype(e);
    if (kind != S_IFLNK && kind != S_IFIFO && kind != S_IFSOCK)
        return error_set(err, ERR_INVALID, "it is a device, or of no known kind");
    int made = kind == S_IFLNK ? symlinkat(archive_entry_symlink(e) ?: "", dir, name)
                               : mknodat(dir, name, kind, 0);
    return (made == 0 || error_errno(err, errno, "make it")) && apply(u, e, dir, name, -1, err);
}

static bool make(unpacker *u, archive_entry *e, int dir, const char *name, error *err)
{
    bool is_link = archive_entry_hardlink(e) != NULL;
    if (!is_link && archive_entry_filetype(e) == AE_IFDIR)
        return enter_folder(u, e, dir, name, err);
    if (!is_link && archive_entry_filetype(e) == AE_IFREG)
        return make_file(u, e, dir, name, err);
    if (!file_remove_tree(dir, name, err))
        return false;
    if (is_link)
        return make_hard_link(u, e, dir, name, err);
    return is_device(e, ARCHIVE_MINOR_DELETION) || make_special(u, e, dir, name, err);
}

/* Paths count too, since the list of hard links holds them whole. */
static uint64_t header_bytes(archive_entry *e)
{
    const char *name;
    const void *value;
    uint64_t total = path_of(e).len + strlen(archive_entry_hardlink(e) ?: "");
    archive_entry_xattr_reset(e);
    for (size_t len; archive_entry_xattr_next(e, &name, &value, &len) == ARCHIVE_OK;)
        total += len;
    return total;
}

static bool unpack_entry(unpacker *u, archive_entry *e, error *err)
{
    span path = path_of(e);
    if (!charge(u, ARCHIVE_ENTRY_BYTES + header_bytes(e), err))
        return false;
    if (u->depth == 0 && span_is(path, ".") && archive_entry_filetype(e) == AE_IFDIR)
        return enter_folder(u, e, u->tree, ".", err);
    const char *slash = memrchr(path.data, '/', path.len) ?: path.data;
    span parent = span_head(path, (size_t)(slash - path.data));
    span last = span_after(path, parent.len + 1);
    AUTO_FREE char *name = xstrndup(last.data, last.len);
    size_t depth = u->depth;
    while (depth > 0 && !span_equal(u->folders[depth - 1].path, parent))
        depth--;
    if (depth == 0 || !is_name(name))
        return error_set(err, ERR_INVALID, "it lies outside the folders of the archive");
    return leave_folders(u, depth, err) && make(u, e, u->folders[depth - 1].fd, name, err);
}

static bool unpack_entries(unpacker *u, error *err)
{
    struct archive *a = u->archive;
    if (archive_read_support_format_tar(a) != ARCHIVE_OK ||
        archive_read_open_fd(a, u->order->stream, BLOCK_BYTES) != ARCHIVE_OK)
        return damaged(u, err);
    archive_entry *e;
    int status;
    while ((status = archive_read_next_header(a, &e)) == ARCHIVE_OK) {
        if (!unpack_entry(u, e, err))
            return error_wrap(err, "%.*s", SPAN_ARGS(span_head(path_of(e), 300)));
    }
    if (status != ARCHIVE_EOF)
        return damaged(u, err);
    /* libarchive is content with a stream that stops between two entries. */
    if (archive_filter_bytes(a, 0) - archive_read_header_position(a) != ARCHIVE_END_BYTES)
        return error_set(err, ERR_INVALID, "the archive is cut short");
    return leave_folders(u, 0, err) && writer_finish(u->links, err);
}

bool unpack(int tree, const unpack_order *order, error *err)
{
    AUTO_WRITER writer *links = writer_new(order->links, err);
    unpacker u = {.order = order, .tree = tree, .archive = archive_read_new(), .links = links};
    bool ok = links && unpack_entries(&u, err);
    while (u.depth > 0)
        close_folder(&u);
    archive_read_free(u.archive);
    return ok;
}
