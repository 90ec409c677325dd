#include "builder/unpack.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "builder/skeleton.h"
#include "builder/step.h"
#include "builder/tree.h"
#include "isolation/identity.h"
#include "templates/image_layout.h"

static const char UNPACK[] = "mkdir /unpacked\n"
                             "tar -xpf /archive -C /unpacked --numeric-owner --anchored "
                             "--exclude=dev --exclude=./dev \"$@\"";

static const char APPLY_LAYER[] = "exec " IMAGE_SUPPLY " unpack /unpacked \"$1\"";

/* A root that borrows the host's programs. */
static int make_unpacker(const char *root, error *err)
{
    AUTO_FD int root_fd =
        file_make_dirs(AT_FDCWD, root, 0755, err) ? file_open_dir(AT_FDCWD, root, err) : -1;
    return root_fd >= 0 && skeleton_make(root_fd, true, err) ? TAKE_FD(root_fd) : -1;
}

static bool run_in(const char *root, int root_fd, const char *script, const char *argument,
                   const int *input_fd, error *err)
{
    AUTO_JSON json_t *env = json_pack("{ss}", "PATH", "/usr/bin:/bin");
    AUTO_JSON json_t *arguments = json_pack("[s]", argument);
    plan borrowing = {.borrows_host = true, .default_env = env};
    return step_run(&(draft){.plan = &borrowing, .root = root, .root_fd = root_fd}, script,
                    arguments, &(step_options){.as_root = true, .input_fd = input_fd}, err);
}

bool unpack_archive(const char *archive, const char *scratch, int into_fd, error *err)
{
    AUTO_FREE char *root = xasprintf("%s/unpacker", scratch);
    AUTO_FD int root_fd = make_unpacker(root, err);
    const char *owners = identity_has_slots() ? "--same-owner" : "--no-same-owner";
    if (root_fd < 0 || !tree_copy(archive, root_fd, "/archive", &(tree_copy_options){0}, err) ||
        !run_in(root, root_fd, UNPACK, owners, NULL, err))
        return error_wrap(err, "unpack %s", archive);
    AUTO_FREE char *unpacked = xasprintf("%s/unpacked", root);
    tree_copy_options options = {.keep_owners = true, .share_files = true};
    return tree_copy(unpacked, into_fd, "/", &options, err) &&
           file_remove_tree(AT_FDCWD, root, err);
}

bool unpack_layer(int layer_fd, const char *diff_id, const char *below, const char *dir, error *err)
{
    AUTO_FREE char *root = xasprintf("%s/unpacker", dir);
    AUTO_FD int root_fd = make_unpacker(root, err);
    AUTO_FD int unpacked = root_fd >= 0 ? tree_make_dir(root_fd, "/unpacked", TREE_ROOT, err) : -1;
    tree_copy_options options = {.keep_owners = true, .share_files = true};
    if (unpacked < 0 || (below && !tree_copy(below, unpacked, "/", &options, err)))
        return false;
    if (!run_in(root, root_fd, APPLY_LAYER, diff_id, &layer_fd, err))
        return error_wrap(err, "unpack the layer %s", diff_id);
    /* The step could have put a link in the folder's place. */
    AUTO_FD int still_a_folder = file_open_dir_beneath(root_fd, "unpacked", err);
    return still_a_folder >= 0 &&
           (renameat(root_fd, "unpacked", root_fd, "../root") == 0 ||
            error_errno(err, errno, "keep the layer")) &&
           file_remove_tree(AT_FDCWD, root, err);
}
