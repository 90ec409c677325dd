/* Whatever the server sends, the monitor acts only on one folder of the state folder, under ids of
 * a sandbox, and with a template that the server could not have made. */
#include "isolation/identity.h"
#include "monitor/request.h"
#include "monitor/volume.h"
#include "protocol/monitor.h"
#include "protocol/mount_list.h"

#include <assert.h>

static const char *const folders[] = {
    "sandboxes/0123456789abcdef0123456789abcdef01234567",
    "snapshots/0123456789abcdef0123456789abcdef01234567",
    "volumes/0123456789abcdef0123456789abcdef01234567",
};

static void check_folder(const folder_name *folder)
{
    assert(strlen(folder->id) == SANDBOX_ID_LEN && !strpbrk(folder->id, "./"));
    assert(strncmp(folder->path, folders[0], (size_t)(folder->id - folder->path)) == 0 ||
           strncmp(folder->path, folders[1], (size_t)(folder->id - folder->path)) == 0 ||
           strncmp(folder->path, folders[2], (size_t)(folder->id - folder->path)) == 0);
    assert(folder->uid_slot < IDENTITY_SLOT_COUNT);
}

static void check(const json_t *request)
{
    static const monitor_config config = {"/", "/no-store", .is_root = true};
    folder_name folder;
    if (request_folder(request, &folder, NULL))
        check_folder(&folder);
    if (request_folder(json_array_get(json_object_get(request, "to"), 0), &folder, NULL))
        check_folder(&folder);
    volume_name volume;
    if (volume_read_name(request, &volume, NULL)) {
        check_folder(&volume.folder);
        assert(volume.folder.path[0] == 'v' && volume.size_mb > 0);
    }
    start_request start;
    if (request_read_start(&config, request, &start, NULL)) {
        check_folder(&start.folder);
        assert(start.folder.uid_slot > 0 && start.folder.path[1] == 'a');
        assert(start.limits.cpu_count > 0 && start.limits.memory_mb / 2 > 0);
        assert(strspn(start.platform, "abcdefghijklmnopqrstuvwxyz") == strlen(start.platform));
    }
    static const monitor_config all_writable = {"", "/no-store", .is_root = true};
    assert(!request_template(&all_writable, request, NULL));
}

/* A good request with one member replaced, since random text would seldom get past the first. */
static json_t *vary(uint8_t choice, span text)
{
    static const char *const keys[] = {"folder",    "uid_slot", "limits",       "env",
                                       "network",   "to",       "template_dir", "size_mb",
                                       "isolation", "platform"};
    json_t *request = json_pack("{ss si si s{si si si si} s{} s{}}", "folder", folders[choice / 86],
                                "uid_slot", 1, "size_mb", 1, "limits", "cpu_count", 1, "memory_mb",
                                64, "max_processes", 16, "disk_mb", 1, "env", "network");
    json_t *value = json_parse(text, NULL);
    if (!value) {
        AUTO_BUFFER buffer path = {0};
        buffer_append(&path, folders[0], choice % 64 % strlen(folders[0]));
        buffer_add(&path, text);
        value = json_from_text(buffer_span(&path));
    }
    json_object_set_new(request, keys[choice % ARRAY_LEN(keys)], value);
    return request;
}

/* A path that passes means to Linux what it says as text. */
static void check_mount(span text)
{
    AUTO_JSON json_t *path = json_from_text(text);
    AUTO_JSON json_t *mounts = json_pack("[{sO sO}]", "hostPath", path, "path", path);
    if (!mount_list_check(mounts, NULL))
        return;
    AUTO_BUFFER buffer closed = {0};
    buffer_printf(&closed, "%s/", json_string_value(path));
    const char *name = buffer_string(&closed);
    assert(*name == '/' && !strstr(name, "//") && !strstr(name, "/./") && !strstr(name, "/../"));
    assert(!mount_list_covers(mounts, "/proc") && !mount_list_covers(mounts, GUEST_CHECKPOINTS));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    span text = {(const char *)data + 1, size - 1};
    AUTO_JSON json_t *whole = json_parse_object(text, NULL);
    AUTO_JSON json_t *varied = vary(data[0], text);
    check(whole);
    check(varied);
    check_mount(text);
    return 0;
}
