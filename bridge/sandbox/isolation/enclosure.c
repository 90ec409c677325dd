#include "sandbox/isolation/enclosure.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/string_list.h"
#include "ipc/spawn.h"
#include "sandbox/isolation/census.h"
#include "sandbox/isolation/cgroup.h"
#include "sandbox/isolation/identity.h"
#include "sandbox/isolation/layers.h"
#include "sandbox/isolation/quota.h"
#include "sandbox/isolation/seat.h"
#include "sandbox/isolation/uplink.h"
#include "zygote/call.h"

#include <signal.h>
#include <sys/wait.h>

struct enclosure {
    const realm_seat *seat;
    pid_t init_pid;
    int init_pidfd;
    int proc_dir; /* the sandbox's own */
    uint64_t memory_limit_bytes;
    uint64_t policed_kills;
    cgroup *cgroup;
    int pid_namespace;
    zygote_ticket ticket;
    int early_call; /* to a fork of the zygote that waits for the ticket, or -1 */
    uplink *uplink;
};

const template *realm_seat_template(const realm_seat *seat)
{
    return seat->template;
}

/* Sandboxes take turns through the processors, so that small ones spread over the host. */
static cpu_set_t choose_cpus(const realm_seat *seat, size_t wanted)
{
    size_t available = (size_t)CPU_COUNT(&seat->cpus);
    size_t first = seat->launch_count * wanted % available;
    cpu_set_t chosen;
    CPU_ZERO(&chosen);
    for (size_t cpu = 0, rank = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &seat->cpus) && (rank++ + available - first) % available < wanted)
            CPU_SET(cpu, &chosen);
    }
    return chosen;
}

static bool open_jail(const enclosure *e, const enclosure_spec *spec, jail *j, error *err)
{
    const realm_seat *seat = e->seat;
    AUTO_STRING_LIST char **env = string_list_from_env(spec->env);
    id_range slot = {0, spec->uid_slot * IDENTITY_SLOT_SIZE, IDENTITY_SLOT_SIZE};
    jail_spec init = {
        .ids = seat->has_slots ? slot : (id_range){SPAWN_USER_ID, 0, 1},
        .view.memory_mb = spec->limits.memory_mb,
        /* Files in memory cannot be killed, so they get only half of it. */
        .view.shared_memory_mb = spec->limits.memory_mb / 2,
        .allowance = e->ticket.allowance,
        .user = seat->has_slots ? 0 : SPAWN_USER_ID,
        .capabilities = seat->has_slots ? jail_root_capabilities : 0,
        .argv = (char *[]){PATHS_RUNTIME_MOUNT "/bin/init", NULL},
        .env = env,
        .fds = {{-1, -1, -1, spec->init_listener}, 4},
    };
    if (!seat_describe_jail(seat, &init, err))
        return false;
    AUTO_FD int runtime = init.view.runtime;
    return jail_open(j, &init, err);
}

/* No code of the sandbox has run yet, so these are the namespaces and the /proc that we made. */
static bool open_of_init(pid_t init, const char *name, int *fd, error *err)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/%s", init, name);
    *fd = open(path, O_RDONLY | O_CLOEXEC);
    return *fd >= 0 || error_errno(err, errno, "open init's %s", name);
}

/* The zygote's fork takes longest, so it is asked for as soon as there is a pid namespace. */
static bool start_init(enclosure *e, const enclosure_spec *spec, error *err)
{
    const realm_seat *seat = e->seat;
    AUTO_JAIL jail j = {.line = -1};
    if (!open_jail(e, spec, &j, err) || !open_of_init(j.inmate, "ns/pid", &e->pid_namespace, err))
        return false;
    e->early_call = zygote_call_fork(seat->zygote, e->pid_namespace, NULL);
    if (!cgroup_create(e->cgroup, &spec->limits, &e->ticket.cgroups, err))
        return false;
    AUTO_FD int root = layers_open_overlay(template_root(seat->template), spec->dir,
                                           seat_host_ids(seat, spec->uid_slot), err);
    if (root < 0 || !jail_run(&j, root, &e->ticket.cgroups, err))
        return false;
    e->init_pid = j.inmate;
    e->init_pidfd = process_open(e->init_pid);
    return true;
}

static bool open_namespaces(enclosure *e, error *err)
{
    static const char *const names[ZYGOTE_NS_COUNT] = {
        [ZYGOTE_NS_MOUNT] = "ns/mnt", [ZYGOTE_NS_NET] = "ns/net",   [ZYGOTE_NS_IPC] = "ns/ipc",
        [ZYGOTE_NS_UTS] = "ns/uts",   [ZYGOTE_NS_USER] = "ns/user",
    };
    for (size_t i = 0; i < ZYGOTE_NS_COUNT; i++) {
        if (!open_of_init(e->init_pid, names[i], &e->ticket.namespaces[i], err))
            return false;
    }
    return open_of_init(e->init_pid, "root/proc", &e->proc_dir, err);
}

/* The supervisor watches the disk limit itself. The quota stops what is written between two looks,
 * and leaves room for the checkpoints and the log that share the folder. */
static uint64_t quota_bytes(const sandbox_limits *limits)
{
    return ((uint64_t)limits->disk_mb + 2 * (uint64_t)limits->memory_mb) * MIB + 2 * GIB;
}

static bool check_spec(const realm_seat *seat, const enclosure_spec *spec, error *err)
{
    if (seat->has_slots && (spec->uid_slot == 0 || spec->uid_slot >= IDENTITY_SLOT_COUNT))
        return error_set(err, ERR_INTERNAL, "uid slot %u is out of range", spec->uid_slot);
    if (view_shows(spec->dir))
        return error_set(err, ERR_UNSUPPORTED,
                         "the state folder lies in a system folder that sandboxes can read; choose "
                         "another with --state-dir");
    return true;
}

enclosure *enclosure_start(const realm_seat *seat, const enclosure_spec *spec, error *err)
{
    enclosure *e = xalloc(sizeof *e);
    *e = (enclosure){
        .seat = seat,
        .init_pidfd = -1,
        .proc_dir = -1,
        .pid_namespace = -1,
        .early_call = -1,
        .ticket = zygote_ticket_for(
            (allowance){choose_cpus(seat, spec->limits.cpu_count), spec->limits.max_processes}),
        .memory_limit_bytes = (uint64_t)spec->limits.memory_mb * MIB,
        .cgroup = cgroup_new(&seat->cgroups, spec->id),
    };
    quota_limit(spec->dir, quota_bytes(&spec->limits));
    if (check_spec(seat, spec, err) && start_init(e, spec, err) && open_namespaces(e, err) &&
        (e->uplink = uplink_new(e->ticket.namespaces[ZYGOTE_NS_NET], spec->network, err)))
        return e;
    error_wrap(err, "isolate the sandbox");
    enclosure_free(e);
    return NULL;
}

bool enclosure_complete(enclosure *e, error *err)
{
    fd_close(&e->early_call);
    return uplink_connect(e->uplink, err) || error_wrap(err, "isolate the sandbox");
}

void enclosure_free(enclosure *e)
{
    if (!e)
        return;
    if (e->init_pid > 0) {
        kill(e->init_pid, SIGKILL);
        /* Under v1 a frozen process does not die. */
        if (cgroup_does(e->cgroup, CGROUP_FREEZER))
            cgroup_freeze(e->cgroup, false, NULL);
        TEMP_FAILURE_RETRY(waitpid(e->init_pid, NULL, 0));
    }
    uplink_free(e->uplink);
    cgroup_remove(e->cgroup);
    cgroup_free(e->cgroup);
    zygote_ticket_release(&e->ticket);
    fd_close(&e->early_call);
    fd_close(&e->pid_namespace);
    fd_close(&e->proc_dir);
    fd_close(&e->init_pidfd);
    free(e);
}

int enclosure_pidfd(const enclosure *e)
{
    return e->init_pidfd;
}

int enclosure_call_zygote(enclosure *e, error *err)
{
    AUTO_FD int call = e->early_call >= 0
                           ? TAKE_FD(e->early_call)
                           : zygote_call_fork(e->seat->zygote, e->pid_namespace, err);
    return call >= 0 && zygote_call_admit(call, &e->ticket, err) ? TAKE_FD(call) : -1;
}

bool enclosure_freeze(enclosure *e, bool frozen, error *err)
{
    return cgroup_does(e->cgroup, CGROUP_FREEZER) ? cgroup_freeze(e->cgroup, frozen, err)
                                                  : census_freeze(e->proc_dir, frozen, err);
}

bool enclosure_set_network(enclosure *e, const json_t *network, error *err)
{
    return uplink_set_policy(e->uplink, network, err);
}

void enclosure_read_usage(enclosure *e, enclosure_usage *usage)
{
    *usage = (enclosure_usage){.cpu_ns = enclosure_cpu_ns(e)};
    if (enclosure_needs_policing(e)) {
        usage->memory_bytes = census_memory_bytes(e->proc_dir);
    } else {
        usage->memory_bytes = cgroup_memory_bytes(e->cgroup);
        usage->cache_bytes = cgroup_cache_bytes(e->cgroup);
    }
}

uint64_t enclosure_cpu_ns(const enclosure *e)
{
    return cgroup_does(e->cgroup, CGROUP_CPU_TIME) ? cgroup_cpu_ns(e->cgroup)
                                                   : census_cpu_ns(e->proc_dir);
}

uint64_t enclosure_oom_kills(const enclosure *e)
{
    return enclosure_needs_policing(e) ? e->policed_kills : cgroup_oom_kills(e->cgroup);
}

void enclosure_kill_processes(enclosure *e)
{
    if (!census_kill_all(e->proc_dir))
        process_signal(e->init_pidfd, SIGKILL);
}

enclosure_probe enclosure_get_probe(const enclosure *e)
{
    return (enclosure_probe){e->proc_dir};
}

uint64_t enclosure_unlinked_bytes(enclosure_probe probe, uint64_t *init_bytes)
{
    return census_unlinked_bytes(probe.proc_dir, init_bytes);
}

bool enclosure_needs_policing(const enclosure *e)
{
    return !cgroup_does(e->cgroup, CGROUP_MEMORY);
}

void enclosure_police_memory(enclosure *e)
{
    e->policed_kills += census_enforce_memory(e->proc_dir, e->memory_limit_bytes);
}
