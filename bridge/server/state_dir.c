#include "server/state_dir.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/id.h"
#include "base/paths.h"

#include <ctype.h>
#include <sys/stat.h>

#define KEY_FILE "api-key"
#define URL_FILE "url"

enum { KEY_DIGITS = 40, MAX_KEY_LEN = 1024 };

static bool make_private(const state_dir *dir, error *err)
{
    struct stat status;
    if (fstat(dir->fd, &status) < 0)
        return error_errno(err, errno, "read %s", dir->path);
    if (status.st_uid != geteuid())
        return error_set(err, ERR_DENIED, "the state folder %s belongs to another user", dir->path);
    if (status.st_mode & S_ISVTX)
        return error_set(err, ERR_INVALID, "%s is a shared folder: name one inside it", dir->path);
    return fchmod(dir->fd, 0700) == 0 || error_errno(err, errno, "make %s private", dir->path);
}

bool state_dir_open(state_dir *dir, const cli_args *args, bool make, error *err)
{
    const char *named = cli_value(args, "state-dir");
    AUTO_FREE char *path = named ? xstrdup(named) : paths_state_dir();
    if (make && (!file_make_parents(AT_FDCWD, path, 0755, err) ||
                 !file_make_dirs(AT_FDCWD, path, 0700, err)))
        return false;
    dir->path = realpath(path, NULL);
    if (!dir->path)
        return error_errno(err, errno, "find the state folder %s", path);
    dir->fd = file_open_dir(AT_FDCWD, dir->path, err);
    if (dir->fd < 0 || (make && !make_private(dir, err)))
        return false;
    dir->lock_fd = openat(dir->fd, "lock", O_RDWR | O_CLOEXEC | (make ? O_CREAT : 0), 0600);
    return dir->lock_fd >= 0 || error_errno(err, errno, "open %s/lock", dir->path);
}

bool state_dir_reopen(state_dir *dir, error *err)
{
    fd_close(&dir->fd);
    dir->fd = file_open_dir(AT_FDCWD, dir->path, err);
    return dir->fd >= 0;
}

void state_dir_close(state_dir *dir)
{
    free(TAKE(dir->path));
    fd_close(&dir->fd);
    fd_close(&dir->lock_fd);
}

/* A POSIX lock, since that names its holder and is not passed on to children. */
bool state_dir_lock(const state_dir *dir, pid_t *holder, error *err)
{
    struct flock lock;
    do {
        lock = (struct flock){.l_type = F_WRLCK};
        if (fcntl(dir->lock_fd, F_SETLK, &lock) == 0)
            return true;
        if ((errno != EAGAIN && errno != EACCES) || fcntl(dir->lock_fd, F_GETLK, &lock) < 0)
            return error_errno(err, errno, "lock %s", dir->path);
    } while (lock.l_type == F_UNLCK);
    *holder = lock.l_pid;
    return error_set(err, ERR_CONFLICT, "another bridge (process %d) is using the state folder %s",
                     lock.l_pid, dir->path);
}

static char *trimmed(const char *text)
{
    static const char blanks[] = " \t\r\n";
    text += strspn(text, blanks);
    size_t len = strlen(text);
    while (len > 0 && strchr(blanks, text[len - 1]))
        len--;
    return xstrndup(text, len);
}

static bool check_key(const char *key, error *err)
{
    const char *end = key;
    while (isgraph((unsigned char)*end))
        end++;
    return (!*end && end - key <= MAX_KEY_LEN) ||
           error_set(err, ERR_INVALID,
                     "the API key must be at most %d printable ASCII characters, "
                     "with no spaces",
                     MAX_KEY_LEN);
}

static char *choose_key(const char *stored)
{
    AUTO_FREE char *given = trimmed(getenv("CELLBRIDGE_API_KEY") ?: "");
    if (*given || *stored)
        return xstrdup(*given ? given : stored);
    char digits[KEY_DIGITS + 1];
    return xasprintf("e2b_%s", id_random_hex(digits, sizeof digits));
}

char *state_dir_api_key(const state_dir *dir, error *err)
{
    AUTO_BUFFER buffer content = {0};
    error why = {0};
    if (!file_read(dir->fd, KEY_FILE, 64 * KIB, &content, &why) && why.code != ERR_NOT_FOUND) {
        *err = why;
        return NULL;
    }
    AUTO_FREE char *stored = trimmed(buffer_string(&content));
    AUTO_FREE char *key = choose_key(stored);
    AUTO_FREE char *line = xasprintf("%s\n", key);
    bool ok = check_key(key, err) && (strcmp(key, stored) == 0 ||
                                      file_replace(dir->fd, KEY_FILE, span_of(line), 0600, err));
    return ok ? TAKE(key) : NULL;
}

/* Not synced, for it means nothing after a reboot. */
bool state_dir_publish_url(const state_dir *dir, const char *url, error *err)
{
    unlinkat(dir->fd, URL_FILE, 0);
    if (!url)
        return true;
    AUTO_FREE char *line = xasprintf("%s\n", url);
    return file_write(dir->fd, URL_FILE ".new", span_of(line), 0600, err) &&
           (renameat(dir->fd, URL_FILE ".new", dir->fd, URL_FILE) == 0 ||
            error_errno(err, errno, "write %s/" URL_FILE, dir->path));
}
