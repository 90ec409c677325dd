#include "base/privilege.h"

#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static bool narrow_bounding_set(uint64_t kept)
{
    for (unsigned long capability = 0; capability < 64; capability++) {
        if (!(kept & PRIVILEGE(capability)) && prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) < 0)
            return errno == EINVAL; /* past the last one that this kernel knows */
    }
    return true;
}

static bool set_capabilities(uint64_t kept, bool is_root)
{
    /* Root gets its bounding set back at exec; another user needs the ambient set. */
    uint64_t ambient = is_root ? 0 : kept;
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2] = {
        {(uint32_t)kept, (uint32_t)kept, (uint32_t)ambient},
        {(uint32_t)(kept >> 32), (uint32_t)(kept >> 32), (uint32_t)(ambient >> 32)},
    };
    if (syscall(SYS_capset, &header, sets) < 0)
        return false;
    for (unsigned long capability = 0; capability < 64; capability++) {
        if ((ambient & PRIVILEGE(capability)) &&
            prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0) < 0)
            return false;
    }
    return true;
}

bool privilege_drop(uint32_t uid, uint32_t gid, uint64_t kept, error *err)
{
    bool dropped = narrow_bounding_set(kept) && prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) == 0 &&
                   setresgid(gid, gid, gid) == 0 && setresuid(uid, uid, uid) == 0 &&
                   set_capabilities(kept, uid == 0) && prctl(PR_SET_KEEPCAPS, 0, 0, 0, 0) == 0 &&
                   prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
    return dropped || error_errno(err, errno, "drop privileges");
}

bool privilege_make_files_as(uint32_t id)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2];
    if (syscall(SYS_capget, &header, sets) < 0)
        return false;
    setfsgid(id);
    setfsuid(id);
    return syscall(SYS_capset, &header, sets) == 0;
}

bool privilege_drop_own(error *err)
{
    return (set_capabilities(0, false) && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0) ||
           error_errno(err, errno, "drop privileges");
}
