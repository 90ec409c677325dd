#include "monitor/instance.h"

#include "base/alloc.h"
#include "base/disk_usage.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/string_list.h"
#include "ipc/spawn.h"
#include "ipc/unix_socket.h"
#include "isolation/identity.h"
#include "isolation/linux/procfs.h"
#include "monitor/layer_view.h"
#include "protocol/init.h"
#include "protocol/supervisor.h"
#include "templates/layered_image.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>

/* Sandboxes take turns through the processors, so that small ones spread over the host. */
static cpu_set_t choose_cpus(const keeper_setup *setup, size_t wanted)
{
    size_t available = (size_t)CPU_COUNT(&setup->cpus);
    size_t first = setup->start_count * wanted % available;
    cpu_set_t chosen;
    CPU_ZERO(&chosen);
    for (size_t cpu = 0, rank = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &setup->cpus) && (rank++ + available - first) % available < wanted)
            CPU_SET(cpu, &chosen);
    }
    return chosen;
}

static bool open_container(const instance *inst, const start_request *request,
                           const mount_sources *sources, container *c, error *err)
{
    const keeper_setup *setup = inst->setup;
    bool is_root = setup->config->is_root;
    AUTO_FD int listener = unix_socket_listen(inst->dir, INIT_SOCKET_NAME, err);
    AUTO_JSON json_t *variables = layered_image_environment(setup->template, request->env);
    AUTO_STRING_LIST char **env = string_list_from_env(variables);
    id_range slot = {0, request->folder.uid_slot * IDENTITY_SLOT_SIZE, IDENTITY_HELPER_ID};
    container_spec init = {
        .ids = is_root ? slot : (id_range){SPAWN_USER_ID, 0, 1},
        .mounts.memory_mb = request->limits.memory_mb,
        /* Files in memory cannot be killed, so they get only half of it. */
        .mounts.shared_memory_mb = request->limits.memory_mb / 2,
        .mounts.extras = sources->extras,
        .mounts.extra_count = sources->count,
        .process_limits = inst->target.process_limits,
        .user = is_root ? 0 : SPAWN_USER_ID,
        .capabilities = is_root ? CONTAINER_ROOT_CAPABILITIES : 0,
        .argv = (char *[]){PATHS_RUNTIME_MOUNT "/bin/init", NULL},
        .env = env,
        .fds = {{-1, -1, -1, listener}, INIT_LISTENER_FD + 1},
    };
    if (listener < 0 || !keeper_setup_describe_container(setup, &init, err))
        return false;
    AUTO_FD int runtime = init.mounts.runtime;
    init.mounts.borrows_host &= !layered_image_is_in(request->env);
    return container_open(c, &init, err);
}

/* No code of the sandbox has run yet, so these are the namespaces and the /proc that we made. */
static bool open_of_init(pid_t init, const char *name, int *fd, error *err)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/%s", init, name);
    *fd = open(path, O_RDONLY | O_CLOEXEC);
    return *fd >= 0 || error_errno(err, errno, "open init's %s", name);
}

int instance_open_root(instance *inst, const start_request *request, const mount_sources *sources,
                       error *err)
{
    const keeper_setup *setup = inst->setup;
    if (!disk_mount(&inst->disk, setup, request, inst->dir, err))
        return -1;
    id_range ids = keeper_setup_host_ids(setup, request->folder.uid_slot);
    int overlay = layer_view_mount_root(setup->config, setup->template, &request->folder, inst->dir,
                                        inst->disk.folders[DISK_FILES], err);
    AUTO_FD int root = disk_complete_root(&inst->disk, overlay, ids, err);
    return root >= 0 && volume_set_reserve(&inst->volumes, &inst->disk.reserve, err) &&
                   mount_sources_make_points(sources, root, err)
               ? TAKE_FD(root)
               : -1;
}

/* The zygote's fork takes longest, so it is asked for as soon as there is a pid namespace. */
static bool start_init(instance *inst, const start_request *request, error *err)
{
    const keeper_setup *setup = inst->setup;
    AUTO_CONTAINER container c = {.line = -1};
    AUTO_MOUNT_SOURCES mount_sources sources = {.written = &inst->volumes};
    if (!mount_sources_open(&sources, setup, request, err) ||
        !open_container(inst, request, &sources, &c, err) ||
        !open_of_init(c.child, "ns/pid", &inst->pid_namespace, err))
        return false;
    inst->early_fork = zygote_call_fork(setup->kernel_zygote, inst->pid_namespace, NULL, NULL);
    AUTO_FD int root = cgroup_create(inst->cgroup, &request->limits, &inst->target.cgroups, err)
                           ? instance_open_root(inst, request, &sources, err)
                           : -1;
    if (root < 0 || !container_run(&c, root, &inst->target.cgroups, err))
        return false;
    inst->init_pid = c.child;
    return true;
}

static bool open_namespaces(instance *inst, error *err)
{
    static const char *const names[ZYGOTE_NS_COUNT] = {
        [ZYGOTE_NS_MOUNT] = "ns/mnt", [ZYGOTE_NS_NET] = "ns/net",   [ZYGOTE_NS_IPC] = "ns/ipc",
        [ZYGOTE_NS_UTS] = "ns/uts",   [ZYGOTE_NS_USER] = "ns/user",
    };
    for (size_t i = 0; i < ZYGOTE_NS_COUNT; i++) {
        if (!open_of_init(inst->init_pid, names[i], &inst->target.namespaces[i], err))
            return false;
    }
    return open_of_init(inst->init_pid, "root/proc", &inst->proc_dir, err);
}

static bool open_oom_events(instance *inst, error *err)
{
    inst->oom_events = cgroup_does(inst->cgroup, CGROUP_MEMORY)
                           ? cgroup_open_oom_events(inst->cgroup)
                           : memfd_create("oom", MFD_CLOEXEC);
    return inst->oom_events >= 0 || error_errno(err, errno, "count out-of-memory kills");
}

bool instance_hold_init(instance *inst, error *err)
{
    inst->init_pidfd = process_open(inst->init_pid);
    return open_namespaces(inst, err) && open_oom_events(inst, err);
}

void instance_prepare(instance *inst, const keeper_setup *setup, const start_request *request,
                      int dir)
{
    AUTO_FREE char *cgroup_name = request_cgroup_name(setup->config, &request->folder);
    const sandbox_limits *limits = &request->limits;
    *inst = (instance){
        .setup = setup,
        .dir = dir,
        .proc_dir = -1,
        .early_fork = -1,
        .oom_events = -1,
        .gvisor = -1,
        .target = zygote_target_for(
            (process_limits){choose_cpus(setup, limits->cpu_count), limits->max_processes,
                             .forbids_set_id = mount_sources_write_to_host(request)}),
        .memory_limit_bytes = (uint64_t)limits->memory_mb * MIB,
        .cgroup = cgroup_new(&setup->cgroups, cgroup_name),
    };
}

bool instance_start(instance *inst, const start_request *request, error *err)
{
    return start_init(inst, request, err) && instance_hold_init(inst, err);
}

void instance_end(instance *inst)
{
    fd_close(&inst->early_fork);
    if (inst->init_pid > 0) {
        kill(inst->init_pid, SIGKILL);
        /* Under v1 a frozen process does not die. */
        if (cgroup_does(inst->cgroup, CGROUP_FREEZER))
            cgroup_freeze(inst->cgroup, false, NULL);
        TEMP_FAILURE_RETRY(waitpid(inst->init_pid, NULL, 0));
    }
    zygote_target_release(&inst->target);
    fd_close(&inst->proc_dir);
    host_reserve_release(&inst->disk.reserve);
}

int instance_fork_kernel(instance *inst, const branch_key *key)
{
    AUTO_FD int call =
        inst->early_fork >= 0 && !key
            ? TAKE_FD(inst->early_fork)
            : zygote_call_fork(inst->setup->kernel_zygote, inst->pid_namespace, key, NULL);
    return call >= 0 && zygote_call_admit(call, &inst->target, NULL) ? TAKE_FD(call) : -1;
}

bool instance_freeze(instance *inst, bool frozen, error *err)
{
    return cgroup_does(inst->cgroup, CGROUP_FREEZER) ? cgroup_freeze(inst->cgroup, frozen, err)
                                                     : procfs_freeze(inst->proc_dir, frozen, err);
}

void instance_kill_processes(instance *inst)
{
    if (!procfs_kill_all(inst->proc_dir))
        process_signal(inst->init_pidfd, SIGKILL);
}

uint64_t instance_cpu_ns(const instance *inst)
{
    return cgroup_does(inst->cgroup, CGROUP_CPU_TIME) ? cgroup_cpu_ns(inst->cgroup)
                                                      : procfs_cpu_ns(inst->proc_dir);
}

disk_measurement instance_measure_disk(const instance *inst)
{
    if (inst->disk.has_images)
        return (disk_measurement){.total_bytes = disk_used_bytes(&inst->disk)};
    /* In this order, a checkpoint that grows meanwhile is charged for at most that growth. */
    disk_measurement m = {.checkpoint_bytes = disk_usage_of(inst->dir, "files" GUEST_CHECKPOINTS)};
    m.total_bytes = disk_usage_of(inst->dir, "files");
    m.unlinked_bytes = procfs_unlinked_bytes(inst->proc_dir, &m.upload_bytes);
    m.total_bytes += m.unlinked_bytes;
    uint64_t after = disk_usage_of(inst->dir, "files" GUEST_CHECKPOINTS);
    m.checkpoint_bytes = MAX(m.checkpoint_bytes, after);
    m.volume_room_bytes = volume_set_room_bytes(&inst->volumes);
    return m;
}

void instance_police_memory(instance *inst, uint64_t helper_bytes)
{
    uint64_t left_bytes = inst->memory_limit_bytes - MIN(helper_bytes, inst->memory_limit_bytes);
    if (!procfs_enforce_memory(inst->proc_dir, left_bytes))
        return;
    lseek(inst->oom_events, 0, SEEK_SET);
    dprintf(inst->oom_events, OOM_KILLS_KEY "%" PRIu64 "\n", ++inst->policed_kills);
}
