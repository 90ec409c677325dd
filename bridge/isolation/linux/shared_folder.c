#include "isolation/linux/shared_folder.h"

#include "base/buffer.h"
#include "isolation/identity.h"
#include "isolation/linux/userns.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

/* The host's other ids stay themselves, since nobody can write a file whose group has
 * no mapping. */
static void describe_map(uint32_t owner, uint32_t user, uint32_t maker, buffer *map)
{
    buffer_printf(map, "%u %u 1\n", owner, user);
    if (maker && maker != owner)
        buffer_printf(map, "%u %u 1\n", maker, maker);
    if (owner >= IDENTITY_SERVER_ID - 1)
        return;
    if (owner > 0)
        buffer_printf(map, "0 0 %u\n", owner);
    buffer_printf(map, "%u %u %u\n", owner + 1, owner + 1, IDENTITY_SERVER_ID - owner - 1);
}

static int map_owner(int dir, uint32_t user, uint32_t maker, error *err)
{
    struct stat folder;
    if (fstat(dir, &folder) < 0) {
        error_errno(err, errno, "find the folder's owner");
        return -1;
    }
    AUTO_BUFFER buffer users = {0};
    AUTO_BUFFER buffer groups = {0};
    describe_map(folder.st_uid, user, maker, &users);
    describe_map(folder.st_gid, user, maker, &groups);
    return userns_new_mapping(buffer_string(&users), buffer_string(&groups), err);
}

int shared_folder_open(int dir, uint32_t user, uint32_t maker, bool read_only, error *err)
{
    AUTO_FD int userns = user ? map_owner(dir, user, maker, err) : -1;
    if (user && userns < 0)
        return -1;
    struct mount_attr attributes = {
        .attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | (read_only ? MOUNT_ATTR_RDONLY : 0) |
                    (user ? MOUNT_ATTR_IDMAP : 0),
        .propagation = MS_PRIVATE,
        .userns_fd = user ? (uint64_t)userns : 0,
    };
    const unsigned whole = AT_EMPTY_PATH | AT_RECURSIVE;
    AUTO_FD int tree = open_tree(dir, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | whole);
    if (tree >= 0 && mount_setattr(tree, "", whole, &attributes, sizeof attributes) == 0)
        return TAKE_FD(tree);
    if (user && tree >= 0 && errno == EINVAL)
        error_format(err, ERR_INVALID,
                     "its file system, or one mounted beneath it, has no id-mapped mounts, which a "
                     "bridge run as root needs; run the bridge as the folder's owner");
    else
        error_format_errno(err, errno, "make a mount of it");
    return -1;
}
