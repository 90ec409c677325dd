#include "monitor/copies.h"

#include "base/disk_usage.h"
#include "base/file.h"
#include "ipc/frame.h"
#include "monitor/disk.h"
#include "monitor/layer_build.h"
#include "monitor/saved_state.h"
#include "monitor/storage.h"
#include "monitor/volume.h"
#include "protocol/monitor.h"
#include "protocol/supervisor.h"

#include <sys/file.h>
#include <sys/stat.h>

/* The folder that a request names. */
typedef struct {
    template *template;
    folder_name name;
    layer_view view;
    int dir;
    int writable; /* what holds its files/; -1 if its layers are all that it has */
} subject;

#define AUTO_SUBJECT AUTO(subject_release)

static void subject_release(subject *s)
{
    template_free(s->template);
    fd_close(&s->view.store);
    fd_close(&s->dir);
    fd_close(&s->writable);
}

static bool subject_read(subject *s, const monitor_config *config, const json_t *request,
                         error *err)
{
    *s = (subject){.view = {config, .store = -1}, .dir = -1, .writable = -1};
    if (!request_folder(request, &s->name, err))
        return false;
    s->view.slot = s->name.uid_slot;
    s->view.template = s->template = request_template(config, request, err);
    return s->template && (s->view.store = layer_store_open(config, err)) >= 0;
}

static bool mark(int dir, const layer_stack *stack, error *err)
{
    return stack->count == 0 || mknodat(dir, LAYER_MARK, S_IFREG | 0600, 0) == 0 ||
           error_errno(err, errno, "make the file " LAYER_MARK);
}

static int start_packing(archiver *a, const subject *s, const layer_stack *base, bool files_only,
                         error *err)
{
    return layer_build_pack(a, &s->view, s->writable, base,
                            files_only || !file_exists(s->dir, SUPERVISOR_CONTEXTS_FILE), err);
}

/* Gives `to` a stack that shows what the source does, and leaves that in *stack. */
static bool save(const subject *s, const folder_name *to, bool files_only, layer_stack *stack,
                 error *err)
{
    layer_view made = s->view;
    archiver packer;
    int stream = layer_store_take_base(made.store, &s->name, to, &made.stack, err)
                     ? start_packing(&packer, s, &made.stack, files_only, err)
                     : -1;
    if (stream < 0)
        return false;
    bool is_made = layer_build_unpack(&made, to, stream, INT64_MAX, err);
    close(stream);
    error cause;
    if (!archiver_finish(&packer, &cause) && !is_made && cause.code != ERR_UNAVAILABLE)
        *err = cause;
    *stack = made.stack;
    return is_made;
}

/* A snapshot of 0.2.0 has files of its own, which become a layer when it is first used. */
static bool load_snapshot(subject *s, error *err)
{
    if (flock(s->dir, LOCK_EX) < 0)
        return error_errno(err, errno, "lock the snapshot");
    if (!layer_view_load(&s->view, &s->name, s->dir, err))
        return false;
    if (s->view.stack.count == 0 && file_exists(s->dir, "files")) {
        subject old = *s;
        old.writable = s->dir;
        if (!save(&old, &s->name, false, &s->view.stack, err) ||
            !layer_store_sync(s->view.store, err) || !mark(s->dir, &s->view.stack, err) ||
            !file_remove_tree(s->dir, "files", err))
            return false;
    }
    flock(s->dir, LOCK_UN);
    return true;
}

static bool load(subject *s, error *err)
{
    if ((s->dir = request_open(s->view.config, s->name.path, err)) < 0)
        return false;
    if (span_starts_with(span_of(s->name.path), SNAPSHOTS_FOLDER))
        return load_snapshot(s, err);
    return layer_view_load(&s->view, &s->name, s->dir, err) &&
           (s->writable = disk_open(s->dir, err)) >= 0;
}

static int make_folder(const subject *s, const folder_name *name, error *err)
{
    AUTO_FD int dir = storage_make_folder(s->view.config, name, err);
    return dir >= 0 && disk_check_room(dir, 0, err) &&
                   storage_pin(s->view.config, name, s->template, err)
               ? TAKE_FD(dir)
               : -1;
}

json_t *copies_copy(const monitor_config *config, const json_t *request, error *err)
{
    AUTO_SUBJECT subject s;
    if (!subject_read(&s, config, request, err) || !load(&s, err))
        return NULL;
    bool files_only = json_is_true(json_object_get(request, "files_only"));
    layer_stack stack = s.view.stack;
    size_t i;
    const json_t *target;
    json_array_foreach (json_object_get(request, "to"), i, target) {
        folder_name to;
        AUTO_FD int dir = request_folder(target, &to, err) ? make_folder(&s, &to, err) : -1;
        bool saves = i == 0 && s.writable >= 0;
        if (dir < 0 ||
            !(saves ? save(&s, &to, files_only, &stack, err)
                    : layer_store_write_stack(s.view.store, &to, &stack, err)) ||
            !mark(dir, &stack, err) || !(files_only || saved_state_copy(s.dir, dir, err)))
            return NULL;
        if (saves)
            layer_store_note_copy(s.view.store, &s.name, &stack);
    }
    return layer_store_sync(s.view.store, err) ? json_object() : NULL;
}

static bool hand_over(int connection, int pipe_end, error *err)
{
    AUTO_FD int owned = pipe_end;
    return frame_send_json(connection, FRAME_JSON, NULL, &(fd_list){{pipe_end}, 1}, err);
}

static void conclude(int connection, bool is_done, const error *err)
{
    if (is_done)
        frame_send_json(connection, FRAME_END, NULL, NULL, NULL);
    else
        frame_send_error(connection, err);
}

void copies_pack(const monitor_config *config, const json_t *request, int connection)
{
    error err = {0};
    AUTO_SUBJECT subject s;
    archiver packer;
    int stream = subject_read(&s, config, request, &err) && load(&s, &err)
                     ? start_packing(&packer, &s, &(layer_stack){0}, false, &err)
                     : -1;
    conclude(connection,
             stream >= 0 && hand_over(connection, stream, &err) && archiver_finish(&packer, &err),
             &err);
}

static bool unpack(subject *s, const json_t *request, int connection, error *err)
{
    int64_t max_bytes = 0;
    AUTO_FD int reading = -1;
    int writing;
    return json_field_integer(request, "max_bytes", 0, INT64_MAX, &max_bytes, err) &&
           (s->dir = make_folder(s, &s->name, err)) >= 0 &&
           layer_build_pipe(&reading, &writing, err) && hand_over(connection, writing, err) &&
           layer_build_unpack(&s->view, &s->name, reading, max_bytes, err) &&
           mark(s->dir, &s->view.stack, err) && layer_store_sync(s->view.store, err);
}

void copies_unpack(const monitor_config *config, const json_t *request, int connection)
{
    error err = {0};
    AUTO_SUBJECT subject s;
    conclude(connection,
             subject_read(&s, config, request, &err) && unpack(&s, request, connection, &err),
             &err);
}

static bool pack_volume(const monitor_config *config, const json_t *request, int connection,
                        error *err)
{
    volume_name name;
    AUTO_FD int tree =
        volume_read_name(request, &name, err) ? volume_open(config, &name, 0, NULL, err) : -1;
    AUTO_FD int empty = archiver_open_empty();
    AUTO_FD int writing = -1;
    int reading;
    archiver packer;
    return tree >= 0 && (empty >= 0 || error_errno(err, errno, "mount an empty folder")) &&
           layer_build_pipe(&reading, &writing, err) && hand_over(connection, reading, err) &&
           archiver_pack(&packer, config, 0, (archiver_fds){tree, writing, empty}, false, err) &&
           archiver_finish(&packer, err);
}

void copies_pack_volume(const monitor_config *config, const json_t *request, int connection)
{
    error err = {0};
    conclude(connection, pack_volume(config, request, connection, &err), &err);
}

static bool unpack_volume(const monitor_config *config, const json_t *request, int connection,
                          host_reserve *reserve, error *err)
{
    volume_name name;
    volume_set written = {0};
    AUTO_FD int tree =
        volume_read_name(request, &name, err) ? volume_open(config, &name, 0, &written, err) : -1;
    AUTO_FD int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    AUTO_FD int reading = -1;
    int writing;
    archiver unpacker;
    /* The archive counts a small file for more than the volume may have. */
    if (tree < 0 || !volume_set_reserve(&written, reserve, err) ||
        !layer_build_pipe(&reading, &writing, err) || !hand_over(connection, writing, err) ||
        !archiver_unpack(&unpacker, config, 0, (archiver_fds){tree, reading, null},
                         2 * (int64_t)name.size_mb * (int64_t)MIB, err))
        return false;
    AUTO_FD int pidfd = process_open(unpacker.pid);
    while (pidfd >= 0 && !process_await(pidfd, host_reserve_keep(reserve)))
        ;
    AUTO_FD int top = file_open_dir(tree, ".", NULL);
    return archiver_finish(&unpacker, err) &&
           (syncfs(top) == 0 || error_errno(err, errno, "sync the volume"));
}

void copies_unpack_volume(const monitor_config *config, const json_t *request, int connection)
{
    error err = {0};
    host_reserve reserve = {.dirty = config->dirty_table};
    bool is_done = unpack_volume(config, request, connection, &reserve, &err);
    host_reserve_release(&reserve);
    conclude(connection, is_done, &err);
}
