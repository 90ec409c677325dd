#include "init/files/file_path.h"

#include "base/alloc.h"
#include "base/file.h"
#include "ipc/file_name.h"
#include "protocol/sandbox_variables.h"

#include <libgen.h>
#include <limits.h>
#include <sys/stat.h>

json_t *file_path_to_json(const char *path)
{
    AUTO_BUFFER buffer out = {0};
    file_name_escape(&out, span_of(path));
    return json_string_nocheck(buffer_string(&out));
}

/* ".." leaves the folder that a link points to, as it does in a shell. */
static void go_up(buffer *path)
{
    AUTO_FREE char *real = realpath(buffer_string(path), NULL);
    if (real) {
        buffer_clear(path);
        buffer_add_text(path, real);
    }
    const char *slash = strrchr(buffer_string(path), '/');
    path->len = slash ? (size_t)(slash - path->data) : 0;
}

/* Without its working folder, a sandbox must still run the command that makes it again. */
static const char *working_folder(const account *user)
{
    const char *chosen = getenv(SANDBOX_VARIABLE_WORKDIR);
    return chosen && *chosen == '/' && access(chosen, F_OK) == 0 ? chosen : user->home;
}

char *file_path_resolve(const account *user, span given, error *err)
{
    if (memchr(given.data, '\0', given.len)) {
        error_set(err, ERR_INVALID, "a path cannot hold a NUL");
        return NULL;
    }
    AUTO_BUFFER buffer whole = {0};
    bool names_home = span_is(given, "~") || span_starts_with(given, "~/");
    if (!span_starts_with(given, "/"))
        buffer_printf(&whole, "%s/", names_home ? user->home : working_folder(user));
    file_name_unescape(&whole, span_after(given, names_home ? 1 : 0));
    if (whole.len >= PATH_MAX) {
        error_set(err, ERR_INVALID, "a path must be shorter than %d bytes", PATH_MAX);
        return NULL;
    }

    AUTO_BUFFER buffer path = {0};
    AUTO_FREE char *parts = buffer_take_string(&whole);
    for (char *rest = parts, *part; (part = strsep(&rest, "/"));) {
        if (strcmp(part, "..") == 0)
            go_up(&path);
        else if (*part && strcmp(part, ".") != 0)
            buffer_printf(&path, "/%s", part);
    }
    return path.len > 0 ? buffer_take_string(&path) : xstrdup("/");
}

char *file_path_from_field(const account *user, const json_t *request, const char *key, error *err)
{
    const char *given = "";
    if (!json_field_string(request, key, &given, err))
        return NULL;
    return file_path_resolve(user, span_of(given), err);
}

char *file_path_join(const char *folder, const char *name)
{
    bool needs_slash = *folder && strcmp(folder, "/") != 0;
    return xasprintf("%s%s%s", folder, needs_slash ? "/" : "", name);
}

char *file_path_parent(const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);
    return xstrdup(dirname(copy));
}

const char *file_path_name(const char *path)
{
    return path[1] ? strrchr(path, '/') + 1 : path;
}

static bool make_folder(const char *path, const account *owner, error *err)
{
    if (mkdir(path, 0755) < 0)
        return errno == EEXIST || error_errno(err, errno, "make the folder %s", path);
    AUTO_FD int folder = file_open_dir(AT_FDCWD, path, err);
    if (folder < 0 || !account_own(owner, folder, err))
        return false;
    AUTO_FD int parent = file_open_dir(folder, "..", err);
    return parent >= 0 && (fsync(parent) == 0 || error_errno(err, errno, "sync %s", path));
}

bool file_path_make_folders(const char *path, const account *owner, error *err)
{
    if (access(path, F_OK) == 0)
        return true;
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        AUTO_FREE char *folder = xstrndup(path, (size_t)(end - path));
        if (!make_folder(folder, owner, err))
            return false;
    }
    return true;
}
