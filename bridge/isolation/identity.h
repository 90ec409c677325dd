/* Which host ids a sandbox's users have.
 *
 * A bridge run as root gives each sandbox a slot of IDENTITY_SLOT_SIZE ids; id N inside is
 * identity_slot_base(slot) + N on the host, also in the sandbox's files. Slots start at 1.
 * A bridge run as an ordinary user has one id, its own, which is `user` in every sandbox. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

enum {
    /* Above the ranges that useradd and systemd's dynamic users hand out. */
    IDENTITY_FIRST_ID = 0x40000000,
    IDENTITY_SLOT_SIZE = 65536,
    /* Slot 0 is for zygotes and template builds. Ids stay below 2^31, past which tools break. */
    IDENTITY_SLOT_COUNT = 16000,
    /* The last of a slot does not exist inside. Its supervisor and network program run as it. */
    IDENTITY_HELPER_ID = IDENTITY_SLOT_SIZE - 1,
    IDENTITY_SERVER_ID = IDENTITY_FIRST_ID - 1,
    /* The owner of disk images. No process runs as it. */
    IDENTITY_DISK_ID = IDENTITY_FIRST_ID - 2,
    IDENTITY_CLUSTER_ID = IDENTITY_FIRST_ID - 3,
};

/* To be asked before giving up root, and before entering a user namespace. */
static inline bool identity_has_slots(void)
{
    return geteuid() == 0;
}

static inline uint32_t identity_slot_base(uint32_t slot)
{
    return IDENTITY_FIRST_ID + slot * IDENTITY_SLOT_SIZE;
}
