#include "init/files/file_service.h"

#include "base/file.h"
#include "init/files/file_entry.h"
#include "init/files/file_path.h"
#include "init/files/folder_listing.h"
#include "ipc/file_name.h"

#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>

static bool answer_with_entry(init_call *call, const char *path, error *err)
{
    json_t *entry = file_entry_describe(path, err);
    if (entry)
        call->result = json_pack("{s:o}", "entry", entry);
    return entry != NULL;
}

/* For what destroys: an absent path must not stand for the home folder. */
static char *required_path(const init_call *call, const char *key, error *err)
{
    if (json_string_length(json_object_get(call->request, key)) > 0)
        return file_path_from_field(&call->user, call->request, key, err);
    error_set(err, ERR_INVALID, "%s must be a path that is not empty", key);
    return NULL;
}

bool file_service_stat(init_call *call, error *err)
{
    AUTO_FREE char *path = file_path_from_field(&call->user, call->request, "path", err);
    return path && answer_with_entry(call, path, err);
}

bool file_service_make_dir(init_call *call, error *err)
{
    AUTO_FREE char *path = file_path_from_field(&call->user, call->request, "path", err);
    if (!path)
        return false;
    struct stat status;
    if (stat(path, &status) < 0)
        return file_path_make_folders(path, &call->user, err) && answer_with_entry(call, path, err);
    if (S_ISDIR(status.st_mode))
        return error_set(err, ERR_CONFLICT, "directory %s already exists", path);
    return error_set(err, ERR_INVALID, "%s exists, and is not a directory", path);
}

bool file_service_make_link(init_call *call, error *err)
{
    const char *text = "";
    AUTO_FREE char *path = required_path(call, "path", err);
    if (!path || !json_field_string(call->request, "text", &text, err))
        return false;
    if (!*text)
        return error_set(err, ERR_INVALID, "text must say where the link leads");
    AUTO_BUFFER buffer target = {0};
    file_name_unescape(&target, span_of(text));
    if ((unlink(path) < 0 && errno != ENOENT) || symlink(buffer_string(&target), path) < 0 ||
        (call->user.uid != geteuid() && lchown(path, call->user.uid, call->user.gid) < 0))
        return error_errno(err, errno, "make the link %s", path);
    return answer_with_entry(call, path, err);
}

bool file_service_set_mode(init_call *call, error *err)
{
    int64_t mode = -1;
    AUTO_FREE char *path = required_path(call, "path", err);
    if (!path || !json_field_integer(call->request, "mode", 0, ACCESSPERMS, &mode, err))
        return false;
    if (mode < 0)
        return error_set(err, ERR_INVALID, "mode is missing");
    if (chmod(path, (mode_t)mode) < 0)
        return error_errno(err, errno, "set the mode of %s", path);
    return answer_with_entry(call, path, err);
}

/* An overlay cannot rename a folder of the template, and nothing renames across mounts. */
static bool move_by_copying(init_call *call, const char *source, const char *destination,
                            error *err)
{
    account self;
    if (!account_find(geteuid() == 0 ? "root" : NULL, &self, err))
        return false;
    AUTO_JSON json_t *launch =
        json_pack("{s:[s,s,s,o,o],s:o}", "argv", "mv", "-fT", "--", json_string_nocheck(source),
                  json_string_nocheck(destination), "env", account_environment(&self, NULL));
    child_spec spec = {.user = &self, .request = launch, .fds = &(fd_list){.count = 0}};
    AUTO_CHILD child *mover = child_start(call->state->children, &spec, err);
    if (!mover)
        return false;
    int wait_status;
    while (!child_has_exited(mover, &wait_status))
        poll(&(struct pollfd){child_exit_fd(mover), POLLIN, 0}, 1, -1);
    return wait_status == 0 || error_set(err, ERR_INVALID,
                                         "%s had to be copied to move it to %s, and that failed: "
                                         "one of them may be read-only, or the disk full",
                                         source, destination);
}

bool file_service_move(init_call *call, error *err)
{
    AUTO_FREE char *source = required_path(call, "source", err);
    AUTO_FREE char *destination = source ? required_path(call, "destination", err) : NULL;
    AUTO_JSON json_t *existing = destination ? file_entry_describe(source, err) : NULL;
    if (!existing)
        return false;
    AUTO_FREE char *parent = file_path_parent(destination);
    if (!file_path_make_folders(parent, &call->user, err))
        return false;
    bool moved = rename(source, destination) == 0 ||
                 (errno == EXDEV ? move_by_copying(call, source, destination, err)
                                 : error_errno(err, errno, "move %s to %s", source, destination));
    return moved && answer_with_entry(call, destination, err);
}

bool file_service_list_dir(init_call *call, error *err)
{
    AUTO_FREE char *path = file_path_from_field(&call->user, call->request, "path", err);
    AUTO_LISTING folder_listing listing = {0};
    int64_t depth = 1;
    if (!path || !json_field_integer(call->request, "depth", 0, UINT32_MAX, &depth, err) ||
        !folder_listing_read(path, &listing, err))
        return false;
    init_call_write(call, "{\"entries\":[");
    if (!folder_listing_write(call, path, &listing, depth, file_entry_describe, err))
        return false;
    init_call_write(call, "]}");
    return true;
}

bool file_service_remove(init_call *call, error *err)
{
    AUTO_FREE char *path = required_path(call, "path", err);
    if (path && strcmp(path, "/") == 0)
        return error_set(err, ERR_INVALID, "the root folder cannot be removed");
    return path && file_remove_tree(AT_FDCWD, path, err);
}
