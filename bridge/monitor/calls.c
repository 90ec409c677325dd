#include "monitor/calls.h"

#include "ipc/frame.h"
#include "isolation/linux/cgroup.h"
#include "isolation/linux/userns.h"
#include "monitor/copies.h"
#include "monitor/history_reader.h"
#include "monitor/keeper.h"
#include "monitor/layer_store.h"
#include "monitor/storage.h"
#include "monitor/volume_service.h"
#include "protocol/monitor.h"

#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>

enum { MAX_CALL_BYTES = 64 * 1024, CONNECTION_FD = 3 };

static json_t *list_templates(const monitor_config *config, const json_t *request, error *err)
{
    (void)config;
    (void)request;
    (void)err;
    return template_catalog();
}

static json_t *find_template(const monitor_config *config, const json_t *request, error *err)
{
    (void)config;
    const char *name = "";
    char dir[PATH_MAX];
    if (!json_field_string(request, "name", &name, err))
        return NULL;
    if (template_current_dir(name, dir, sizeof dir, NULL))
        return json_pack("{so}", "template_dir", json_from_text(span_of(dir)));
    AUTO_TEMPLATE template *t = template_open(name, err);
    return t ? json_pack("{so}", "template_dir", json_from_text(span_of(template_dir(t)))) : NULL;
}

static json_t *read_manifest(const monitor_config *config, const json_t *request, error *err)
{
    AUTO_TEMPLATE template *t = request_template(config, request, err);
    return t ? json_incref((json_t *)template_manifest(t)) : NULL;
}

/* Init was sent SIGKILL when its shim died; only a freezer can have kept it. */
static json_t *sweep(const monitor_config *config, const json_t *request, error *err)
{
    folder_name name;
    if (!request_folder(request, &name, err))
        return NULL;
    cgroup_layout layout;
    cgroup_layout_find(&layout);
    AUTO_FREE char *cgroup_name = request_cgroup_name(config, &name);
    cgroup *leftover = cgroup_new(&layout, cgroup_name);
    cgroup_remove(leftover);
    cgroup_free(leftover);
    AUTO_FD int shims = request_open(config, SHIMS_FOLDER, NULL);
    unlinkat(shims, name.id, 0);
    return json_object();
}

typedef enum {
    RUN_AT_ONCE,
    RUN_IN_CHILD,
    /* An ordinary user can read what modes forbid only as the root of a user namespace. The
     * child also gets a mount namespace of its own. */
    RUN_AS_OWNER,
} run_mode;

typedef struct {
    const char *name;
    run_mode mode;
    json_t *(*answer)(const monitor_config *config, const json_t *request, error *err);
    /* For a call that answers by itself, with a descriptor. */
    void (*take)(const monitor_config *config, const json_t *request, int connection);
} call;

static const call calls[] = {
    {MONITOR_TEMPLATES, RUN_AT_ONCE, .answer = list_templates},
    {MONITOR_FIND_TEMPLATE, RUN_AT_ONCE, .answer = find_template},
    {MONITOR_MANIFEST, RUN_AT_ONCE, .answer = read_manifest},
    {MONITOR_KEEPER, RUN_IN_CHILD, .take = keeper_start},
    {MONITOR_COPY, RUN_AS_OWNER, .answer = copies_copy},
    {MONITOR_PACK, RUN_AS_OWNER, .take = copies_pack},
    {MONITOR_UNPACK, RUN_AS_OWNER, .take = copies_unpack},
    {MONITOR_HISTORY, RUN_AS_OWNER, .take = history_reader_start},
    {MONITOR_LAYERS, RUN_IN_CHILD, .answer = layer_store_list},
    {MONITOR_FORGET_VARIABLES, RUN_AS_OWNER, .answer = storage_forget_variables},
    {MONITOR_DISK_USAGE, RUN_IN_CHILD, .answer = storage_disk_usage},
    {MONITOR_REMOVE, RUN_IN_CHILD, .answer = storage_remove},
    {MONITOR_SWEEP, RUN_IN_CHILD, .answer = sweep},
    {MONITOR_PACK_VOLUME, RUN_AS_OWNER, .take = copies_pack_volume},
    {MONITOR_UNPACK_VOLUME, RUN_AS_OWNER, .take = copies_unpack_volume},
    {MONITOR_VOLUME, RUN_AS_OWNER, .take = volume_service_start},
};

static void carry_out(const call *c, const monitor_config *config, const json_t *request,
                      int connection)
{
    if (c->take) {
        c->take(config, request, connection);
        return;
    }
    error err = {0};
    AUTO_JSON json_t *result = c->answer(config, request, &err);
    if (result)
        frame_send_json(connection, FRAME_END, result, NULL, NULL);
    else
        frame_send_error(connection, &err);
}

static bool become_owner(const monitor_config *config, error *err)
{
    AUTO_FD int userns = config->is_root ? -1 : userns_new_outer(err);
    if (!config->is_root && (userns < 0 || !userns_enter(userns, err)))
        return false;
    return (unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0) ||
           error_errno(err, errno, "make a mount namespace");
}

/* It dies with the monitor, and so with the server: a new server can start at once. */
static bool carry_out_in_child(const call *c, const monitor_config *config, const json_t *request,
                               int connection, error *err)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid > 0 || error_errno(err, errno, "start a process");
    signal(SIGCHLD, SIG_DFL);
    if (!process_place_fds((int[]){-1, STDERR_FILENO, STDERR_FILENO, connection},
                           CONNECTION_FD + 1))
        _exit(1);
    if (c->mode == RUN_AS_OWNER && !become_owner(config, err))
        frame_send_error(CONNECTION_FD, err);
    else if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0)
        carry_out(c, config, request, CONNECTION_FD);
    _exit(0);
}

static bool dispatch(const monitor_config *config, const json_t *request, int connection,
                     error *err)
{
    const char *name = json_get_string(request, "op");
    for (const call *c = calls; name && c < calls + ARRAY_LEN(calls); c++) {
        if (strcmp(c->name, name) != 0)
            continue;
        if (c->mode != RUN_AT_ONCE)
            return carry_out_in_child(c, config, request, connection, err);
        carry_out(c, config, request, connection);
        return true;
    }
    return error_set(err, ERR_UNSUPPORTED, "the monitor has no such call");
}

void calls_answer(const monitor_config *config, int connection)
{
    error err = {0};
    AUTO_JSON json_t *request = frame_receive_json(connection, MAX_CALL_BYTES, NULL, &err);
    if (!request || !dispatch(config, request, connection, &err))
        frame_send_error(connection, &err);
}
