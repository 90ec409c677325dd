/* The half of copy.h that fetches. The sandbox chooses the names in a folder, so they are checked,
 * and no link that is already here is followed beneath the target. */
#include "cli/copy.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/id.h"
#include "base/json.h"
#include "cli/progress.h"
#include "command/interrupt.h"
#include "command/terminal.h"

#include <sys/stat.h>

enum { MAX_DEPTH = 256, TEMPORARY_SUFFIX_SIZE = 13, WRITE_BYTES = 256 * KIB };

typedef struct {
    int fd;
    progress bar;
    buffer unwritten;
} download;

static bool write_out(download *d, error *err)
{
    bool written = file_write_all(d->fd, buffer_span(&d->unwritten), err);
    d->unwritten.len = 0;
    return written;
}

/* libcurl hands over 16 KiB at a time, and a file system takes larger writes faster. */
static bool take_content(void *data, span bytes, error *err)
{
    download *d = data;
    progress_advance(&d->bar, (int64_t)bytes.len);
    span fitting = span_head(bytes, WRITE_BYTES - d->unwritten.len);
    buffer_add(&d->unwritten, fitting);
    if (d->unwritten.len == WRITE_BYTES && !write_out(d, err))
        return false;
    buffer_add(&d->unwritten, span_after(bytes, fitting.len));
    return true;
}

static bool fetch_into(const copier *c, const char *remote, const json_t *entry, int fd,
                       const char *label, error *err)
{
    const char *size = json_get_string(entry, "size");
    int64_t total_bytes = size ? strtoll(size, NULL, 10) : 0;
    download d = {fd, .bar = progress_begin(label, total_bytes, c->shows_progress)};
    AUTO_FREE char *route = copy_content_route(remote);
    client_request request = {
        .method = "GET",
        .path = route,
        .sandbox = c->sandbox,
        .on_data = take_content,
        .is_cancelled = interrupt_is_pending,
        .data = &d,
    };
    bool fetched = client_send(c->bridge, &request, err) && write_out(&d, err);
    progress_end(&d.bar);
    buffer_release(&d.unwritten);
    return fetched;
}

/* Never a set-id bit. */
static mode_t mode_of(const copier *c, const json_t *entry)
{
    mode_t mask = umask(0);
    umask(mask);
    mode_t mode = (mode_t)json_get_integer(entry, "mode", 0) & ACCESSPERMS;
    return mode & ~(c->is_exact ? mask & S_IWOTH : mask);
}

/* A file that is replaced gains no permission. */
static bool set_mode(const copier *c, int fd, const char *local, const json_t *entry, error *err)
{
    struct stat old;
    bool replaces = lstat(local, &old) == 0 && S_ISREG(old.st_mode);
    mode_t mode = replaces ? old.st_mode & ACCESSPERMS & json_get_integer(entry, "mode", 0)
                           : mode_of(c, entry);
    /* EPERM: the file system has no modes. */
    return fchmod(fd, mode) == 0 || errno == EPERM ||
           error_errno(err, errno, "set the mode of %s", local);
}

static char *temporary_beside(const char *local)
{
    char suffix[TEMPORARY_SUFFIX_SIZE];
    return xasprintf("%.*s.cellbridge-%s", (int)(basename(local) - local), local,
                     id_random_hex(suffix, sizeof suffix));
}

static bool put_in_place(const copier *c, const char *draft, const char *local, error *err)
{
    if (c->baseline)
        return baseline_merge(c->baseline, draft, local, err);
    return rename(draft, local) == 0 || error_errno(err, errno, "create %s", local);
}

static bool fetch_file(const copier *c, const char *remote, const json_t *entry, const char *local,
                       error *err)
{
    AUTO_FREE char *temporary = temporary_beside(local);
    if (!file_make_parents(AT_FDCWD, local, 0777, err))
        return false;
    AUTO_FD int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, errno, "create %s", local);
    if (fetch_into(c, remote, entry, fd, basename(local), err) &&
        set_mode(c, fd, local, entry, err) && put_in_place(c, temporary, local, err))
        return true;
    unlink(temporary);
    return false;
}

static bool make_link(const char *text, const char *local, error *err)
{
    AUTO_FREE char *target = copy_unescape(text);
    AUTO_FREE char *temporary = temporary_beside(local);
    if (symlink(target, temporary) == 0 && rename(temporary, local) == 0)
        return true;
    error_format_errno(err, errno, "make the link %s", local);
    unlink(temporary);
    return false;
}

static bool check_not_link(const char *local, error *err)
{
    struct stat status;
    return lstat(local, &status) != 0 || !S_ISLNK(status.st_mode) ||
           error_set(err, ERR_CONFLICT, "%s is a link, so nothing was written in it", local);
}

/* A link to a folder, a broken link, a pipe or a socket has no content to copy. */
static bool is_copyable(const json_t *entry)
{
    const char *permissions = json_get_string(entry, "permissions");
    const char *type = json_get_string(entry, "type");
    if (json_object_get(entry, "symlinkTarget"))
        return type && strcmp(type, "FILE_TYPE_FILE") == 0;
    return permissions && (permissions[0] == '-' || permissions[0] == 'd');
}

static bool fetch_folder(const copier *c, const char *remote, const json_t *entry,
                         const char *local, int depth, error *err);

static bool fetch_entry(const copier *c, const char *remote, const json_t *entry, const char *local,
                        int depth, error *err)
{
    const char *link_text = json_get_string(entry, "symlinkText");
    if (c->is_exact && link_text)
        return make_link(link_text, local, err);
    if (!is_copyable(entry)) {
        terminal_say("Left out %s: it is not a file or a real folder", remote);
        return true;
    }
    if (!copy_entry_is_folder(entry))
        return fetch_file(c, remote, entry, local, err);
    return check_not_link(local, err) && fetch_folder(c, remote, entry, local, depth + 1, err);
}

static bool fetch_entries(const copier *c, const char *remote, const char *local, int depth,
                          error *err)
{
    if (depth > MAX_DEPTH)
        return error_set(err, ERR_TOO_LARGE, "folders are nested over %d deep", MAX_DEPTH);
    AUTO_BUFFER buffer listing = {0};
    json_scan entries;
    if (!copy_list(c, remote, &listing, &entries, err))
        return false;
    for (json_slice text; json_scan_next_item(&entries) && json_scan_value(&entries, &text);) {
        AUTO_JSON json_t *entry = json_parse_object(text.text, err);
        if (!entry)
            return error_wrap(err, "the sandbox's listing of %s", remote);
        AUTO_FREE char *name = copy_unescape(json_get_string(entry, "name"));
        if (!copy_is_plain_name(name))
            return error_set(err, ERR_INVALID, "the sandbox listed a name that no file can have");
        AUTO_FREE char *source = copy_path_within(remote, name);
        AUTO_FREE char *target = copy_path_within(local, name);
        /* Two versions of a folder such as .git do not mix. */
        if (c->baseline && copy_entry_is_folder(entry) &&
            baseline_is_withheld(c->baseline, target)) {
            AUTO_FREE char *withheld = target;
            target = baseline_place_beside(withheld);
        }
        if (!fetch_entry(c, source, entry, target, depth, err))
            return false;
    }
    return true;
}

/* A new folder gets its mode last, since that may forbid writing in it. */
static bool fetch_folder(const copier *c, const char *remote, const json_t *entry,
                         const char *local, int depth, error *err)
{
    bool is_new = access(local, F_OK) != 0;
    return file_make_parents(AT_FDCWD, local, 0777, err) &&
           file_make_dirs(AT_FDCWD, local, 0700, err) &&
           fetch_entries(c, remote, local, depth, err) &&
           (!is_new || chmod(local, mode_of(c, entry)) == 0 || errno == EPERM ||
            error_errno(err, errno, "set the mode of %s", local));
}

bool copy_out(const copier *c, const char *remote, const char *local, error *err)
{
    AUTO_JSON json_t *found = copy_call(c, "Stat", remote, err);
    if (!found)
        return false;
    const json_t *entry = json_object_get(found, "entry");
    if (strcmp(local, "-") == 0)
        return fetch_into(c, remote, entry, STDOUT_FILENO, remote, err);

    struct stat status;
    bool exists = stat(local, &status) == 0;
    if (exists && !S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode)) {
        /* A device or a pipe is written to, never replaced. */
        AUTO_FD int fd = open(local, O_WRONLY | O_CLOEXEC);
        return fd < 0 ? error_errno(err, errno, "open %s", local)
                      : fetch_into(c, remote, entry, fd, remote, err);
    }
    bool names_folder = exists ? S_ISDIR(status.st_mode) : local[strlen(local) - 1] == '/';
    AUTO_FREE char *target = names_folder ? copy_path_within(local, remote) : xstrdup(local);
    if (!copy_entry_is_folder(entry))
        return fetch_file(c, remote, entry, target, err);
    /* A link that the caller did not name may have come with an earlier copy. */
    return (!c->is_exact || strcmp(target, local) == 0 || check_not_link(target, err)) &&
           fetch_folder(c, remote, entry, target, 0, err);
}
