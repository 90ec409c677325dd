#include "monitor/keeper_setup.h"

#include "base/file.h"
#include "base/paths.h"
#include "isolation/identity.h"
#include "isolation/linux/mounts.h"
#include "isolation/linux/syscall_filter.h"
#include "monitor/tmpfs_copy.h"
#include "protocol/gvisor.h"
#include "protocol/network.h"
#include "protocol/shim.h"

#include <fcntl.h>
#include <sys/mount.h>

static bool open_program(const char *name, int *fd, error *err)
{
    AUTO_FREE char *path = paths_lib(name);
    *fd = open(path, O_PATH | O_CLOEXEC);
    return (*fd >= 0 && access(path, X_OK) == 0) ||
           error_set(err, ERR_INTERNAL, "%s cannot be run: install cellbridge again", path);
}

static bool make_namespaces(keeper_setup *setup, error *err)
{
    AUTO_FD int outer = userns_new_outer(err);
    if (outer < 0 || (!setup->config->is_root && !userns_enter(outer, err)))
        return false;
    setup->outer_userns = setup->config->is_root ? TAKE_FD(outer) : -1;
    return unshare(CLONE_NEWPID) == 0 || error_errno(err, errno, "make a pid namespace");
}

bool keeper_setup_prepare(keeper_setup *setup, error *err)
{
    cgroup_layout_find(&setup->cgroups);
    setup->zygote_cgroup = cgroup_new_unique(&setup->cgroups, "zygote");
    sched_getaffinity(0, sizeof setup->cpus, &setup->cpus);
    setup->runtime_dir = paths_lib("runtime");
    setup->save_turns = save_turns_new((unsigned)CPU_COUNT(&setup->cpus));
    return (setup->save_turns || error_errno(err, errno, "map memory")) &&
           open_program(SUPERVISOR_PROGRAM, &setup->supervisor_program, err) &&
           open_program(NETWORK_PROGRAM, &setup->network_program, err) &&
           open_program(GVISOR_PROGRAM, &setup->gvisor_program, err) &&
           syscall_filter_compile(&setup->filter, err) &&
           (make_namespaces(setup, err) || userns_explain(err));
}

bool keeper_setup_settle(keeper_setup *setup, error *err)
{
    /* As a slave, this namespace lets go of what the host unmounts. */
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
        mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0) {
        error_errno(err, errno, "mount /proc");
        return userns_explain(err);
    }
    if (setup->config->is_root && mount("tmpfs", KEEPER_SNAPSHOTS_DIR, "tmpfs", 0, "mode=700") < 0)
        return error_errno(err, errno, "mount a folder for snapshots");
    if ((setup->state = file_open_dir(AT_FDCWD, setup->config->state_dir, err)) < 0)
        return false;
    /* Sandboxes outlive an upgrade, and their kernels import modules long after they start. */
    return tmpfs_copy(setup->config, setup->runtime_dir, err);
}

bool keeper_setup_describe_container(const keeper_setup *setup, container_spec *spec, error *err)
{
    spec->outer_userns = setup->outer_userns;
    spec->filter = buffer_span(&setup->filter);
    spec->mounts.borrows_host = template_borrows_host(setup->template);
    spec->mounts.cpus = &spec->process_limits.cpus;
    spec->mounts.runtime = mounts_open_read_only(setup->runtime_dir, err);
    return spec->mounts.runtime >= 0;
}

id_range keeper_setup_host_ids(const keeper_setup *setup, uint32_t slot)
{
    return (id_range){0, identity_slot_base(slot), setup->config->is_root ? IDENTITY_SLOT_SIZE : 0};
}
