#include "server/api/control/mounts.h"

#include "protocol/mount_list.h"
#include "server/api/api.h"

static json_t *host_folder(const json_t *mount)
{
    return json_pack("{sO sO sb}", "hostPath", json_object_get(mount, "hostPath"), "path",
                     json_object_get(mount, "path"), "readOnly", mount_is_read_only(mount));
}

static json_t *volume_mount(const json_t *mount, const char *name_key, const char *name)
{
    return json_pack("{ss sO sb}", name_key, name, "path", json_object_get(mount, "path"),
                     "readOnly", mount_is_read_only(mount));
}

bool mounts_read(const json_t *given, json_t **mounts, error *err)
{
    static const char *const known[] = {"hostPath", "path", "readOnly", NULL};
    if (!given || json_is_null(given))
        return true;
    if (!mount_list_check(given, err))
        return false;
    for (size_t i = 0; i < json_array_size(given); i++) {
        const json_t *mount = json_array_get(given, i);
        if (!api_check_fields(mount, known, err))
            return error_wrap(err, "mounts");
        if (!json_get_string(mount, "hostPath"))
            return error_set(err, ERR_INVALID, "a mount needs a hostPath");
    }
    *mounts = mounts_view(given);
    return true;
}

json_t *mounts_view(const json_t *mounts)
{
    json_t *view = json_array();
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        if (json_get_string(json_array_get(mounts, i), "hostPath"))
            json_array_append_new(view, host_folder(json_array_get(mounts, i)));
    }
    return view;
}

bool mounts_read_volumes(const json_t *given, json_t **mounts, error *err)
{
    static const char *const known[] = {"name", "path", "readOnly", NULL};
    if (!given || json_is_null(given))
        return true;
    if (!mount_list_check(given, err))
        return error_wrap(err, "volumeMounts");
    *mounts = *mounts ?: json_array();
    for (size_t i = 0; i < json_array_size(given); i++) {
        const json_t *mount = json_array_get(given, i);
        const char *name = NULL;
        if (!api_check_fields(mount, known, err) || !json_field_string(mount, "name", &name, err))
            return error_wrap(err, "volumeMounts");
        if (!name)
            return error_set(err, ERR_INVALID, "each of volumeMounts needs a volume's name");
        json_array_append_new(*mounts, volume_mount(mount, "volume", name));
    }
    return mount_list_check(*mounts, err);
}

json_t *mounts_view_volumes(const json_t *mounts)
{
    json_t *view = json_array();
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const json_t *mount = json_array_get(mounts, i);
        const char *name = json_get_string(mount, "volume");
        if (name)
            json_array_append_new(view, volume_mount(mount, "name", name));
    }
    return view;
}
