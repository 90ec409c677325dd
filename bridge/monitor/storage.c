#include "monitor/storage.h"

#include "base/alloc.h"
#include "base/dir.h"
#include "base/disk_usage.h"
#include "base/file.h"
#include "isolation/identity.h"
#include "monitor/disk.h"
#include "monitor/layer_copy.h"
#include "protocol/supervisor.h"

#include <sys/stat.h>

static int open_folder(const monitor_config *config, const json_t *request, folder_name *name,
                       error *err)
{
    return request_folder(request, name, err) ? request_open(config, name->path, err) : -1;
}

static int open_parent(const monitor_config *config, const folder_name *name, error *err)
{
    AUTO_FREE char *group = xstrndup(name->path, (size_t)(name->id - name->path));
    return request_open(config, group, err);
}

bool storage_pin(const monitor_config *config, const folder_name *folder, const template *t,
                 error *err)
{
    AUTO_FREE char *holder = xasprintf("%s/%s", config->state_dir, folder->path);
    return template_pin(t, holder, err);
}

static int make_folder(const monitor_config *config, const folder_name *name, error *err)
{
    AUTO_FD int parent = open_parent(config, name, err);
    if (parent < 0 || !file_make_dirs(parent, name->id, 0700, err))
        return -1;
    return file_open_dir_beneath(parent, name->id, err);
}

static bool give(const monitor_config *config, int dir, uid_t owner, error *err)
{
    return !config->is_root || (fchown(dir, owner, owner) == 0 && fchmod(dir, 0700) == 0) ||
           error_errno(err, errno, "change the owner of the copy");
}

/* Until the copy is whole, its folder has an owner that the server cannot act as. The server could
 * otherwise swap a sandbox's link for a file whose mode is about to be set. */
static bool copy_contents(const monitor_config *config, int from, int to, layer_copy_shift shift,
                          error *err)
{
    AUTO_FD int layer = disk_open(from, err);
    return layer >= 0 && disk_check_room(to, 0, err) && give(config, to, shift.to, err) &&
           layer_copy(layer, to, "files", shift, err) &&
           layer_copy(from, to, SUPERVISOR_CONTEXTS_FILE, shift, err) && give(config, to, 0, err);
}

json_t *storage_copy(const monitor_config *config, const json_t *request, error *err)
{
    folder_name source, target;
    AUTO_FD int from = open_folder(config, request, &source, err);
    if (from < 0 || !request_folder(json_object_get(request, "to"), &target, err))
        return NULL;
    AUTO_TEMPLATE template *t = request_template(config, request, err);
    AUTO_FD int to = t ? make_folder(config, &target, err) : -1;
    layer_copy_shift shift = {identity_slot_base(source.uid_slot),
                              identity_slot_base(target.uid_slot), IDENTITY_SLOT_SIZE};
    return to >= 0 && copy_contents(config, from, to, shift, err) &&
                   storage_pin(config, &target, t, err)
               ? json_object()
               : NULL;
}

json_t *storage_forget_variables(const monitor_config *config, const json_t *request, error *err)
{
    folder_name name;
    AUTO_FD int dir = open_folder(config, request, &name, err);
    AUTO_FD int layer = dir < 0 ? -1 : disk_open(dir, err);
    if (layer < 0 || !file_remove_tree(dir, SUPERVISOR_CONTEXTS_FILE, err))
        return NULL;
    AUTO_DIR DIR *checkpoints =
        dir_adopt(file_open_dir_beneath(layer, "files" GUEST_CHECKPOINTS, NULL));
    /* The folder itself stays, for the sandbox's user may have no right to make it again. */
    for (const char *entry; checkpoints && (entry = dir_next(checkpoints));) {
        if (*entry != '.' && !file_remove_tree(dirfd(checkpoints), entry, err))
            return NULL;
    }
    return json_object();
}

json_t *storage_disk_usage(const monitor_config *config, const json_t *request, error *err)
{
    folder_name name;
    AUTO_FD int dir = open_folder(config, request, &name, err);
    return dir < 0 ? NULL : json_pack("{sI}", "bytes", (json_int_t)disk_usage_of(dir, "."));
}

json_t *storage_remove(const monitor_config *config, const json_t *request, error *err)
{
    folder_name name;
    AUTO_FD int parent = request_folder(request, &name, err) ? open_parent(config, &name, err) : -1;
    return parent >= 0 && file_remove_tree(parent, name.id, err) ? json_object() : NULL;
}
