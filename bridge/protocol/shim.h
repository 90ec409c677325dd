/* Between a sandbox's shim, which has privilege, and its supervisor, which reads hostile bytes.
 * A request is a single byte, and at most a key to pass on, so the shim has nothing to parse. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* cellbridge-supervisor starts as a zygote, with a template's manifest as its standard input. Each
 * message on this socket is a supervisor_launch with the descriptors below, and makes it fork. */
#define SUPERVISOR_PROGRAM "cellbridge-supervisor"
enum { SUPERVISOR_CONTROL_FD = 3 };

typedef struct {
    uint32_t uid;        /* in the outer user namespace */
    bool polices_memory; /* no cgroup bounds it */
    bool polices_disk;   /* no image bounds it */
    bool writes_volumes;
    bool ran_out_of_memory; /* the whole sandbox did, when it last ran */
    char lost_memory[512];  /* a sentence on why its processes did not go on, or empty */
} supervisor_launch;

enum {
    LAUNCH_FD_SHIM,       /* the fork first sends its pid here, with its pidfd */
    LAUNCH_FD_CONNECTION, /* from the server */
    LAUNCH_FD_ROOT,       /* the sandbox's folder */
    LAUNCH_FD_NETWORK,    /* the sandbox's namespace */
    LAUNCH_FD_CGROUP,     /* the member list to join */
    LAUNCH_FD_OOM_EVENTS, /* a file with the line OOM_KILLS_KEY and a count */
    LAUNCH_FD_KERNEL,     /* as from SHIM_FORK_KERNEL, and absent if there is no zygote */
    LAUNCH_FD_COUNT,
};

#define OOM_KILLS_KEY "oom_kill "

/* Each is answered with one uint64_t. The shim hangs up when the sandbox has ended. */
typedef enum {
    SHIM_AWAIT_READY,    /* answered once the sandbox has its network */
    SHIM_FORK_KERNEL,    /* with a connection for a `spawn` call, if the zygote runs */
    SHIM_CPU_NS,         /* the processor time used so far */
    SHIM_MEASURE_DISK,   /* with a pipe, on which a disk_measurement will arrive */
    SHIM_POLICE_MEMORY,  /* kills the largest process if the sum is past the limit */
    SHIM_KILL_PROCESSES, /* all but init; or init, if there is no other */
    SHIM_TAKE_SAVE_TURN, /* the milliseconds until a background checkpoint may start */
    SHIM_FORK_BRANCH,    /* as SHIM_FORK_KERNEL, from the branch whose key follows the byte */
    SHIM_REQUEST_COUNT,
} shim_request;

/* Room for a checkpoint, its replacement, and the one that restored arrays still map. */
enum { CHECKPOINTS_PER_MEMORY = 3 };

typedef struct {
    uint64_t total_bytes; /* all that follows included */
    uint64_t checkpoint_bytes;
    uint64_t unlinked_bytes;
    uint64_t upload_bytes;     /* among those */
    int64_t volume_room_bytes; /* see volume_set_room_bytes; no part of the total */
} disk_measurement;
