#include "builder/entries.h"

#include "base/alloc.h"

#include <string.h>

static void reader_free(struct archive **reader)
{
    archive_read_free(*reader);
}

static bool check(int outcome, struct archive *a, const char *path, error *err)
{
    if (outcome == ARCHIVE_OK)
        return true;
    const char *cause = archive_error_string(a) ?: "failed";
    return archive_errno(a) > 0 ? error_errno(err, archive_errno(a), "copy %s: %s", path, cause)
                                : error_set(err, ERR_INTERNAL, "copy %s: %s", path, cause);
}

static bool copy_entry(struct archive *reader, struct archive *writer, struct archive_entry *entry,
                       const char *path, error *err)
{
    if (!check(archive_write_header(writer, entry), writer, path, err))
        return false;
    bool has_content = archive_entry_filetype(entry) == AE_IFREG && archive_entry_size(entry) > 0;
    char bytes[64 * KIB];
    for (la_ssize_t len; has_content && (len = archive_read_data(reader, bytes, sizeof bytes));) {
        if (len < 0)
            return check((int)len, reader, path, err);
        if (archive_write_data(writer, bytes, (size_t)len) != len)
            return check(ARCHIVE_FAILED, writer, path, err);
    }
    return check(archive_write_finish_entry(writer), writer, path, err);
}

bool entries_copy(const entries_source *source, struct archive *writer, entry_adjuster *adjust,
                  void *context, error *err)
{
    AUTO(reader_free) struct archive *reader = archive_read_disk_new();
    archive_read_disk_set_behavior(reader, ARCHIVE_READDISK_NO_XATTR | ARCHIVE_READDISK_NO_ACL |
                                               ARCHIVE_READDISK_NO_FFLAGS |
                                               ARCHIVE_READDISK_NO_SPARSE);
    if (source->follow_links)
        archive_read_disk_set_symlink_logical(reader);
    if (!check(archive_read_disk_open(reader, source->path), reader, source->path, err))
        return false;
    struct archive_entry *entry;
    for (int outcome; (outcome = archive_read_next_header(reader, &entry)) != ARCHIVE_EOF;) {
        if (outcome == ARCHIVE_FAILED && source->skip_unreadable)
            continue;
        if (!check(outcome, reader, source->path, err))
            return false;
        AUTO_FREE char *path = xstrdup(archive_entry_pathname(entry));
        entry_verdict verdict = adjust(context, entry, path + strlen(source->path));
        if (verdict != ENTRY_SKIP)
            archive_read_disk_descend(reader);
        if (verdict == ENTRY_COPY && !copy_entry(reader, writer, entry, path, err))
            return false;
    }
    return check(archive_write_close(writer), writer, source->path, err);
}
