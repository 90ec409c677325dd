#include "sandbox/isolation/seat.h"

#include "base/privilege.h"
#include "base/string_list.h"
#include "ipc/spawn.h"
#include "sandbox/isolation/folder_pin.h"
#include "sandbox/isolation/identity.h"
#include "sandbox/isolation/layers.h"
#include "sandbox/isolation/syscall_filter.h"

#include <sys/mount.h>

enum { ZYGOTE_SHARED_MEMORY_MB = 64 };

static bool make_namespaces(realm_seat *seat, error *err)
{
    seat->has_slots = identity_has_slots();
    AUTO_FD int outer = userns_new_outer(err);
    if (outer < 0 || (!seat->has_slots && !userns_enter(outer, err)))
        return false;
    seat->outer_userns = seat->has_slots ? TAKE_FD(outer) : -1;
    return unshare(CLONE_NEWPID) == 0 || error_errno(err, errno, "make a pid namespace");
}

bool seat_prepare(realm_seat *seat, const char *template_dir, error *err)
{
    cgroup_layout_find(&seat->cgroups);
    sched_getaffinity(0, sizeof seat->cpus, &seat->cpus);
    seat->template = template_open_dir(template_dir, err);
    return seat->template && syscall_filter_compile(&seat->filter, err) &&
           (make_namespaces(seat, err) || userns_explain(err));
}

bool seat_settle(const realm_seat *seat, error *err)
{
    /* As a slave, this namespace lets go of what the host unmounts. */
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
        mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0) {
        error_errno(err, errno, "mount /proc");
        return userns_explain(err);
    }
    /* Sandboxes outlive an upgrade, and their kernels import modules long after they start. */
    return folder_pin(seat->runtime_dir, err);
}

bool seat_describe_jail(const realm_seat *seat, jail_spec *spec, error *err)
{
    spec->outer_userns = seat->outer_userns;
    spec->filter = buffer_span(&seat->filter);
    spec->view.borrows_host = template_borrows_host(seat->template);
    spec->view.cpus = &spec->allowance.cpus;
    spec->view.runtime = layers_open_read_only(seat->runtime_dir, err);
    return spec->view.runtime >= 0;
}

id_range seat_host_ids(const realm_seat *seat, uint32_t slot)
{
    return (id_range){0, identity_slot_base(slot), seat->has_slots ? IDENTITY_SLOT_SIZE : 0};
}

pid_t seat_start_zygote(const realm_seat *seat, int control, error *err)
{
    AUTO_STRING_LIST char **argv = string_list_from_array(template_zygote_argv(seat->template));
    AUTO_STRING_LIST char **env = string_list_from_env(template_env(seat->template));
    /* Imports want a home that they can write. The interpreter stays read-only, because every
     * kernel can reach this copy of it as /proc/self/exe. */
    AUTO_FD int root =
        layers_open_scratch(template_root(seat->template), seat_host_ids(seat, 0), err);
    jail_spec spec = {
        .view = {root, .shares_pids = true, .locks_interpreter = true,
                 .shared_memory_mb = ZYGOTE_SHARED_MEMORY_MB},
        .allowance = {seat->cpus, UINT32_MAX},
        .user = seat->has_slots ? SPAWN_USER_ID : 0,
        /* What setns asks for. The filter leaves them no other use. */
        .capabilities = PRIVILEGE(CAP_SYS_ADMIN) | PRIVILEGE(CAP_SYS_CHROOT),
        .argv = argv,
        .env = env,
        .fds = {{-1, STDERR_FILENO, STDERR_FILENO, control}, 4},
    };
    if (root < 0 || !seat_describe_jail(seat, &spec, err))
        return -1;
    AUTO_FD int runtime = spec.view.runtime;
    return jail_start(&spec, err);
}
