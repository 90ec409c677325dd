#include "server/api/control/mounts.h"

#include "protocol/mount_list.h"
#include "server/api/api.h"

static json_t *host_folder(const json_t *mount)
{
    return json_pack("{sO sO sb}", "hostPath", json_object_get(mount, "hostPath"), "path",
                     json_object_get(mount, "path"), "readOnly", mount_is_read_only(mount));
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
