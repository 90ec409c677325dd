#include "monitor/storage.h"

#include "base/alloc.h"
#include "base/disk_usage.h"
#include "base/file.h"
#include "monitor/disk.h"
#include "monitor/layer_view.h"
#include "monitor/saved_state.h"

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

int storage_make_folder(const monitor_config *config, const folder_name *name, error *err)
{
    AUTO_FD int parent = open_parent(config, name, err);
    if (parent < 0 || !file_make_dirs(parent, name->id, 0700, err))
        return -1;
    return file_open_dir_beneath(parent, name->id, err);
}

json_t *storage_forget_variables(const monitor_config *config, const json_t *request, error *err)
{
    folder_name name;
    AUTO_FD int dir = open_folder(config, request, &name, err);
    AUTO_FD int layer = dir < 0 ? -1 : disk_open(dir, err);
    return layer >= 0 && saved_state_remove(dir, err) &&
                   layer_view_remove_checkpoints(layer, "files", err)
               ? json_object()
               : NULL;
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
    return parent >= 0 && layer_store_release(config, &name, err) &&
                   file_remove_tree(parent, name.id, err)
               ? json_object()
               : NULL;
}
