#include "server/sandboxes/folder_archive.h"

#include "base/alloc.h"
#include "base/dir.h"
#include "base/file.h"
#include "base/id.h"
#include "protocol/stored_contexts.h"
#include "protocol/supervisor.h"
#include "server/sandboxes/folder.h"
#include "server/sandboxes/memory_archive.h"

#include <sys/param.h>
#include <sys/stat.h>

#define HISTORY_FOLDER "executions.v1"
/* Each is more than a supervisor keeps. */
#define MAX_HISTORY_BYTES (2 * GIB)
#define MAX_CONTEXTS_BYTES (32 * MIB)

enum { MAX_HISTORY_FILES = 8192, HISTORY_NAME_LEN = 16 };

typedef struct {
    char *path; /* in the sandbox's folder */
    int fd;
    off_t len;
} held_file;

struct held_history {
    held_file *files;
    size_t count;
};

static bool is_history_file(const char *path)
{
    return span_starts_with(span_of(path), HISTORY_FOLDER "/") &&
           id_is_hex(path + sizeof HISTORY_FOLDER, HISTORY_NAME_LEN);
}

static void held_file_release(held_file *file)
{
    free(file->path);
    fd_close(&file->fd);
}

/* A file that is missing is held as an empty one. A supervisor could have put a link there. */
static bool hold(int dir, const char *path, held_file *file, error *err)
{
    struct stat status = {0};
    int fd = file_open_resolving(dir, path, O_RDONLY | O_NONBLOCK, RESOLVE_NO_SYMLINKS);
    bool held = fd < 0 ? errno == ENOENT : fstat(fd, &status) == 0;
    if (!held)
        error_format_errno(err, errno, "open %s", path);
    *file = (held_file){xstrdup(path), fd, status.st_size};
    return held;
}

held_history *held_history_new(const char *dir, error *err)
{
    AUTO_FD int folder = file_open_dir(AT_FDCWD, dir, err);
    if (folder < 0)
        return NULL;
    error why = {0};
    AUTO_DIR DIR *names = dir_adopt(file_open_dir_beneath(folder, HISTORY_FOLDER, &why));
    if (!names && why.code != ERR_NOT_FOUND) {
        *err = why;
        return NULL;
    }
    held_history *h = xalloc(sizeof *h);
    for (const char *name; names && (name = dir_next(names));) {
        AUTO_FREE char *path = xasprintf(HISTORY_FOLDER "/%s", name);
        if (!is_history_file(path))
            continue;
        h->files = xrealloc(h->files, ++h->count * sizeof *h->files);
        if (!hold(folder, path, &h->files[h->count - 1], err)) {
            held_history_free(h);
            return NULL;
        }
    }
    return h;
}

void held_history_free(held_history *h)
{
    if (!h)
        return;
    for (size_t i = 0; i < h->count; i++)
        held_file_release(&h->files[i]);
    free(h->files);
    free(h);
}

static bool write_held(int fd, const held_file *file, error *err)
{
    AUTO_FREE char *bytes = xalloc(EXPORT_PIECE_BYTES);
    ssize_t len = 1;
    if (file->fd >= 0 && file->len == 0)
        return export_write_piece(fd, file->path, SPAN(""), err);
    for (off_t at = 0; at < file->len && len > 0; at += len) {
        len = pread(file->fd, bytes, (size_t)MIN(file->len - at, EXPORT_PIECE_BYTES), at);
        if (len < 0)
            return error_errno(err, errno, "read %s", file->path);
        if (!export_write_piece(fd, file->path, (span){bytes, (size_t)len}, err))
            return false;
    }
    return true;
}

static bool write_files(isolation_stream tar, int fd, error *err)
{
    bool written = export_write_files(fd, tar.bytes, err);
    error ignored;
    return isolation_stream_finish(&tar, written ? err : &ignored) && written;
}

bool folder_archive_write(const isolation *iso, isolation_place from, const template *t,
                          const held_history *history, const char *seal_key, int fd, error *err)
{
    AUTO_FD int folder = file_open_dir(AT_FDCWD, from.dir, err);
    AUTO(held_file_release) held_file contexts = {.fd = -1};
    isolation_stream tar;
    if (folder < 0 || !hold(folder, SUPERVISOR_CONTEXTS_FILE, &contexts, err) ||
        !isolation_pack(iso, from, t, &tar, err) || !write_files(tar, fd, err) ||
        !write_held(fd, &contexts, err))
        return false;
    for (size_t i = 0; history && i < history->count; i++) {
        if (!write_held(fd, &history->files[i], err))
            return false;
    }
    return (!folder_has_memory(from.dir) || memory_archive_write(from.dir, seal_key, fd, err)) &&
           export_write_piece(fd, EXPORT_PART_END, SPAN(""), err);
}

bool folder_archive_write_whole(const isolation *iso, isolation_place from, const template *t,
                                const char *seal_key, int fd, error *err)
{
    AUTO_JSON json_t *manifest = json_pack("{s{ss ss}}", "template", "name", template_name(t),
                                           "version", template_version(t));
    held_history *history = held_history_new(from.dir, err);
    bool written = history && export_write_manifest(fd, manifest, err) &&
                   folder_archive_write(iso, from, t, history, seal_key, fd, err);
    held_history_free(history);
    return written;
}

static bool is_of(const export_piece *piece, const char *part)
{
    return strcmp(piece->part, part) == 0;
}

/* Leaves the next part's first piece in *piece. */
static bool read_files(isolation_stream tar, export_reader *reader, export_piece *piece, error *err)
{
    /* The other end stops reading where it refuses the stream, or else at a tar's padding. */
    size_t unwanted_len = 0;
    bool is_sound = true;
    while (is_sound && is_of(piece, EXPORT_PART_FILES) && unwanted_len < EXPORT_PIECE_BYTES) {
        if (!file_write_all(tar.bytes, piece->bytes, NULL))
            unwanted_len += piece->bytes.len;
        is_sound = export_read_piece(reader, piece, err);
    }
    error ignored;
    if (!isolation_stream_finish(&tar, is_sound ? err : &ignored))
        return is_sound && error_wrap(err, "the archive's files");
    return is_sound;
}

typedef struct {
    uint64_t contexts_bytes;
    uint64_t history_bytes;
    size_t files;
} tally;

static bool append_piece(int folder, const export_piece *piece, tally *sum, error *err)
{
    bool is_history = is_history_file(piece->part);
    if (!is_history && !is_of(piece, SUPERVISOR_CONTEXTS_FILE))
        return error_set(err, ERR_INVALID, "the archive has a part that does not belong: %.100s",
                         piece->part);
    *(is_history ? &sum->history_bytes : &sum->contexts_bytes) += piece->bytes.len;
    sum->files += faccessat(folder, piece->part, F_OK, 0) != 0;
    if (sum->contexts_bytes > MAX_CONTEXTS_BYTES || sum->history_bytes > MAX_HISTORY_BYTES ||
        sum->files > MAX_HISTORY_FILES)
        return error_set(err, ERR_TOO_LARGE, "the archive has more %s than a sandbox can",
                         is_history ? "history" : "contexts");
    return export_append_piece(folder, piece, err);
}

static bool read_other_parts(int folder, export_reader *reader, export_piece *piece,
                             memory_terms *terms, uint64_t max_memory_bytes, error *err)
{
    memory_intake memory;
    memory_intake_start(&memory, terms->seal_key, max_memory_bytes);
    for (tally sum = {0}; !is_of(piece, EXPORT_PART_END);) {
        bool is_added = terms->may_have_memory && memory_intake_wants(piece)
                            ? memory_intake_add(&memory, folder, piece, err)
                            : append_piece(folder, piece, &sum, err);
        if (!is_added || !export_read_piece(reader, piece, err))
            return false;
    }
    terms->was_left_out = memory.files > 0 && terms->needs_seal && !memory.is_sealed;
    return !terms->was_left_out || memory_intake_discard(folder, err);
}

bool folder_archive_read(const isolation *iso, isolation_place to, const template *t,
                         uint64_t max_file_bytes, memory_terms *terms, export_reader *reader,
                         error *err)
{
    export_piece piece;
    do {
        if (!export_read_piece(reader, &piece, err))
            return false;
    } while (is_of(&piece, EXPORT_PART_TEMPLATE));
    isolation_stream tar;
    if (!isolation_unpack(iso, to, t, max_file_bytes, &tar, err) ||
        !read_files(tar, reader, &piece, err))
        return false;
    AUTO_FD int folder = file_open_dir(AT_FDCWD, to.dir, err);
    if (folder < 0 || !read_other_parts(folder, reader, &piece, terms, max_file_bytes + GIB, err))
        return false;
    AUTO_JSON json_t *contexts = stored_contexts_read(folder, NULL, err);
    return contexts != NULL;
}

bool folder_archive_write_volume(const isolation *iso, const char *dir, uint32_t size_mb, int fd,
                                 error *err)
{
    isolation_stream tar;
    return isolation_pack_volume(iso, dir, size_mb, &tar, err) && write_files(tar, fd, err) &&
           export_write_piece(fd, EXPORT_PART_END, SPAN(""), err);
}

bool folder_archive_read_volume(const isolation *iso, const char *dir, uint32_t size_mb,
                                export_reader *reader, error *err)
{
    export_piece piece;
    isolation_stream tar;
    return export_read_piece(reader, &piece, err) &&
           isolation_unpack_volume(iso, dir, size_mb, &tar, err) &&
           read_files(tar, reader, &piece, err) &&
           (is_of(&piece, EXPORT_PART_END) ||
            error_set(err, ERR_INVALID, "the archive has more than a volume's files"));
}
