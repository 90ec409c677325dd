#include "cli/archive_file.h"

#include "base/alloc.h"
#include "base/file.h"
#include "builder/carried.h"
#include "command/interrupt.h"

#include <sys/stat.h>

typedef struct {
    int fd;
    archive_file_carries *carries;
    void *data;
    buffer start; /* until it holds the manifest */
    json_t *manifest;
    off_t flushed_len;
} download;

static bool take_bytes(void *data, span bytes, error *err)
{
    download *d = data;
    if (d->manifest) {
        file_write_behind(d->fd, lseek(d->fd, 0, SEEK_CUR), &d->flushed_len);
        return file_write_all(d->fd, bytes, err);
    }
    buffer_add(&d->start, bytes);
    span start = buffer_span(&d->start);
    size_t len = export_manifest_len(start);
    if (start.len < len)
        return true;
    d->manifest = export_parse_manifest(start, err);
    const json_t *version = json_object_get(d->manifest, "template");
    return d->manifest && file_write_all(d->fd, span_head(start, len), err) &&
           (!version || !d->carries(d->data, version) ||
            carried_template_write(version, d->fd, err)) &&
           file_write_all(d->fd, span_after(start, len), err);
}

static json_t *fetch_into(client *c, const char *route, download d, error *err)
{
    client_request request = {"GET", route, .on_data = take_bytes,
                              .is_cancelled = interrupt_is_pending, .data = &d};
    if (!client_send(c, &request, err))
        json_decref(TAKE(d.manifest));
    else if (!d.manifest)
        error_format(err, ERR_INVALID, "the answer is not an archive");
    buffer_release(&d.start);
    return d.manifest;
}

json_t *archive_file_fetch(client *c, const char *route, const char *path,
                           archive_file_carries *carries, void *data, error *err)
{
    if (strcmp(path, "-") == 0)
        return fetch_into(c, route, (download){STDOUT_FILENO, carries, .data = data}, err);
    /* A device or a pipe is written to, never replaced. */
    struct stat status;
    bool is_special = stat(path, &status) == 0 && !S_ISREG(status.st_mode);
    AUTO_FREE char *draft = xasprintf("%.*s.cellbridge-XXXXXX", (int)(basename(path) - path), path);
    AUTO_FD int fd = is_special ? open(path, O_WRONLY | O_CLOEXEC) : mkostemp(draft, O_CLOEXEC);
    if (fd < 0) {
        error_format_errno(err, errno, "create %s", path);
        return NULL;
    }
    AUTO_JSON json_t *manifest = fetch_into(c, route, (download){fd, carries, .data = data}, err);
    if (is_special || (manifest && fsync(fd) == 0 && rename(draft, path) == 0))
        return TAKE(manifest);
    if (manifest)
        error_format_errno(err, errno, "save %s", path);
    unlink(draft);
    return NULL;
}

typedef struct {
    int fd;
    buffer reply;
} upload;

static ssize_t read_bytes(void *data, char *out, size_t capacity, error *err)
{
    ssize_t len = read(((upload *)data)->fd, out, capacity);
    if (len < 0)
        error_format_errno(err, errno, "read the archive");
    return len;
}

static bool take_reply(void *data, span bytes, error *err)
{
    return client_collect(&((upload *)data)->reply, bytes, err);
}

static int open_archive(const char *path, error *err)
{
    int fd = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                    : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        error_format_errno(err, errno, "open %s", path);
    return fd;
}

json_t *archive_file_send(client *c, const char *route, const char *path, error *err)
{
    AUTO_FD int fd = open_archive(path, err);
    upload u = {.fd = fd};
    client_request request = {
        "POST",
        route,
        .headers = (const char *[]){"Content-Type: " EXPORT_CONTENT_TYPE, NULL},
        .read_body = read_bytes,
        .on_data = take_reply,
        .is_cancelled = interrupt_is_pending,
        .data = &u,
    };
    json_t *reply = fd >= 0 && client_send(c, &request, err)
                        ? json_parse_object(buffer_span(&u.reply), err)
                        : NULL;
    buffer_release(&u.reply);
    return reply;
}

bool archive_file_install_template(const char *path, error *err)
{
    AUTO_FD int fd = open_archive(path, err);
    if (fd < 0)
        return false;
    if (strcmp(path, "-") == 0 || lseek(fd, 0, SEEK_CUR) < 0)
        return error_set(err, ERR_INVALID, "a template can be taken only from a file, not a pipe");
    AUTO_EXPORT_READER export_reader *reader = export_reader_new(fd);
    AUTO_JSON json_t *manifest = export_read_manifest(reader, err);
    const json_t *version = json_object_get(manifest, "template");
    return manifest && (!version || carried_template_install(version, reader, err));
}
