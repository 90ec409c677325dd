#include "monitor/gvisor.h"

#include "base/alloc.h"
#include "base/disk_usage.h"
#include "base/file.h"
#include "base/log.h"
#include "ipc/unix_socket.h"
#include "isolation/identity.h"
#include "isolation/linux/counters.h"
#include "isolation/linux/mounts.h"
#include "monitor/gvisor_root.h"
#include "protocol/gvisor.h"
#include "protocol/monitor.h"
#include "templates/layered_image.h"

#include <signal.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

/* gVisor's own threads; and for each of its processes, these and one per processor. */
enum { OWN_TASKS = 512, TASKS_PER_PROCESS = 3 };

/* It keeps a thousand open for each mount, and hangs if it runs out as it boots. */
enum { LEAST_OPEN_FILES = 8192 };

typedef struct {
    pid_t pid;
    int control;
} runner;

static bool await_answer(int control, error *err)
{
    return gvisor_await_answer(control, GVISOR_PROGRAM " has ended; see " MONITOR_LOG, err);
}

/* Consumes the request. */
static bool call(int control, json_t *request, error *err)
{
    AUTO_JSON json_t *owned = request;
    return frame_send_json(control, FRAME_JSON, request, NULL, err) && await_answer(control, err);
}

static bool run(const keeper_setup *setup, const gvisor_root *root, process_limits limits,
                const fd_list *cgroups, runner *out, error *err)
{
    AUTO_FD int theirs = -1;
    AUTO_FREE char *program = xasprintf("/proc/self/fd/%d", GVISOR_SELF_FD);
    container_spec spec = {
        .ids = {0, root->ids.outside - IDENTITY_FIRST_ID, IDENTITY_HELPER_ID},
        .shares_network = true, /* until its first act */
        .mounts = {.shared_memory_mb = 1,
                   .shows_all_of_proc = true,
                   .extras = root->mounts,
                   .extra_count = root->count},
        .process_limits = limits,
        .capabilities = UINT64_MAX,
        .argv = (char *[]){program, NULL},
        .env = (char *[]){NULL},
    };
    if (!unix_socket_pair(&out->control, &theirs, err) ||
        !keeper_setup_describe_container(setup, &spec, err))
        return false;
    AUTO_FD int runtime = spec.mounts.runtime;
    spec.mounts.borrows_host = false;
    /* gVisor filters its own system calls, and needs some that no sandbox may make. */
    spec.filter = SPAN("");
    spec.fds = (fd_list){{-1, -1, STDERR_FILENO, [GVISOR_CONTROL_FD] = theirs,
                          [GVISOR_SUPERVISOR_FD] = setup->supervisor_program,
                          [GVISOR_SELF_FD] = setup->gvisor_program},
                         GVISOR_FD_COUNT};
    AUTO_CONTAINER container c = {.line = -1};
    if (!container_open(&c, &spec, err) || !container_run(&c, root->root, cgroups, err))
        return false;
    out->pid = c.child;
    fd_close(&theirs);
    return await_answer(out->control, err);
}

static json_t *describe_start(const keeper_setup *setup, const start_request *request)
{
    return json_pack("{sO so ss}", "manifest", template_manifest(setup->template), "limits",
                     sandbox_limits_to_json(&request->limits), "platform", request->platform);
}

static bool uses_kvm(const start_request *request)
{
    return strcmp(request->platform, "kvm") == 0;
}

static bool save_template(const instance *inst, const start_request *request, const char *store,
                          error *err)
{
    const keeper_setup *setup = inst->setup;
    AUTO_GVISOR_ROOT gvisor_root root = {.root = -1};
    runner r = {0, -1};
    bool is_saved =
        gvisor_root_open(&root, setup, 0, uses_kvm(request), err) &&
        gvisor_root_add(&root, GVISOR_STORE, mounts_open_shifted(store, root.ids, err), err) &&
        run(setup, &root,
            (process_limits){inst->target.process_limits.cpus, .max_processes = UINT32_MAX},
            &setup->zygote_members, &r, err) &&
        call(r.control, describe_start(setup, request), err);
    fd_close(&r.control);
    if (r.pid > 0 && kill(r.pid, SIGKILL) == 0)
        TEMP_FAILURE_RETRY(waitpid(r.pid, NULL, 0));
    return is_saved;
}

/* Saved memory has the number of processors in it. Without a snapshot, a sandbox boots. */
static bool add_snapshot(const instance *inst, const start_request *request, gvisor_root *root,
                         error *err)
{
    AUTO_FREE char *store =
        xasprintf(KEEPER_SNAPSHOTS_DIR "/%d", CPU_COUNT(&inst->target.process_limits.cpus));
    AUTO_FD int lock =
        mkdir(store, 0) == 0 || errno == EEXIST ? file_open_dir(AT_FDCWD, store, err) : -1;
    if (lock < 0 || fchmod(lock, 0755) < 0 || flock(lock, LOCK_EX) < 0)
        return error_errno(err, errno, "open the template's snapshot");
    error cause;
    if (faccessat(lock, MEMORY_FOLDER, F_OK, 0) < 0 && !save_template(inst, request, store, &cause))
        log_warning("template_not_saved", "cause", cause.message);
    return gvisor_root_add(root, GVISOR_SNAPSHOT, mounts_open_read_only(store, err), err);
}

static int open_store(const instance *inst, error *err)
{
    return file_make_dirs(inst->dir, GVISOR_FOLDER, 0700, err)
               ? file_open_dir_beneath(inst->dir, GVISOR_FOLDER, err)
               : -1;
}

/* What the guest's root writes in the sandbox's folder belongs to the bridge's user. */
static bool add_files(instance *inst, const start_request *request, gvisor_root *root, error *err)
{
    const keeper_setup *setup = inst->setup;
    id_range owner = {0, root->ids.outside, 1};
    AUTO_MOUNT_SOURCES mount_sources sources = {.written = &inst->volumes};
    AUTO_FD int store = open_store(inst, err);
    if (store < 0 || !mount_sources_open(&sources, setup, request, err) ||
        !gvisor_root_add(root, GVISOR_GUEST GUEST_SANDBOX,
                         instance_open_root(inst, request, &sources, err), err) ||
        (template_borrows_host(setup->template) && !layered_image_is_in(request->env) &&
         !gvisor_root_borrow_host(root, GVISOR_GUEST GUEST_SANDBOX, err)) ||
        !gvisor_root_add(root, GVISOR_GUEST GUEST_FOLDER,
                         mounts_open_owned_by(inst->dir, owner, err), err) ||
        !gvisor_root_add(root, GVISOR_STORE, mounts_open_owned_by(store, owner, err), err))
        return false;
    json_t *paths = json_array();
    inst->gvisor_start = describe_start(setup, request);
    json_object_update_new(inst->gvisor_start,
                           json_pack("{sO* so}", "env", request->env, "mounts", paths));
    for (size_t i = 0; i < sources.count; i++) {
        extra_mount *source = &sources.extras[i];
        AUTO_FREE char *path = xasprintf(GVISOR_GUEST GUEST_MOUNTS "/%zu", i);
        json_array_append_new(paths, json_string(source->path));
        if (!gvisor_root_add(root, path, TAKE_FD(source->tree), err))
            return false;
        memcpy(root->mounts[root->count - 1].hidden, source->hidden, sizeof source->hidden);
    }
    return true;
}

static sandbox_limits limits_with_gvisor(const instance *inst, sandbox_limits limits)
{
    uint64_t each = TASKS_PER_PROCESS + (uint64_t)CPU_COUNT(&inst->target.process_limits.cpus);
    limits.memory_mb += GVISOR_EXTRA_MEMORY_MB;
    limits.max_processes = (uint32_t)MIN(OWN_TASKS + limits.max_processes * each, 4 * MIB);
    return limits;
}

static bool check_host(const instance *inst, error *err)
{
    const monitor_config *config = inst->setup->config;
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_max < LEAST_OPEN_FILES)
        return error_set(err, ERR_UNSUPPORTED,
                         "gVisor needs %d open files: raise the bridge's `ulimit -Hn`",
                         LEAST_OPEN_FILES);
    if (!config->is_root || !config->has_disk_images || !cgroup_does(inst->cgroup, CGROUP_MEMORY))
        return error_set(err, ERR_UNSUPPORTED,
                         "gVisor needs a bridge that runs as root, with cgroups and loop devices, "
                         "which hold its limits from outside");
    return true;
}

bool gvisor_start(instance *inst, const start_request *request, error *err)
{
    if (!check_host(inst, err))
        return false;
    sandbox_limits limits = limits_with_gvisor(inst, request->limits);
    inst->target.process_limits.max_processes = limits.max_processes;
    inst->target.process_limits.allows_openat2 = true;
    AUTO_GVISOR_ROOT gvisor_root root = {.root = -1};
    runner r = {0, -1};
    bool is_running =
        gvisor_root_open(&root, inst->setup, request->folder.uid_slot, uses_kvm(request), err) &&
        add_snapshot(inst, request, &root, err) && add_files(inst, request, &root, err) &&
        cgroup_create(inst->cgroup, &limits, &inst->target.cgroups, err) &&
        run(inst->setup, &root, inst->target.process_limits, &inst->target.cgroups, &r, err);
    inst->gvisor = r.control;
    inst->init_pid = r.pid;
    return is_running && instance_hold_init(inst, err);
}

bool gvisor_launch(instance *inst, int connection, error *err)
{
    AUTO_JSON json_t *start = TAKE(inst->gvisor_start);
    return frame_send_json(inst->gvisor, FRAME_JSON, start, &(fd_list){{connection}, 1}, err);
}

bool gvisor_freeze(const instance *inst, bool frozen, error *err)
{
    return call(inst->gvisor, json_pack("{ss sb}", "op", SHIM_FREEZE, "frozen", frozen), err);
}

bool gvisor_save(const instance *inst, error *err)
{
    uint64_t cache_bytes = cgroup_cache_bytes(inst->cgroup);
    uint64_t all_bytes = cgroup_memory_bytes(inst->cgroup);
    return disk_check_room(inst->dir, all_bytes - MIN(cache_bytes, all_bytes), err) &&
           call(inst->gvisor, json_pack("{ss}", "op", SHIM_SAVE), err);
}

void gvisor_note_end(const instance *inst)
{
    if (counters_read_open(inst->oom_events, OOM_KILLS_KEY) == 0)
        return;
    AUTO_FD int store = open_store(inst, NULL);
    mknodat(store, GVISOR_OOM_MARK, S_IFREG | 0600, 0);
}
