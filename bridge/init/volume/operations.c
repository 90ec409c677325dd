#include "init/volume/operations.h"

#include "base/file.h"
#include "init/files/draft.h"
#include "init/files/file_path.h"
#include "init/files/folder_listing.h"
#include "init/files/transfer.h"
#include "init/volume/entry.h"
#include "ipc/spawn.h"
#include "protocol/init.h"
#include "protocol/volume.h"

#include <sys/stat.h>

enum { MAX_OPENING_LEN = 4096, ABSENT = -1 };

static int64_t option(const volume_call *c, const char *name)
{
    return json_get_integer(c->call.opening, name, ABSENT);
}

static bool is_forced(const volume_call *c)
{
    return json_is_true(json_object_get(c->call.opening, "force"));
}

static bool describe(volume_call *c, const char *path, error *err)
{
    c->call.result = entry_describe(path, err);
    return c->call.result != NULL;
}

static bool sync_parent(const char *path, error *err)
{
    AUTO_FREE char *parent = file_path_parent(path);
    AUTO_FD int folder = file_open_dir(AT_FDCWD, parent, err);
    return folder >= 0 && (fsync(folder) == 0 || error_errno(err, errno, "sync %s", parent));
}

/* The owner comes first, since a change of it clears the set-id bits. A FIFO cannot be synced. */
static bool update(volume_call *c, const char *path, error *err)
{
    int64_t uid = option(c, "uid"), gid = option(c, "gid"), mode = option(c, "mode");
    AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || ((uid != ABSENT || gid != ABSENT) && fchown(fd, (uid_t)uid, (gid_t)gid) < 0) ||
        (mode != ABSENT && fchmod(fd, (mode_t)mode) < 0) || (fsync(fd) < 0 && errno != EINVAL))
        return error_errno(err, errno == ENOTDIR ? ENOENT : errno, "change %s", path);
    return describe(c, path, err);
}

static bool remove_path(volume_call *c, const char *path, error *err)
{
    (void)c;
    if (strcmp(path, "/") == 0)
        return error_set(err, ERR_INVALID, "a volume's root folder cannot be removed");
    AUTO_JSON json_t *existing = entry_describe(path, err);
    return existing && file_remove_tree(AT_FDCWD, path, err) && sync_parent(path, err);
}

static bool list(volume_call *c, const char *path, error *err)
{
    AUTO_LISTING folder_listing listing = {0};
    if (!folder_listing_read(path, &listing, err))
        return false;
    init_call_write(&c->call, "[");
    if (!folder_listing_write(&c->call, path, &listing, option(c, "depth"), entry_describe, err))
        return false;
    init_call_write(&c->call, "]");
    return true;
}

static bool make_dir(volume_call *c, const char *path, error *err)
{
    struct stat found;
    if (is_forced(c) && stat(path, &found) == 0 && S_ISDIR(found.st_mode))
        return describe(c, path, err);
    AUTO_FREE char *parent = file_path_parent(path);
    if (!allowance_add_file(c->space, err) ||
        (is_forced(c) && !file_path_make_folders(parent, &c->call.user, err)))
        return false;
    if (mkdir(path, 0755) < 0)
        return error_errno(err, errno, "make the folder %s", path);
    return sync_parent(path, err) && update(c, path, err);
}

static bool download(volume_call *c, const char *path, error *err)
{
    (void)path;
    return transfer_download(&c->call, err);
}

static bool receive(volume_call *c, draft *d, uint64_t *taken_bytes, error *err)
{
    AUTO_FRAME frame piece = {0};
    do {
        if (!init_call_read_body(&c->call, &piece, err) ||
            !allowance_take(c->space, piece.payload.len, err))
            return false;
        *taken_bytes += piece.payload.len;
        if (!draft_write(d, piece.payload, err))
            return false;
    } while (piece.payload.len > 0);
    return true;
}

static bool upload(volume_call *c, const char *path, error *err)
{
    if (!is_forced(c) && access(path, F_OK) == 0)
        return error_set(err, ERR_CONFLICT, "%s exists; set force to replace it", path);
    draft *d =
        allowance_add_file(c->space, err) ? draft_open(path, &c->call.user, NULL, err) : NULL;
    if (!d)
        return false;
    draft_use_descriptors(d, VOLUME_DESCRIPTORS_FD);
    if (!is_forced(c))
        draft_forbid_replacing(d);
    int64_t mode = option(c, "mode");
    uint64_t taken_bytes = 0;
    bool is_saved = receive(c, d, &taken_bytes, err) &&
                    (mode == ABSENT || draft_set_mode(d, (mode_t)mode, err)) &&
                    draft_commit(&d, 1, err);
    draft_free(d);
    allowance_settle(c->space, taken_bytes);
    return is_saved && describe(c, path, err);
}

typedef struct {
    const char *name;
    bool (*run)(volume_call *c, const char *path, error *err);
    bool makes_file;
} operation;

static const operation operations[] = {
    {VOLUME_STAT, .run = describe},
    {VOLUME_UPDATE, .run = update},
    {VOLUME_REMOVE, .run = remove_path},
    {VOLUME_LIST, .run = list},
    {VOLUME_DOWNLOAD, .run = download},
    {VOLUME_MAKE_DIR, make_dir, .makes_file = true},
    {VOLUME_UPLOAD, upload, .makes_file = true},
};

/* What is made belongs to the user that cells run as, unless the caller names another. */
static bool choose_owner(init_call *call, bool makes_file, error *err)
{
    json_t *usual = json_pack("{si si}", "uid", SPAWN_USER_ID, "gid", SPAWN_USER_ID);
    if (makes_file)
        json_object_update_missing(call->opening, usual);
    json_decref(usual);
    call->user =
        (account){(uid_t)json_get_integer(call->opening, "uid", SPAWN_USER_ID),
                  (gid_t)json_get_integer(call->opening, "gid", SPAWN_USER_ID), "its owner", "/"};
    return geteuid() == 0 || (call->user.uid == SPAWN_USER_ID && call->user.gid == SPAWN_USER_ID) ||
           error_set(err, ERR_INVALID,
                     "a bridge that is not run as root has only the uid and gid %d", SPAWN_USER_ID);
}

bool operations_carry_out(volume_call *c, error *err)
{
    init_call *call = &c->call;
    AUTO_FRAME frame message = {0};
    call->opening = frame_receive_json(call->socket, MAX_OPENING_LEN, NULL, err);
    if (!call->opening || !frame_receive(call->socket, INIT_MAX_MESSAGE_LEN, &message, err))
        return false;
    call->message = message.payload;
    const char *name = json_get_string(call->opening, "op");
    for (const operation *op = operations; name && op < operations + ARRAY_LEN(operations); op++) {
        if (strcmp(op->name, name) != 0)
            continue;
        AUTO_FREE char *path = choose_owner(call, op->makes_file, err)
                                   ? file_path_resolve(&call->user, call->message, err)
                                   : NULL;
        return path && op->run(c, path, err);
    }
    return error_set(err, ERR_UNSUPPORTED, "a volume has no such call");
}
