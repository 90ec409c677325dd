#include "monitor/mount_sources.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "ipc/spawn.h"
#include "isolation/identity.h"
#include "isolation/linux/shared_folder.h"

#include <sys/stat.h>

static bool is_allowed(const monitor_config *config, const char *folder)
{
    for (char *const *allowed = config->allowed_mounts; allowed && *allowed; allowed++) {
        if (strcmp(*allowed, "/") == 0 || path_is_within(folder, *allowed))
            return true;
    }
    return false;
}

/* A private bridge also keeps the key of the user's usual bridge from its sandboxes. */
static bool hide_own_folders(const monitor_config *config, const char *folder, extra_mount *extra,
                             error *err)
{
    const char *own[ARRAY_LEN(extra->hidden)] = {config->template_store, config->state_dir,
                                                 config->usual_state_dir};
    for (size_t i = 0; i < ARRAY_LEN(own); i++) {
        if (own[i] && path_is_within(folder, own[i]))
            return error_set(err, ERR_DENIED, "%s is the bridge's own, and is never shown", own[i]);
        if (own[i] && path_is_within(own[i], folder))
            extra->hidden[i] = own[i] + strlen(folder);
    }
    return true;
}

/* With no link in it, the path that was checked is the folder that is opened. */
static bool open_host_folder(const monitor_config *config, const json_t *mount,
                             const mount_sources *sources, extra_mount *extra, error *err)
{
    const char *folder = json_get_string(mount, "hostPath");
    if (!is_allowed(config, folder))
        return error_set(err, ERR_DENIED,
                         "it is not beneath a folder that `cellbridge serve --allow-mount` named");
    if (!hide_own_folders(config, folder, extra, err))
        return false;
    AUTO_FD int dir =
        file_open_resolving(AT_FDCWD, folder, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (dir < 0)
        return errno == ELOOP
                   ? error_set(err, ERR_DENIED, "its path has a symbolic link; name the real one")
                   : error_set(err, ERR_INVALID, "%s", strerror(errno));
    extra->tree =
        shared_folder_open(dir, sources->user, sources->maker, mount_is_read_only(mount), err);
    return extra->tree >= 0;
}

static bool open_source(const keeper_setup *setup, const start_request *request,
                        const json_t *mount, mount_sources *sources, error *err)
{
    extra_mount *extra = &sources->extras[sources->count];
    *extra = (extra_mount){-1, .path = json_get_string(mount, "path")};
    const char *folder = json_get_string(mount, "hostPath");
    if (folder)
        return open_host_folder(setup->config, mount, sources, extra, err) ||
               error_wrap(err, "mount %s", folder);
    volume_name name;
    if (volume_read_name(mount, &name, err))
        extra->tree = volume_open(setup->config, &name, request->folder.uid_slot,
                                  mount_is_read_only(mount) ? NULL : sources->written, err);
    return extra->tree >= 0 || error_wrap(err, "mount the volume at %s", extra->path);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const extra_mount *)a)->path, ((const extra_mount *)b)->path);
}

bool mount_sources_open(mount_sources *sources, const keeper_setup *setup,
                        const start_request *request, error *err)
{
    if (setup->config->is_root)
        sources->user = identity_slot_base(request->folder.uid_slot) + SPAWN_USER_ID;
    if (request->kind == ISOLATION_GVISOR)
        sources->maker = identity_slot_base(request->folder.uid_slot);
    if (!mount_list_check(request->mounts, err))
        return false;
    for (; sources->count < json_array_size(request->mounts); sources->count++) {
        const json_t *mount = json_array_get(request->mounts, sources->count);
        if (!open_source(setup, request, mount, sources, err))
            return false;
    }
    qsort(sources->extras, sources->count, sizeof *sources->extras, compare_paths);
    return true;
}

static bool make_point(int root, const char *path, uint32_t user, error *err)
{
    AUTO_FREE char *names = xstrdup(path + 1);
    AUTO_FD int dir = file_open_dir(root, ".", err);
    for (char *rest = names, *name; dir >= 0 && (name = strsep(&rest, "/"));) {
        bool is_new = mkdirat(dir, name, 0700) == 0;
        AUTO_FD int parent = TAKE_FD(dir);
        if ((!is_new && errno != EEXIST) ||
            (dir = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) < 0 ||
            (is_new && (fchmod(dir, 0755) < 0 || fchown(dir, user, user) < 0)))
            return error_set(err, ERR_INVALID, "make the mount point %s: %s: %s", path, name,
                             strerror(errno));
    }
    return dir >= 0;
}

bool mount_sources_make_points(const mount_sources *sources, int root, error *err)
{
    for (size_t i = 0; i < sources->count; i++) {
        if (!make_point(root, sources->extras[i].path, sources->user, err))
            return false;
    }
    return true;
}

void mount_sources_release(mount_sources *sources)
{
    while (sources->count > 0)
        fd_close(&sources->extras[--sources->count].tree);
}

bool mount_sources_write_to_host(const start_request *request)
{
    for (size_t i = 0; i < json_array_size(request->mounts); i++) {
        const json_t *mount = json_array_get(request->mounts, i);
        if (json_get_string(mount, "hostPath") && !mount_is_read_only(mount))
            return true;
    }
    return false;
}
