#include "isolation/host.h"

#include "isolation/identity.h"
#include "isolation/linux/cgroup_layout.h"
#include "isolation/linux/loop_device.h"
#include "isolation/linux/netdev.h"
#include "isolation/linux/own_cgroups.h"

void host_prepare(host_abilities *host)
{
    cgroup_layout_claim();
    cgroup_layout layout;
    cgroup_layout_find(&layout);
    *host = (host_abilities){
        .separate_uids = identity_has_slots(),
        .memory_cgroup = *layout.parents[CGROUP_MEMORY].dir,
        .cpu_cgroup = *layout.parents[CGROUP_CPU].dir,
        .pids_cgroup = *layout.parents[CGROUP_PIDS].dir,
        .freezer = *layout.parents[CGROUP_FREEZER].dir,
        .disk_images = loop_device_is_available(),
        .network = netdev_can_make_tap(),
        .cpu_count = own_cgroups_cpu_count(""),
        .memory_bytes = own_cgroups_memory_bytes(""),
    };
}

void host_explain(const host_abilities *host, void (*tell)(const char *sentence))
{
    if (!host->separate_uids)
        tell("Sandboxes share this user's id and have no root user. Run as root for both.");
    if (!host->memory_cgroup)
        tell("No memory cgroup: a sandbox's memory is checked four times a second instead.");
    if (!host->cpu_cgroup)
        tell("No CPU cgroup: a sandbox is pinned to its processors, but could unpin itself.");
    if (!host->pids_cgroup)
        tell("No pids cgroup: an rlimit bounds a sandbox's processes instead.");
    if (!host->freezer)
        tell("No freezer cgroup: pausing uses signals instead.");
    if (!host->memory_cgroup || !host->cpu_cgroup || !host->pids_cgroup || !host->freezer)
        tell(HOST_HOW_TO_DELEGATE);
    if (!host->disk_images)
        tell("A sandbox's disk use is watched, and its processes are killed past the "
             "limit. " HOST_HOW_TO_BOUND_DISK);
    if (!host->network)
        tell(
            "Sandboxes have no network: let this user open /dev/net/tun (its usual mode is 0666).");
}
