#include "builder/carried.h"

#include "base/alloc.h"
#include "base/disk_usage.h"
#include "base/file.h"
#include "base/paths.h"
#include "builder/entries.h"
#include "builder/fingerprint.h"
#include "builder/report.h"
#include "builder/seal.h"
#include "builder/shelf.h"
#include "builder/unpack.h"
#include "isolation/identity.h"
#include "templates/template.h"

/* NAME/VERSION, for the caller to free. */
static char *path_in_store(const json_t *wanted, error *err)
{
    const char *name = json_get_string(wanted, "name");
    const char *version = json_get_string(wanted, "version") ?: "";
    size_t digits = strspn(version, "0123456789abcdef");
    if (name && template_is_name(name) && digits == FINGERPRINT_TEXT_SIZE - 1 && !version[digits])
        return xasprintf("%s/%s", name, version);
    error_format(err, ERR_INVALID, "the archive's manifest names no template version");
    return NULL;
}

static la_ssize_t write_piece(struct archive *tar, void *fd, const void *bytes, size_t len)
{
    error err;
    if (export_write_piece(*(int *)fd, EXPORT_PART_TEMPLATE, (span){bytes, len}, &err))
        return (la_ssize_t)len;
    archive_set_error(tar, 0, "%s", err.message);
    return -1;
}

/* In an ordinary user's store everything is theirs. Sealing gives `user` its folders back. */
static entry_verdict adjust(void *context, struct archive_entry *entry, const char *relative)
{
    (void)context;
    if (strcmp(relative, "/holders") == 0)
        return ENTRY_SKIP;
    if (!identity_has_slots()) {
        archive_entry_set_uid(entry, 0);
        archive_entry_set_gid(entry, 0);
    }
    archive_entry_copy_pathname(entry, relative + (*relative == '/'));
    return *relative ? ENTRY_COPY : ENTRY_ENTER;
}

bool carried_template_write(const json_t *wanted, int fd, error *err)
{
    AUTO_FREE char *path = path_in_store(wanted, err);
    if (!path)
        return false;
    AUTO_FREE char *store = paths_template_dir();
    AUTO_FREE char *dir = xasprintf("%s/%s", store, path);
    AUTO_FREE char *real = realpath(dir, NULL);
    if (!real)
        return error_errno(err, errno,
                           "a template can be carried only by the bridge's user, on its host: %s",
                           dir);
    struct archive *tar = archive_write_new();
    archive_write_set_format_gnutar(tar);
    archive_write_set_bytes_per_block(tar, EXPORT_PIECE_BYTES);
    archive_write_set_bytes_in_last_block(tar, 1);
    archive_write_open(tar, &fd, NULL, write_piece, NULL);
    bool written = entries_copy(&(entries_source){.path = real}, tar, adjust, NULL, err);
    archive_write_free(tar);
    return written;
}

static bool save_tar(export_reader *reader, export_piece piece, const char *path, error *err)
{
    AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0)
        return error_errno(err, errno, "create %s", path);
    /* It is copied once more, and then unpacked. */
    for (uint64_t len = 0; strcmp(piece.part, EXPORT_PART_TEMPLATE) == 0;) {
        len += piece.bytes.len;
        if (!disk_check_room(fd, 2 * len, err) || !file_write_all(fd, piece.bytes, err) ||
            !export_read_piece(reader, &piece, err))
            return false;
    }
    /* So that a damaged archive leaves no template behind. */
    while (strcmp(piece.part, EXPORT_PART_END) != 0) {
        if (!export_read_piece(reader, &piece, err))
            return false;
    }
    return true;
}

/* Leaves nothing in the draft but a manifest and a root, neither of which is a link. */
static bool check_draft(const char *dir, int dir_fd, const json_t *wanted, error *err)
{
    if (renameat(dir_fd, "carried/root", dir_fd, "root") < 0 ||
        renameat(dir_fd, "carried/template.json", dir_fd, "template.json") < 0)
        return error_errno(err, errno, "find its root and its manifest");
    AUTO_FD int root = file_open_dir_beneath(dir_fd, "root", err);
    struct stat status;
    if (root < 0 || fstatat(dir_fd, "template.json", &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        !S_ISREG(status.st_mode))
        return error_set(err, ERR_INVALID, "its root or its manifest is not what it should be");
    AUTO_TEMPLATE template *t = template_open_dir(dir, err);
    if (!t)
        return false;
    if (strcmp(template_name(t), json_get_string(wanted, "name")) != 0 ||
        strcmp(template_version(t), json_get_string(wanted, "version")) != 0)
        return error_set(err, ERR_INVALID, "it is not the version that the archive names");
    for (size_t i = 0; i < json_array_size(template_aliases(t)); i++) {
        const char *alias = json_string_value(json_array_get(template_aliases(t), i)) ?: "";
        if (!shelf_check_free(alias, template_name(t), err))
            return false;
    }
    return file_remove_tree(dir_fd, "carried", err) &&
           seal_root(template_root(t), template_image(t), err);
}

static bool install(const shelf *s, const json_t *wanted, const char *path, export_reader *reader,
                    export_piece first, error *err)
{
    const char *name = json_get_string(wanted, "name");
    if (!shelf_check_free(name, name, err))
        return false;
    AUTO_TEMPLATE template *namesake = template_open(name, NULL);
    AUTO_FREE char *dir = shelf_new_draft(s, err);
    AUTO_FD int dir_fd = dir ? file_open_dir(AT_FDCWD, dir, err) : -1;
    if (dir_fd < 0 || !file_make_dirs(dir_fd, "carried", 0700, err))
        return false;
    AUTO_FD int carried = file_open_dir(dir_fd, "carried", err);
    AUTO_FREE char *tar = xasprintf("%s/template.tar", dir);
    return carried >= 0 && save_tar(reader, first, tar, err) &&
           unpack_archive(tar, dir, carried, err) && file_remove_tree(AT_FDCWD, tar, err) &&
           check_draft(dir, dir_fd, wanted, err) && shelf_keep_draft(s, path, err) &&
           (namesake || shelf_make_current(s, name, json_get_string(wanted, "version"), NULL, err));
}

bool carried_template_install(const json_t *wanted, export_reader *reader, error *err)
{
    AUTO_FREE char *path = path_in_store(wanted, err);
    export_piece first;
    if (!path || !export_read_piece(reader, &first, err))
        return false;
    AUTO_FREE char *store = paths_template_dir();
    AUTO_FREE char *dir = xasprintf("%s/%s", store, path);
    if (strcmp(first.part, EXPORT_PART_TEMPLATE) != 0 || access(dir, F_OK) == 0)
        return true;
    AUTO(shelf_close) shelf s = {.fd = -1};
    mode_t old_mask = umask(022);
    bool installed = shelf_open(&s, err) &&
                     (access(dir, F_OK) == 0 || install(&s, wanted, path, reader, first, err));
    umask(old_mask);
    if (!installed)
        return error_wrap(err, "the carried template");
    report_line("Added %s to the template store", path);
    return true;
}
