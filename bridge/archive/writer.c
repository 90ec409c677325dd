#include "archive/writer.h"

#include "base/alloc.h"
#include "base/file.h"
#include "protocol/archive.h"

#include <archive.h>
#include <sys/param.h>

enum { BLOCK_BYTES = 256 * 1024, HOLE_STEP_BYTES = 128 * 1024 * 1024 };

struct writer {
    struct archive *archive;
    int stream;
    archive_entry *folders[ARCHIVE_MAX_DEPTH + 1];
    size_t depth;
    size_t written_depth;
    char block[BLOCK_BYTES];
};

static bool fail(writer *w, error *err)
{
    return error_errno(err, archive_errno(w->archive), "write the archive (%s)",
                       archive_error_string(w->archive) ?: "no cause is known");
}

static la_ssize_t put(struct archive *a, void *data, const void *bytes, size_t len)
{
    if (file_write_all(((writer *)data)->stream, (span){bytes, len}, NULL))
        return (la_ssize_t)len;
    archive_set_error(a, errno, "the stream takes no more");
    return -1;
}

writer *writer_new(int stream, error *err)
{
    AUTO_WRITER writer *w = xalloc(sizeof *w);
    w->stream = stream;
    struct archive *a = w->archive = archive_write_new();
    if (archive_write_set_format_pax(a) == ARCHIVE_OK &&
        archive_write_set_options(a, "hdrcharset=BINARY,xattrheader=LIBARCHIVE") == ARCHIVE_OK &&
        archive_write_set_bytes_per_block(a, BLOCK_BYTES) == ARCHIVE_OK &&
        archive_write_set_bytes_in_last_block(a, 1) == ARCHIVE_OK &&
        archive_write_open(a, w, NULL, put, NULL) == ARCHIVE_OK)
        return TAKE(w);
    fail(w, err);
    return NULL;
}

void writer_release(writer **w)
{
    if (!*w)
        return;
    /* Freeing it writes the end. */
    (*w)->stream = -1;
    archive_write_free((*w)->archive);
    free(TAKE(*w));
}

bool writer_finish(writer *w, error *err)
{
    return archive_write_close(w->archive) == ARCHIVE_OK || fail(w, err);
}

void writer_enter(writer *w, archive_entry *folder)
{
    w->folders[w->depth++] = folder;
}

void writer_leave(writer *w)
{
    w->depth--;
    w->written_depth = MIN(w->written_depth, w->depth);
}

bool writer_add_folders(writer *w, error *err)
{
    while (w->written_depth < w->depth) {
        if (archive_write_header(w->archive, w->folders[w->written_depth++]) != ARCHIVE_OK)
            return fail(w, err);
    }
    return true;
}

static bool find_holes(archive_entry *e, int fd)
{
    off_t size = archive_entry_size(e);
    if (lseek(fd, 0, SEEK_HOLE) >= size)
        return true;
    off_t start;
    for (off_t end = 0; (start = lseek(fd, end, SEEK_DATA)) >= 0;) {
        if ((end = lseek(fd, start, SEEK_HOLE)) < 0)
            return false;
        archive_entry_sparse_add_entry(e, start, end - start);
    }
    bool is_at_end = errno == ENXIO;
    archive_entry_sparse_add_entry(e, size, 0);
    return is_at_end;
}

/* libarchive wants to be given a hole's bytes too, but does not look at them. */
static bool add_hole(writer *w, off_t at, off_t end, error *err)
{
    static char zeros[HOLE_STEP_BYTES];
    for (ssize_t len; at < end; at += len) {
        len = MIN(end - at, HOLE_STEP_BYTES);
        if (archive_write_data(w->archive, zeros, (size_t)len) != len)
            return fail(w, err);
    }
    return true;
}

static bool add_range(writer *w, int fd, off_t at, off_t end, error *err)
{
    for (ssize_t len; at < end; at += len) {
        errno = EIO;
        if ((len = pread(fd, w->block, (size_t)MIN(end - at, BLOCK_BYTES), at)) <= 0)
            return error_errno(err, errno, "read it");
        if (archive_write_data(w->archive, w->block, (size_t)len) != len)
            return fail(w, err);
    }
    return true;
}

static bool add_content(writer *w, archive_entry *e, int fd, error *err)
{
    if (archive_entry_sparse_reset(e) == 0)
        return add_range(w, fd, 0, archive_entry_size(e), err);
    la_int64_t start, len;
    for (off_t at = 0; archive_entry_sparse_next(e, &start, &len) == ARCHIVE_OK; at = start + len) {
        if (!add_hole(w, at, start, err) || !add_range(w, fd, start, start + len, err))
            return false;
    }
    return true;
}

bool writer_add(writer *w, archive_entry *e, int fd, error *err)
{
    bool has_content = archive_entry_size(e) > 0;
    if (has_content && !find_holes(e, fd))
        return error_errno(err, errno, "find its holes");
    return writer_add_folders(w, err) &&
           (archive_write_header(w->archive, e) == ARCHIVE_OK || fail(w, err)) &&
           (!has_content || add_content(w, e, fd, err));
}
