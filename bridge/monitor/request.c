#include "monitor/request.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/id.h"
#include "base/path.h"
#include "isolation/identity.h"
#include "protocol/monitor.h"

#include <sys/stat.h>

static bool is_folder_in(const char *path, const char *group)
{
    return span_starts_with(span_of(path), group) &&
           id_is_hex(path + strlen(group), SANDBOX_ID_LEN);
}

bool request_folder(const json_t *request, folder_name *out, error *err)
{
    const char *path = "";
    int64_t slot = 0;
    if (!json_field_string(request, "folder", &path, err) ||
        !json_field_integer(request, "uid_slot", 0, IDENTITY_SLOT_COUNT - 1, &slot, err))
        return false;
    if (!is_folder_in(path, SANDBOXES_FOLDER "/") && !is_folder_in(path, SNAPSHOTS_FOLDER "/") &&
        !is_folder_in(path, VOLUMES_FOLDER "/"))
        return error_set(err, ERR_INVALID,
                         "the folder is neither a sandbox's nor a snapshot's, nor a volume's");
    *out = (folder_name){path, strchr(path, '/') + 1, (uint32_t)slot};
    return true;
}

static bool read_limit(const json_t *limits, const char *name, int64_t min, uint32_t *out,
                       error *err)
{
    int64_t value = -1;
    if (!json_field_integer(limits, name, min, INT32_MAX, &value, err))
        return false;
    *out = (uint32_t)value;
    return value >= 0 || error_set(err, ERR_INVALID, "the limit %s is missing", name);
}

bool request_read_start(const monitor_config *config, const json_t *request, start_request *out,
                        error *err)
{
    const json_t *limits = json_object_get(request, "limits");
    *out = (start_request){.network = json_object_get(request, "network"),
                           .mounts = json_object_get(request, "mounts"),
                           .platform = "systrap"};
    const char *kind = isolation_kind_name(ISOLATION_NAMESPACES);
    if (!request_folder(request, &out->folder, err) ||
        !json_field_string(request, "isolation", &kind, err) ||
        !isolation_kind_parse(kind, &out->kind, err) ||
        !json_field_string(request, "platform", &out->platform, err) ||
        !isolation_check_platform(out->platform, err) ||
        !json_field_env(request, "env", &out->env, err) ||
        !read_limit(limits, "cpu_count", 1, &out->limits.cpu_count, err) ||
        !read_limit(limits, "memory_mb", 2, &out->limits.memory_mb, err) ||
        !read_limit(limits, "max_processes", 1, &out->limits.max_processes, err) ||
        !read_limit(limits, "disk_mb", 0, &out->limits.disk_mb, err))
        return false;
    if (!is_folder_in(out->folder.path, SANDBOXES_FOLDER "/") || !json_is_object(out->network))
        return error_set(err, ERR_INVALID, "a start needs a sandbox's folder and a network policy");
    return !config->is_root || out->folder.uid_slot > 0 ||
           error_set(err, ERR_INVALID, "uid slot 0 is not for sandboxes");
}

/* Stored sandboxes may name a version in another store. A forged one could show a sandbox any
 * folder of the host, so it must be the bridge's own work, and out of the server's reach. */
static bool is_trusted(const monitor_config *config, const char *dir)
{
    AUTO_FREE char *root = xasprintf("%s/root", dir);
    struct stat version, tree;
    return path_is_within(dir, config->template_store) ||
           (!path_is_within(dir, config->state_dir) && lstat(dir, &version) == 0 &&
            version.st_uid == 0 && lstat(root, &tree) == 0 && S_ISDIR(tree.st_mode));
}

/* A store may have been moved since a sandbox was stored with STORE/NAME/VERSION. */
static char *find_version(const monitor_config *config, const char *named)
{
    char *dir = realpath(named, NULL);
    const char *version = strrchr(named, '/');
    const char *name = version ? memrchr(named, '/', (size_t)(version - named)) : NULL;
    if (dir || errno != ENOENT || !name)
        return dir;
    AUTO_FREE char *moved = xasprintf("%s%s", config->template_store, name);
    return realpath(moved, NULL);
}

template *request_template(const monitor_config *config, const json_t *request, error *err)
{
    const char *named = "";
    if (!json_field_string(request, "template_dir", &named, err))
        return NULL;
    AUTO_FREE char *dir = find_version(config, named);
    if (!dir)
        error_format_errno(err, errno, "open %s", named);
    else if (config->is_root && !is_trusted(config, dir))
        error_format(err, ERR_DENIED, "%s is not in the template store, nor built by root", named);
    else
        return template_open_dir(dir, err);
    return NULL;
}

int request_open(const monitor_config *config, const char *path, error *err)
{
    AUTO_FD int state = file_open_dir(AT_FDCWD, config->state_dir, err);
    return state < 0 ? -1 : file_open_dir_beneath(state, path, err);
}

/* The original of a restored sandbox may be running on this host, beneath the same cgroup. */
char *request_cgroup_name(const monitor_config *config, const folder_name *folder)
{
    AUTO_FD int dir = request_open(config, folder->path, NULL);
    struct stat mark;
    if (fstatat(dir, RESTORED_MARK, &mark, AT_SYMLINK_NOFOLLOW) < 0)
        return xstrdup(folder->id);
    return xasprintf("%s-%jx-%jx", folder->id, (uintmax_t)mark.st_dev, (uintmax_t)mark.st_ino);
}
