#include "monitor/layer_store.h"

#include "base/alloc.h"
#include "base/dir.h"
#include "base/disk_usage.h"
#include "base/file.h"
#include "isolation/identity.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#define STORE_FOLDER "layers.v1"
/* These three have an entry GROUP-ID for the folder GROUP/ID. */
#define STACKS "stacks"
#define COPIES "copies"
#define DRAFTS "drafts"
#define UNUSED "unused"
#define LAYER_BYTES "bytes"

/* The one id of slot 0 that no zygote, build or layer has. */
enum { STORE_OWNER = IDENTITY_FIRST_ID + IDENTITY_HELPER_ID };

typedef struct {
    char text[64];
} entry_path;

static entry_path path_in(const char *table, const folder_name *folder)
{
    entry_path path;
    snprintf(path.text, sizeof path.text, "%s/%.*s-%s", table, (int)(folder->id - folder->path - 1),
             folder->path, folder->id);
    return path;
}

static bool is_empty(int dir)
{
    AUTO_DIR DIR *entries = dir_adopt(file_open_dir(dir, ".", NULL));
    return entries && !dir_next(entries) && errno == 0;
}

/* A descriptor for the store that holds its lock, or -1. */
static int hold(int store, error *err)
{
    AUTO_FD int held = file_open_dir(store, ".", NULL);
    if (held >= 0 && flock(held, LOCK_EX) == 0)
        return TAKE_FD(held);
    error_format_errno(err, errno, "lock " STORE_FOLDER);
    return -1;
}

/* The server may have made the folder, but can add nothing once it has its owner. Its group says
 * that it was empty then. */
static bool secure(int store, error *err)
{
    struct stat found;
    if (fstat(store, &found) == 0 && found.st_uid == STORE_OWNER && found.st_gid == STORE_OWNER)
        return true;
    AUTO_FD int held = hold(store, NULL);
    return (held >= 0 && fstat(store, &found) == 0 &&
            (found.st_uid == 0 || found.st_uid == STORE_OWNER) &&
            (found.st_gid == STORE_OWNER ||
             (fchown(store, STORE_OWNER, 0) == 0 && fchmod(store, 0700) == 0 && is_empty(store) &&
              fchown(store, STORE_OWNER, STORE_OWNER) == 0))) ||
           error_set(err, ERR_DENIED,
                     STORE_FOLDER " was not made by this bridge, or was copied without its owners");
}

static bool store_exists(const monitor_config *config)
{
    AUTO_FREE char *path = xasprintf("%s/" STORE_FOLDER, config->state_dir);
    return access(path, F_OK) == 0 || errno != ENOENT;
}

int layer_store_open(const monitor_config *config, error *err)
{
    AUTO_FD int state = request_open(config, ".", err);
    AUTO_FD int store = state >= 0 && file_make_dirs(state, STORE_FOLDER, 0700, err)
                            ? file_open_dir_beneath(state, STORE_FOLDER, err)
                            : -1;
    return store >= 0 && (!config->is_root || secure(store, err)) ? TAKE_FD(store) : -1;
}

/* A stack is the text of a symbolic link, which is made in one step: each name, and a colon. */
static bool read_stack(int dir, const char *path, layer_stack *out)
{
    *out = (layer_stack){0};
    ssize_t len = readlinkat(dir, path, (char *)out->names, sizeof out->names);
    if (len < 0)
        return errno == ENOENT;
    for (; (out->count + 1) * LAYER_NAME_SIZE <= (size_t)len; out->count++)
        out->names[out->count][LAYER_NAME_SIZE - 1] = '\0';
    return true;
}

static bool write_stack(int store, const char *path, const layer_stack *stack, error *err)
{
    AUTO_BUFFER buffer text = {0};
    for (size_t i = 0; i < stack->count; i++)
        buffer_printf(&text, "%s:", stack->names[i]);
    const char *draft = stack->count > 0 ? "new-stack" : path;
    return file_make_parents(store, path, 0700, err) &&
           (((unlinkat(store, draft, 0) == 0 || errno == ENOENT) &&
             (stack->count == 0 || (symlinkat(buffer_string(&text), store, draft) == 0 &&
                                    renameat(store, draft, store, path) == 0))) ||
            error_errno(err, errno, "record the layers"));
}

static bool is_whole(int store, const layer_stack *stack)
{
    size_t found = 0;
    while (found < stack->count && faccessat(store, stack->names[found], F_OK, 0) == 0)
        found++;
    return found == stack->count;
}

bool layer_store_read_stack(int store, const folder_name *folder, layer_stack *out, error *err)
{
    return read_stack(store, path_in(STACKS, folder).text, out) ||
           error_errno(err, errno, "read the list of layers");
}

static bool use(int held, const folder_name *folder, const layer_stack *stack, error *err)
{
    return is_whole(held, stack) ? write_stack(held, path_in(STACKS, folder).text, stack, err)
                                 : error_set(err, ERR_NOT_FOUND, "a layer is gone");
}

bool layer_store_write_stack(int store, const folder_name *folder, const layer_stack *stack,
                             error *err)
{
    AUTO_FD int held = hold(store, err);
    return held >= 0 && use(held, folder, stack, err);
}

bool layer_store_sync(int store, error *err)
{
    AUTO_FD int stacks = file_open_dir(store, STACKS, NULL);
    return (fsync(store) == 0 && (stacks < 0 || fsync(stacks) == 0)) ||
           error_errno(err, errno, "sync the lists of layers");
}

static json_int_t bytes_of(int store, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/" LAYER_BYTES, name);
    AUTO_BUFFER buffer digits = {0};
    return file_read(store, path, KIB, &digits, NULL) ? strtoll(buffer_string(&digits), NULL, 10)
                                                      : 0;
}

/* What the dropped layers hold goes into the next. One that is much larger than those above it
 * stays, so that a long chain does not store its first files again and again. */
static void make_room(int store, layer_stack *stack)
{
    json_int_t dropped_bytes = bytes_of(store, stack->names[--stack->count]);
    for (json_int_t bytes; stack->count > 0; stack->count--, dropped_bytes += bytes) {
        if ((bytes = bytes_of(store, stack->names[stack->count - 1])) > 4 * dropped_bytes)
            break;
    }
}

bool layer_store_take_base(int store, const folder_name *from, const folder_name *to,
                           layer_stack *stack, error *err)
{
    AUTO_FD int held = hold(store, err);
    layer_stack last;
    if (read_stack(store, path_in(COPIES, from).text, &last) && last.count > 0 &&
        is_whole(store, &last))
        *stack = last;
    if (stack->count == LAYER_STACK_MAX)
        make_room(store, stack);
    return held >= 0 && use(held, to, stack, err);
}

void layer_store_note_copy(int store, const folder_name *from, const layer_stack *stack)
{
    AUTO_FD int held = hold(store, NULL);
    if (held >= 0)
        write_stack(held, path_in(COPIES, from).text, stack, NULL);
}

int layer_store_open_draft(int store, const folder_name *to, error *err)
{
    entry_path path = path_in(DRAFTS, to);
    return file_remove_tree(store, path.text, err) && file_make_dirs(store, path.text, 0700, err)
               ? file_open_dir(store, path.text, err)
               : -1;
}

/* Whole on disk before it has its name, since whoever finds that name will use it. */
static bool seal(int store, const char *path, error *err)
{
    AUTO_FD int draft = file_open_dir(store, path, err);
    if (draft < 0 || !file_remove_tree(draft, "work", err))
        return false;
    AUTO_FREE char *digits = xasprintf("%" PRIu64 "\n", disk_usage_of(draft, "."));
    return file_write(draft, LAYER_BYTES, span_of(digits), 0600, err) &&
           (syncfs(draft) == 0 || error_errno(err, errno, "sync the layer"));
}

static bool push(int store, const folder_name *to, const char *name, layer_stack *stack, error *err)
{
    entry_path draft = path_in(DRAFTS, to);
    AUTO_FD int held = hold(store, err);
    if (held < 0)
        return false;
    /* A draft of a layer that the store has is thrown away, and need never reach the disk. */
    if (faccessat(store, name, F_OK, 0) < 0) {
        fd_close(&held);
        if (!seal(store, draft.text, err) || (held = hold(store, err)) < 0)
            return false;
        if (renameat(store, draft.text, store, name) < 0 && errno != ENOTEMPTY && errno != EEXIST)
            return error_errno(err, errno, "name the layer");
    }
    memcpy(stack->names[stack->count++], name, LAYER_NAME_SIZE);
    return use(held, to, stack, err);
}

bool layer_store_commit(int store, const folder_name *to, const char *name, layer_stack *stack,
                        error *err)
{
    return (!name || push(store, to, name, stack, err)) &&
           file_remove_tree(store, path_in(DRAFTS, to).text, err);
}

/* {NAME: [GROUP-ID, ...]} for the layers in use. */
static json_t *find_users(int store, error *err)
{
    AUTO_JSON json_t *users = json_object();
    AUTO_DIR DIR *stacks = dir_adopt(file_open_dir(store, STACKS, NULL));
    const char *user = NULL;
    layer_stack stack;
    while (stacks && (user = dir_next(stacks)) && read_stack(dirfd(stacks), user, &stack)) {
        for (size_t i = 0; i < stack.count; i++) {
            if (!json_object_get(users, stack.names[i]))
                json_object_set_new(users, stack.names[i], json_array());
            json_array_append_new(json_object_get(users, stack.names[i]), json_string(user));
        }
    }
    if (stacks ? !user && errno == 0 : errno == ENOENT)
        return TAKE(users);
    error_format_errno(err, errno, "read the lists of layers");
    return NULL;
}

/* Moving them is quick, and removing them then holds nobody up. */
static bool move_unused(int store, const folder_name *folder, error *err)
{
    AUTO_DIR DIR *layers = dir_adopt(hold(store, err));
    if (!layers || !file_remove_tree(store, UNUSED, err) ||
        !file_remove_tree(store, path_in(COPIES, folder).text, err) ||
        !file_remove_tree(store, path_in(STACKS, folder).text, err))
        return false;
    AUTO_JSON json_t *users = find_users(store, err);
    for (const char *name; users && (name = dir_next(layers));) {
        if (strlen(name) != LAYER_NAME_SIZE - 1 || json_object_get(users, name))
            continue;
        AUTO_FREE char *path = xasprintf("%s/%s", path_in(DRAFTS, folder).text, name);
        /* A full disk has no room even for that folder. */
        bool is_moved =
            file_make_parents(store, path, 0700, NULL) && renameat(store, name, store, path) == 0;
        if (!is_moved &&
            !(renameat(store, name, store, UNUSED) == 0 && file_remove_tree(store, UNUSED, NULL)))
            return error_errno(err, errno, "remove a layer");
    }
    return users != NULL;
}

bool layer_store_release(const monitor_config *config, const folder_name *folder, error *err)
{
    if (!store_exists(config))
        return true;
    AUTO_FD int store = layer_store_open(config, err);
    return store >= 0 && move_unused(store, folder, err) &&
           file_remove_tree(store, path_in(DRAFTS, folder).text, err);
}

json_t *layer_store_list(const monitor_config *config, const json_t *request, error *err)
{
    (void)request;
    if (!store_exists(config))
        return json_object();
    AUTO_FD int store = layer_store_open(config, err);
    AUTO_JSON json_t *users = store < 0 ? NULL : find_users(store, err);
    json_t *layers = users ? json_object() : NULL;
    const char *name;
    json_t *names;
    json_object_foreach (users, name, names)
        json_object_set_new(layers, name,
                            json_pack("{sI sO}", "bytes", bytes_of(store, name), "users", names));
    return layers;
}
