#include "image/supply/layer.h"

#include "base/alloc.h"
#include "base/dir.h"
#include "base/file.h"
#include "base/json.h"
#include "base/path.h"
#include "builder/tree.h"
#include "isolation/identity.h"

#include <archive.h>
#include <archive_entry.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>

enum { BLOCK_LEN = 256 * 1024, MAX_DEPTH = 256, NOBODY = 65534 };

static const char WHITEOUT[] = ".wh.";
static const char OPAQUE[] = ".wh..wh..opq";
static const char *const MOUNT_POINTS[] = {"/dev", "/proc", "/sys"};

typedef struct {
    const layer_terms *terms;
    int root_fd;
    struct archive *decompressor;
    struct archive *tar;
    struct sha256_ctx hash;
    uint64_t tar_bytes;
    uint64_t file_bytes;
    uint64_t entry_count;
    json_t *written; /* the paths that this layer made, which its own whiteouts spare */
    char block[BLOCK_LEN];
} unpacking;

static bool blame_archive(struct archive *reader, error *err)
{
    return error_set(err, ERR_INVALID, "the layer cannot be read: %s",
                     archive_error_string(reader) ?: "it is damaged");
}

static la_ssize_t read_block(struct archive *tar, void *context, const void **block)
{
    unpacking *u = context;
    la_ssize_t len = archive_read_data(u->decompressor, u->block, sizeof u->block);
    if (len < 0) {
        archive_copy_error(tar, u->decompressor);
        return -1;
    }
    u->tar_bytes += (uint64_t)len;
    if (u->tar_bytes > u->terms->max_bytes) {
        archive_set_error(tar, EFBIG, "it is larger than the limit");
        return -1;
    }
    sha256_update(&u->hash, (size_t)len, (const uint8_t *)u->block);
    *block = u->block;
    return len;
}

/* As "/etc/hosts", or "" for the root. */
static char *clean_path(const char *given, error *err)
{
    AUTO_FREE char *copy = xstrdup(given ?: "");
    AUTO_BUFFER buffer path = {0};
    int depth = 0;
    for (char *rest = copy, *part; (part = strsep(&rest, "/"));) {
        if (!*part || strcmp(part, ".") == 0)
            continue;
        if (strcmp(part, "..") == 0 || ++depth > MAX_DEPTH) {
            error_format(err, ERR_INVALID, "the path %.200s has '..', or over %d parts", given,
                         MAX_DEPTH);
            return NULL;
        }
        buffer_printf(&path, "/%s", part);
    }
    return xstrdup(buffer_string(&path));
}

/* Cuts the path in two, and opens its folder. */
static int open_parent(const unpacking *u, char *path, const char **name, error *err)
{
    char *slash = strrchr(path, '/');
    if (!slash) {
        error_format(err, ERR_INVALID, "a hard link leads to the root");
        return -1;
    }
    *slash = '\0';
    *name = slash + 1;
    return tree_make_dir(u->root_fd, *path ? path : "/", TREE_ROOT, err);
}

/* Folders that a path only implies count as entries too, as they take as much room. */
static void note_written(unpacking *u, const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);
    for (; *copy && !json_object_get(u->written, copy); *strrchr(copy, '/') = '\0')
        json_object_set_new_nocheck(u->written, copy, json_null());
}

static bool hide_all_lower(const unpacking *u, int dir_fd, const char *dir, error *err);

static bool hide_lower(const unpacking *u, int dir_fd, const char *dir, const char *name,
                       error *err)
{
    AUTO_FREE char *path = xasprintf("%s/%s", dir, name);
    if (!json_object_get(u->written, path))
        return file_remove_tree(dir_fd, name, err);
    AUTO_FD int folder = file_open_dir_beneath(dir_fd, name, NULL);
    return folder < 0 || hide_all_lower(u, folder, path, err);
}

static bool hide_all_lower(const unpacking *u, int dir_fd, const char *dir, error *err)
{
    AUTO_DIR DIR *listing = fdopendir(file_open_dir(dir_fd, ".", NULL));
    if (!listing)
        return error_errno(err, errno, "list %s", dir);
    for (const char *name; (name = dir_next(listing));)
        if (!hide_lower(u, dir_fd, dir, name, err))
            return false;
    return true;
}

static bool apply_whiteout(const unpacking *u, int dir_fd, const char *dir, const char *name,
                           error *err)
{
    const char *hidden = name + strlen(WHITEOUT);
    if (strcmp(name, OPAQUE) == 0)
        return hide_all_lower(u, dir_fd, dir, err);
    if (!*hidden || strcmp(hidden, ".") == 0 || strcmp(hidden, "..") == 0)
        return error_set(err, ERR_INVALID, "the whiteout names no file");
    return hide_lower(u, dir_fd, dir, hidden, err);
}

static bool make_hard_link(const unpacking *u, const char *given, int dir_fd, const char *name,
                           error *err)
{
    AUTO_FREE char *target = clean_path(given, err);
    const char *target_name;
    AUTO_FD int target_dir = target ? open_parent(u, target, &target_name, err) : -1;
    return target_dir >= 0 && (linkat(target_dir, target_name, dir_fd, name, 0) == 0 ||
                               error_errno(err, errno, "link to %.200s", given));
}

static bool make_file(unpacking *u, struct archive_entry *entry, int dir_fd, const char *name,
                      error *err)
{
    /* A sparse file is larger than its part of the tar. */
    uint64_t size = (uint64_t)archive_entry_size(entry);
    if (size > u->terms->max_bytes - u->file_bytes)
        return error_set(err, ERR_TOO_LARGE, "the layer is larger than the limit");
    u->file_bytes += size;
    AUTO_FD int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, errno, "create it");
    if (archive_read_data_into_fd(u->tar, fd) != ARCHIVE_OK) {
        int cause = archive_errno(u->tar);
        return cause == ENOSPC || cause == EDQUOT ? error_errno(err, cause, "write it")
                                                  : blame_archive(u->tar, err);
    }
    return ftruncate(fd, (off_t)size) == 0 || error_errno(err, errno, "write it");
}

static uid_t sandbox_id(la_int64_t id)
{
    return id >= 0 && id < IDENTITY_HELPER_ID ? (uid_t)id : NOBODY;
}

/* Whoever keeps the result must be able to read and remove it, without being root. */
static bool set_attributes(struct archive_entry *entry, int dir_fd, const char *name, error *err)
{
    mode_t mode = archive_entry_mode(entry);
    mode_t kept = S_ISDIR(mode) ? (mode & 01777) | S_IRWXU : (mode & ACCESSPERMS) | S_IRUSR;
    struct timespec time = {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
    return ((!identity_has_slots() ||
             fchownat(dir_fd, name, sandbox_id(archive_entry_uid(entry)),
                      sandbox_id(archive_entry_gid(entry)), AT_SYMLINK_NOFOLLOW) == 0) &&
            (S_ISLNK(mode) || fchmodat(dir_fd, name, kept, 0) == 0) &&
            utimensat(dir_fd, name, (struct timespec[]){time, time}, AT_SYMLINK_NOFOLLOW) == 0) ||
           error_errno(err, errno, "set its owner, mode and time");
}

static bool make_entry(unpacking *u, struct archive_entry *entry, int dir_fd, const char *name,
                       error *err)
{
    const char *twin = archive_entry_hardlink(entry);
    mode_t mode = twin ? 0 : archive_entry_mode(entry);
    struct stat lower;
    bool merges = S_ISDIR(mode) && fstatat(dir_fd, name, &lower, AT_SYMLINK_NOFOLLOW) == 0 &&
                  S_ISDIR(lower.st_mode);
    if (!merges && !file_remove_tree(dir_fd, name, err))
        return false;
    if (twin)
        return make_hard_link(u, twin, dir_fd, name, err);
    if (S_ISREG(mode))
        return make_file(u, entry, dir_fd, name, err) && set_attributes(entry, dir_fd, name, err);
    if (!S_ISDIR(mode) && !S_ISLNK(mode))
        return true;
    if (S_ISLNK(mode) ? symlinkat(archive_entry_symlink(entry) ?: "", dir_fd, name) < 0
                      : !merges && mkdirat(dir_fd, name, 0700) < 0)
        return error_errno(err, errno, "create it");
    return set_attributes(entry, dir_fd, name, err);
}

static bool is_wanted(const char *path)
{
    for (size_t i = 0; i < ARRAY_LEN(MOUNT_POINTS); i++)
        if (path_is_within(path, MOUNT_POINTS[i]))
            return false;
    return *path;
}

static bool apply_entry(unpacking *u, struct archive_entry *entry, error *err)
{
    AUTO_FREE char *path = clean_path(archive_entry_pathname(entry), err);
    if (!path)
        return false;
    note_written(u, path);
    if (++u->entry_count > u->terms->max_entries ||
        json_object_size(u->written) > u->terms->max_entries)
        return error_set(err, ERR_TOO_LARGE, "the layer has more files than the limit");
    if (!is_wanted(path))
        return true;
    AUTO_FREE char *dir = xstrdup(path);
    const char *name;
    AUTO_FD int dir_fd = open_parent(u, dir, &name, err);
    return (dir_fd >= 0 && (span_starts_with(span_of(name), WHITEOUT)
                                ? apply_whiteout(u, dir_fd, dir, name, err)
                                : make_entry(u, entry, dir_fd, name, err))) ||
           error_wrap(err, "%.200s", path);
}

static bool check_digest(unpacking *u, error *err)
{
    const void *padding;
    for (la_ssize_t len; (len = read_block(u->tar, u, &padding));)
        if (len < 0)
            return blame_archive(u->tar, err);
    uint8_t digest[SHA256_DIGEST_SIZE];
    char text[sizeof "sha256:" + 2 * sizeof digest] = "sha256:";
    sha256_digest(&u->hash, sizeof digest, digest);
    base16_encode_update(text + strlen(text), sizeof digest, digest);
    return !u->terms->diff_id || strcmp(text, u->terms->diff_id) == 0 ||
           error_set(err, ERR_INVALID, "the layer's digest is %s, and the image says %.80s", text,
                     u->terms->diff_id);
}

static bool apply_all(unpacking *u, int layer_fd, error *err)
{
    struct archive_entry *entry;
    archive_read_support_filter_gzip(u->decompressor);
    archive_read_support_filter_zstd(u->decompressor);
    archive_read_support_format_raw(u->decompressor);
    if (archive_read_open_fd(u->decompressor, layer_fd, BLOCK_LEN) != ARCHIVE_OK ||
        archive_read_next_header(u->decompressor, &entry) != ARCHIVE_OK)
        return blame_archive(u->decompressor, err);
    archive_read_support_format_tar(u->tar);
    if (archive_read_open(u->tar, u, NULL, read_block, NULL) != ARCHIVE_OK)
        return blame_archive(u->tar, err);
    /* A warning is of a name that is not ASCII, which then comes as it was written. */
    for (int status; (status = archive_read_next_header(u->tar, &entry)) != ARCHIVE_EOF;) {
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return blame_archive(u->tar, err);
        if (!apply_entry(u, entry, err))
            return false;
    }
    return check_digest(u, err);
}

bool layer_apply(int layer_fd, int root_fd, const layer_terms *terms, error *err)
{
    AUTO_FREE unpacking *u = xalloc(sizeof *u);
    u->terms = terms;
    u->root_fd = root_fd;
    u->decompressor = archive_read_new();
    u->tar = archive_read_new();
    u->written = json_object();
    sha256_init(&u->hash);
    bool applied = apply_all(u, layer_fd, err);
    archive_read_free(u->tar);
    archive_read_free(u->decompressor);
    json_decref(u->written);
    return applied;
}
