#include "cli/mount_option.h"

#include "base/alloc.h"
#include "base/path.h"
#include "protocol/mount_list.h"

#include <sys/stat.h>

typedef struct {
    char *host;
    const char *guest; /* or NULL; it lies in the allocation of host */
    bool is_read_only;
} typed_mount;

static void typed_mount_release(typed_mount *m)
{
    free(m->host);
}

static void trim_slashes(char *path)
{
    for (size_t len = strlen(path); len > 1 && path[len - 1] == '/';)
        path[--len] = '\0';
}

static bool parse(const char *text, typed_mount *m, error *err)
{
    /* The settings of an MCP host pass through no shell. */
    const char *home = text[0] == '~' && strchr("/:", text[1]) ? getenv("HOME") : NULL;
    m->host = xasprintf("%s%s", home ?: "", home ? text + 1 : text);
    char *colon = strrchr(m->host, ':');
    if (colon && (strcasecmp(colon, ":ro") == 0 || strcasecmp(colon, ":rw") == 0)) {
        m->is_read_only = strcasecmp(colon, ":ro") == 0;
        *colon = '\0';
        colon = strrchr(m->host, ':');
    }
    if (!*m->host || colon == m->host || (colon && colon[1] != '/'))
        return error_set(
            err, ERR_INVALID,
            "--mount takes HOST[:GUEST][:ro], where GUEST is an absolute path, not '%s'", text);
    if (colon) {
        *colon = '\0';
        trim_slashes(colon + 1);
        m->guest = colon + 1;
    }
    trim_slashes(m->host);
    return true;
}

bool mount_option_check(const cli_args *args, error *err)
{
    for (const char *const *text = cli_values(args, "mount"); *text; text++) {
        AUTO(typed_mount_release) typed_mount m = {0};
        if (!parse(*text, &m, err))
            return false;
    }
    return true;
}

/* Where code that names the folder as the user did will find it. */
static char *default_guest(const char *typed, const char *real)
{
    AUTO_FREE char *current = realpath(".", NULL);
    if (current && strcmp(current, real) == 0)
        return xstrdup(GUEST_HOME);
    while (strncmp(typed, "./", 2) == 0)
        typed += 2;
    bool keeps_path = *typed != '/' && !strstr(typed, "..");
    return xasprintf(GUEST_HOME "/%s", keeps_path ? typed : basename(real));
}

static bool add_mount(json_t *mounts, const char *text, error *err)
{
    AUTO(typed_mount_release) typed_mount m = {0};
    if (!parse(text, &m, err))
        return false;
    AUTO_FREE char *real = realpath(m.host, NULL);
    if (!real)
        return error_set(err, ERR_INVALID, "--mount %s: %s", m.host, strerror(errno));
    AUTO_FREE char *guest = m.guest ? xstrdup(m.guest) : default_guest(m.host, real);
    json_t *mount =
        json_pack("{ss ss sb}", "hostPath", real, "path", guest, "readOnly", m.is_read_only);
    return json_array_append_new(mounts, mount) == 0 ||
           error_set(err, ERR_INVALID, "--mount %s: the path is not UTF-8", m.host);
}

/* An earlier sandbox with the same options could have pointed such a link anywhere. */
static bool check_links(const json_t *mounts, const char *text, error *err)
{
    AUTO(typed_mount_release) typed_mount m = {0};
    if (!parse(text, &m, err))
        return false;
    for (char *slash = m.host; slash;) {
        slash = strrchr(m.host, '/');
        AUTO_FREE char *parent = xasprintf("%.*s.", slash ? (int)(slash - m.host) + 1 : 0, m.host);
        struct stat status;
        if (lstat(m.host, &status) == 0 && S_ISLNK(status.st_mode) &&
            mount_option_exposes(mounts, parent))
            return error_set(err, ERR_DENIED,
                             "--mount %s: %s is a link that the sandbox could change; name the "
                             "real folder",
                             text, m.host);
        if (slash)
            *slash = '\0';
    }
    return true;
}

json_t *mount_option_read(const cli_args *args, error *err)
{
    AUTO_JSON json_t *mounts = json_array();
    for (const char *const *text = cli_values(args, "mount"); *text; text++) {
        if (!add_mount(mounts, *text, err))
            return NULL;
    }
    for (const char *const *text = cli_values(args, "mount"); *text; text++) {
        if (!check_links(mounts, *text, err))
            return NULL;
    }
    return mount_list_check(mounts, err) ? TAKE(mounts) : NULL;
}

json_t *mount_option_read_volumes(const cli_args *args, error *err)
{
    AUTO_JSON json_t *mounts = json_array();
    for (const char *const *text = cli_values(args, "volume"); *text; text++) {
        AUTO(typed_mount_release) typed_mount m = {0};
        json_t *mount = parse(*text, &m, NULL) ? json_pack("{ss ss sb}", "name", m.host, "path",
                                                           m.guest, "readOnly", m.is_read_only)
                                               : NULL;
        if (json_array_append_new(mounts, mount) < 0) {
            error_format(
                err, ERR_INVALID,
                "--volume takes NAME:GUEST[:ro], where GUEST is an absolute path, not '%s'", *text);
            return NULL;
        }
    }
    return TAKE(mounts);
}

bool mount_option_exposes(const json_t *mounts, const char *folder)
{
    AUTO_FREE char *real = json_array_size(mounts) > 0 ? realpath(folder, NULL) : NULL;
    for (size_t i = 0; real && i < json_array_size(mounts); i++) {
        const json_t *mount = json_array_get(mounts, i);
        const char *host_path = json_get_string(mount, "hostPath");
        if (host_path && !mount_is_read_only(mount) && path_is_within(real, host_path))
            return true;
    }
    return false;
}

bool mount_option_allows_copying(const json_t *mounts)
{
    return !mount_option_exposes(mounts, ".") && !mount_list_covers(mounts, GUEST_HOME);
}

bool mount_option_check_copying(const cli_args *args, const json_t *mounts, error *err)
{
    if (cli_flag(args, "upload")
            ? mount_option_allows_copying(mounts)
            : !cli_flag(args, "download") || !mount_option_exposes(mounts, "."))
        return true;
    return error_set(err, ERR_INVALID,
                     "with the working folder mounted, its files need no copying: leave out "
                     "--upload and --download");
}
