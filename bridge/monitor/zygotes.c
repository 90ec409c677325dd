#include "monitor/zygotes.h"

#include "base/file.h"
#include "base/privilege.h"
#include "base/string_list.h"
#include "ipc/json_file.h"
#include "ipc/spawn.h"
#include "isolation/linux/mounts.h"
#include "protocol/shim.h"

enum {
    SHARED_MEMORY_MB = 64,
    MEMORY_MB = 4096,
    /* What a fork copies before it joins its sandbox stays charged to the zygote. */
    MEMORY_PER_SANDBOX_MB = 4,
    MAX_PROCESSES = 1024,
    MAX_LOG_BYTES = 1024 * 1024,
};

/* What setns asks for, in the outer user namespace alone. */
static const uint64_t entering = PRIVILEGE(CAP_SYS_ADMIN) | PRIVILEGE(CAP_SYS_CHROOT);

/* It holds nothing that a kernel of the template would not, so it gets at least as much. */
static uint32_t memory_limit_mb(const keeper_setup *setup)
{
    uint32_t of_template = template_default_limits(setup->template).memory_mb;
    return of_template > MEMORY_MB ? of_template : MEMORY_MB;
}

void zygotes_allow_for(const keeper_setup *setup, size_t sandbox_count)
{
    cgroup_limit_memory(setup->zygote_cgroup,
                        (memory_limit_mb(setup) + sandbox_count * MEMORY_PER_SANDBOX_MB) * MIB,
                        NULL);
}

bool zygotes_limit(keeper_setup *setup, error *err)
{
    sandbox_limits limits = {.cpu_count = (uint32_t)CPU_COUNT(&setup->cpus),
                             .memory_mb = memory_limit_mb(setup),
                             .max_processes = MAX_PROCESSES};
    return cgroup_create(setup->zygote_cgroup, &limits, &setup->zygote_members, err);
}

/* What the template's code prints reaches the log, up to a bound. */
static int open_bounded_log(error *err)
{
    int ends[2];
    pid_t copier = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (copier == 0 && process_place_fds((int[]){ends[0], -1, STDERR_FILENO}, 3)) {
        char text[4 * KIB];
        size_t total = 0;
        for (ssize_t got; (got = read(STDIN_FILENO, text, sizeof text)) > 0; total += (size_t)got)
            file_write_all(total < MAX_LOG_BYTES ? STDERR_FILENO : STDOUT_FILENO,
                           (span){text, (size_t)got}, NULL);
    }
    if (copier == 0)
        _exit(0);
    if (copier < 0) {
        error_errno(err, errno, "start the zygote's log");
        return -1;
    }
    close(ends[0]);
    return ends[1];
}

void zygotes_run_kernels(const keeper_setup *setup, int control, error *err)
{
    AUTO_FD int log = open_bounded_log(err);
    /* Only here do many sandboxes share a zygote, and so gain from its branches. */
    AUTO_JSON json_t *words = json_deep_copy(template_zygote_argv(setup->template));
    json_array_append_new(words, json_string("--branches"));
    AUTO_STRING_LIST char **argv = string_list_from_array(words);
    AUTO_STRING_LIST char **env = string_list_from_env(template_env(setup->template));
    /* Imports want a home that they can write. The interpreter stays read-only, because every
     * kernel can reach this copy of it as /proc/self/exe. */
    AUTO_FD int root =
        mounts_open_scratch(template_root(setup->template), keeper_setup_host_ids(setup, 0), err);
    container_spec spec = {
        .mounts = {root, .shares_pids = true, .locks_interpreter = true,
                   .shared_memory_mb = SHARED_MEMORY_MB},
        .process_limits = {setup->cpus, .max_processes = UINT32_MAX},
        .user = setup->config->is_root ? SPAWN_USER_ID : 0,
        .capabilities = entering, /* the filter leaves them no other use */
        .argv = argv,
        .env = env,
        .fds = {{-1, log, log, control}, 4},
    };
    uint64_t policed_bytes =
        cgroup_does(setup->zygote_cgroup, CGROUP_MEMORY) ? 0 : memory_limit_mb(setup) * MIB;
    if (log >= 0 && root >= 0 && keeper_setup_describe_container(setup, &spec, err) &&
        container_run_to_end(&spec, &setup->zygote_members, policed_bytes, err))
        error_format(err, ERR_INTERNAL, "it ended");
}

/* It binds its libraries' symbols once, so that each supervisor need not. */
void zygotes_run_supervisors(const keeper_setup *setup, int control, error *err)
{
    const uint64_t dropping =
        PRIVILEGE(CAP_SETUID) | PRIVILEGE(CAP_SETGID) | PRIVILEGE(CAP_SETPCAP);
    AUTO_FD int manifest = json_file_new(template_manifest(setup->template), err);
    if (manifest < 0 || (setup->outer_userns >= 0 && !userns_enter(setup->outer_userns, err)) ||
        !privilege_drop(0, 0, entering | dropping, err))
        return;
    setenv("LD_BIND_NOW", "1", 1);
    process_exec(setup->supervisor_program, SUPERVISOR_PROGRAM,
                 (int[]){manifest, STDERR_FILENO, STDERR_FILENO, control},
                 SUPERVISOR_CONTROL_FD + 1, environ);
    error_format_errno(err, errno, "run " SUPERVISOR_PROGRAM);
}
