#include "builder/unpack.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "builder/skeleton.h"
#include "builder/step.h"
#include "builder/tree.h"
#include "isolation/identity.h"

static const char UNPACK[] = "mkdir /unpacked\n"
                             "tar -xpf /archive -C /unpacked --numeric-owner --anchored "
                             "--exclude=dev --exclude=./dev \"$@\"";

bool unpack_archive(const char *archive, const char *scratch, int into_fd, error *err)
{
    AUTO_JSON json_t *env = json_pack("{ss}", "PATH", "/usr/bin:/bin");
    plan borrowing = {.borrows_host = true, .default_env = env};
    AUTO_FREE char *root = xasprintf("%s/unpacker", scratch);
    AUTO_FD int root_fd =
        file_make_dirs(AT_FDCWD, root, 0755, err) ? file_open_dir(AT_FDCWD, root, err) : -1;
    draft unpacker = {.plan = &borrowing, .root = root, .root_fd = root_fd};
    AUTO_JSON json_t *arguments =
        json_pack("[s]", identity_has_slots() ? "--same-owner" : "--no-same-owner");
    if (root_fd < 0 || !skeleton_make(root_fd, true, err) ||
        !tree_copy(archive, root_fd, "/archive", &(tree_copy_options){0}, err) ||
        !step_run(&unpacker, UNPACK, arguments, &(step_options){.as_root = true}, err))
        return error_wrap(err, "unpack %s", archive);
    AUTO_FREE char *unpacked = xasprintf("%s/unpacked", root);
    tree_copy_options options = {.keep_owners = true, .share_files = true};
    return tree_copy(unpacked, into_fd, "/", &options, err) &&
           file_remove_tree(AT_FDCWD, root, err);
}
