#include "builder/build_container.h"

#include "base/alloc.h"
#include "base/number.h"
#include "base/paths.h"
#include "ipc/spawn.h"
#include "ipc/unix_socket.h"
#include "isolation/identity.h"
#include "isolation/linux/cgroup.h"
#include "isolation/linux/container.h"
#include "isolation/linux/mounts.h"
#include "isolation/linux/own_cgroups.h"
#include "isolation/linux/syscall_filter.h"

#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { MAX_PROCESSES = 8192, SHARED_MEMORY_MB = 1024 };

static const char *const name_files[] = {"/etc/resolv.conf", "/etc/hosts"};

static bool is_regular_file(const char *root, const char *path)
{
    AUTO_FREE char *whole = xasprintf("%s%s", root, path);
    struct stat found;
    return lstat(whole, &found) == 0 && S_ISREG(found.st_mode);
}

static bool open_extras(const build_container_step *step, mount_plan *v, error *err)
{
    extra_mount *extras = xalloc((step->input_count + ARRAY_LEN(name_files)) * sizeof *extras);
    v->extras = extras;
    for (size_t i = 0; i < step->input_count; i++) {
        extras[v->extra_count++] =
            (extra_mount){mounts_open_read_only(step->inputs[i].host_path, err),
                          .path = xasprintf("/dev/build/%s", step->inputs[i].name)};
        if (extras[i].tree < 0)
            return false;
    }
    for (size_t i = 0; i < ARRAY_LEN(name_files); i++) {
        int tree = is_regular_file(step->root, name_files[i])
                       ? mounts_open_read_only(name_files[i], NULL)
                       : -1;
        if (tree >= 0)
            extras[v->extra_count++] = (extra_mount){tree, .path = name_files[i]};
    }
    return true;
}

/* Runs in a process of its own, which may change namespaces and frees nothing. */
static bool run_in(const build_container_step *step, const fd_list *cgroups, uint64_t policed_bytes,
                   error *err)
{
    bool has_slots = identity_has_slots();
    uint32_t user = step->as_root ? 0 : SPAWN_USER_ID;
    container_spec spec = {
        .outer_userns = userns_new_outer(err),
        .ids = has_slots ? (id_range){0, 0, IDENTITY_SLOT_SIZE} : (id_range){user, 0, 1},
        .shares_network = true,
        .mounts = {.borrows_host = step->borrows_host, .shared_memory_mb = SHARED_MEMORY_MB},
        .process_limits.max_processes = MAX_PROCESSES,
        .user = user,
        .capabilities = step->as_root ? CONTAINER_ROOT_CAPABILITIES : 0,
        .argv = step->argv,
        .env = step->env,
        .cwd = step->cwd,
        .fds = {{step->input_fd, step->output_fd, step->output_fd}, 3},
    };
    if (spec.outer_userns < 0 || (!has_slots && !userns_enter(TAKE_FD(spec.outer_userns), err)) ||
        (unshare(CLONE_NEWNS) < 0 && !error_errno(err, errno, "make a mount namespace")))
        return userns_explain(err);
    sched_getaffinity(0, sizeof(cpu_set_t), &spec.process_limits.cpus);
    spec.mounts.cpus = &spec.process_limits.cpus;
    id_range host_ids = {0, identity_slot_base(0), has_slots ? IDENTITY_SLOT_SIZE : 0};
    buffer filter = {0};
    if ((spec.mounts.root = mounts_open_shifted(step->root, host_ids, err)) < 0 ||
        (spec.mounts.runtime = mounts_open_read_only(paths_lib("runtime"), err)) < 0 ||
        !open_extras(step, &spec.mounts, err) ||
        !(has_slots ? syscall_filter_compile(&filter, err)
                    : syscall_filter_compile_ignoring_owners(&filter, err)))
        return false;
    spec.filter = buffer_span(&filter);
    return container_run_to_end(&spec, cgroups, policed_bytes, err);
}

/* Half of the host's memory, unless the operator says otherwise. */
static bool choose_memory_mb(uint32_t *memory_mb, error *err)
{
    const char *chosen = getenv("CELLBRIDGE_BUILD_MEMORY_MB") ?: "";
    int64_t chosen_mb = 0;
    if (*chosen && !number_parse(chosen, 0, INT32_MAX, &chosen_mb))
        return error_set(err, ERR_INVALID,
                         "CELLBRIDGE_BUILD_MEMORY_MB takes a whole number of MB, not '%s'", chosen);
    *memory_mb = (uint32_t)chosen_mb ?: (uint32_t)(own_cgroups_memory_bytes("") / MIB / 2);
    return true;
}

/* Signals are held back, so that the cgroups are always removed. */
static bool run_step(const build_container_step *step, error *err)
{
    sandbox_limits limits = {.cpu_count = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN),
                             .max_processes = MAX_PROCESSES};
    if (!choose_memory_mb(&limits.memory_mb, err))
        return false;
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    cgroup_layout layout;
    cgroup_layout_find(&layout);
    cgroup *c = cgroup_new_unique(&layout, "build");
    uint64_t policed_bytes = cgroup_does(c, CGROUP_MEMORY) ? 0 : limits.memory_mb * MIB;
    fd_list members = {0};
    bool ran =
        cgroup_create(c, &limits, &members, err) && run_in(step, &members, policed_bytes, err);
    cgroup_remove(c);
    cgroup_free(c);
    if (!ran && (strstr(err->message, "signal 9") || strstr(err->message, "code 137")))
        error_prefix(err,
                     "it may have passed the memory limit of %u MB (CELLBRIDGE_BUILD_MEMORY_MB)",
                     limits.memory_mb);
    return ran;
}

bool build_container_run(const build_container_step *step, error *err)
{
    AUTO_FD int ours = -1;
    AUTO_FD int theirs = -1;
    if (!unix_socket_pair(&ours, &theirs, err))
        return false;
    pid_t pid = fork();
    if (pid == 0) {
        error failure = {0};
        prctl(PR_SET_PDEATHSIG, SIGTERM, 0, 0, 0);
        if (run_step(step, &failure))
            frame_send_json(theirs, FRAME_END, NULL, NULL, NULL);
        else
            frame_send_error(theirs, &failure);
        _exit(0);
    }
    if (pid < 0)
        return error_errno(err, errno, "fork");
    fd_close(&theirs);
    AUTO_JSON json_t *result = frame_receive_json(ours, 2 * sizeof(error), NULL, err);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return result != NULL;
}
