#include "cli/upload.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/id.h"
#include "cli/progress.h"
#include "command/interrupt.h"
#include "ipc/file_name.h"

#include <sys/stat.h>

enum { SMALL_FILE_BYTES = 256 * KIB, FULL_FORM_BYTES = 4 * MIB, FULL_FORM_FILES = 1024 };

typedef struct {
    const char *path;
    int fd;
    progress bar;
} upload;

static ssize_t read_content(void *data, char *out, size_t capacity, error *err)
{
    upload *u = data;
    ssize_t len = read(u->fd, out, capacity);
    if (len < 0)
        error_format_errno(err, errno, "read %s", u->path);
    else
        progress_advance(&u->bar, len);
    return len;
}

static char *mode_query(mode_t mode)
{
    return xasprintf("mode=%03o%s", mode & ACCESSPERMS, mode & S_IXUSR ? "&executable=true" : "");
}

bool upload_file(const copier *c, const char *local, const char *remote, error *err)
{
    AUTO_FD int fd = strcmp(local, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                             : open(local, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return error_errno(err, errno, "open %s", local);

    upload u = {local, fd, progress_begin(basename(local), status.st_size, c->shows_progress)};
    AUTO_FREE char *content = copy_content_route(remote);
    AUTO_FREE char *mode = mode_query(status.st_mode);
    AUTO_FREE char *route =
        S_ISREG(status.st_mode) ? xasprintf("%s&%s", content, mode) : xstrdup(content);
    client_request request = {
        .method = "POST",
        .path = route,
        .sandbox = c->sandbox,
        .headers = (const char *[]){"Content-Type: application/octet-stream", NULL},
        .read_body = read_content,
        .is_cancelled = interrupt_is_pending,
        .data = &u,
    };
    bool sent = client_send(c->bridge, &request, err);
    progress_end(&u.bar);
    return sent;
}

/* A form reads these characters in a name as syntax. */
static bool fits_in_form(const struct stat *status, const char *remote)
{
    return status->st_size <= SMALL_FILE_BYTES && !strpbrk(remote, "\"\\%\r\n");
}

bool upload_batch_add(upload_batch *batch, const copier *c, const char *local, const char *remote,
                      error *err)
{
    struct stat status;
    AUTO_BUFFER buffer content = {0};
    if (stat(local, &status) != 0 || !fits_in_form(&status, remote) ||
        !file_read(AT_FDCWD, local, SMALL_FILE_BYTES, &content, NULL))
        return upload_file(c, local, remote, err);

    if (status.st_mode != batch->mode && !upload_batch_flush(batch, c, err))
        return false;
    batch->mode = status.st_mode;
    if (batch->count++ == 0)
        id_random_hex(batch->boundary, sizeof batch->boundary);
    buffer_printf(&batch->form,
                  "--%s\r\nContent-Disposition: form-data; name=\"file\"; filename=\"",
                  batch->boundary);
    file_name_escape(&batch->form, span_of(remote));
    buffer_add_text(&batch->form, "\"\r\n\r\n");
    buffer_add(&batch->form, buffer_span(&content));
    buffer_add_text(&batch->form, "\r\n");

    progress bar = progress_begin(basename(local), status.st_size, c->shows_progress);
    progress_advance(&bar, status.st_size);
    progress_end(&bar);
    return (batch->count < FULL_FORM_FILES && batch->form.len < FULL_FORM_BYTES) ||
           upload_batch_flush(batch, c, err);
}

bool upload_batch_flush(upload_batch *batch, const copier *c, error *err)
{
    if (batch->count == 0)
        return true;
    buffer_printf(&batch->form, "--%s--\r\n", batch->boundary);
    AUTO_FREE char *type =
        xasprintf("Content-Type: multipart/form-data; boundary=%s", batch->boundary);
    AUTO_FREE char *mode = mode_query(batch->mode);
    AUTO_FREE char *route = xasprintf("/files?%s", mode);
    client_request request = {
        .method = "POST",
        .path = route,
        .sandbox = c->sandbox,
        .headers = (const char *[]){type, NULL},
        .bytes = buffer_span(&batch->form),
        .is_cancelled = interrupt_is_pending,
    };
    bool sent = client_send(c->bridge, &request, err);
    upload_batch_release(batch);
    return sent;
}

void upload_batch_release(upload_batch *batch)
{
    buffer_release(&batch->form);
    batch->count = 0;
}
