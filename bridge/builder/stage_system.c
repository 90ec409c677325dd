/* The first stage of a template that extends none. */
#include "base/alloc.h"
#include "base/json.h"
#include "builder/host_settings.h"
#include "builder/interpreter.h"
#include "builder/layout.h"
#include "builder/skeleton.h"
#include "builder/stage.h"
#include "builder/tree.h"
#include "builder/unpack.h"

#include <sys/stat.h>

static const char *const NOT_FILES[] = {"/proc", "/sys", "/dev", NULL};

static bool applies(const plan *p)
{
    return !p->parent && !p->on_image;
}

static bool check_not_hosts_root(const char *path, error *err)
{
    struct stat named, root;
    return stat(path, &named) < 0 || stat("/", &root) < 0 || named.st_dev != root.st_dev ||
           named.st_ino != root.st_ino ||
           error_set(err, ERR_INVALID,
                     "this is the host's own root, and every sandbox could read the secrets in "
                     "it; leave `rootfs` out to borrow the host's programs");
}

static char *find_rootfs(const plan *p, error *err)
{
    AUTO_FREE char *path = recipe_find(p->recipe, recipe_text(p->recipe, "rootfs"), err);
    if (path && check_not_hosts_root(path, err))
        return TAKE(path);
    recipe_blame(p->recipe, "rootfs", NULL, err);
    return NULL;
}

static bool describe(const plan *p, fingerprint *inputs, error *err)
{
    if (!p->borrows_host) {
        AUTO_FREE char *rootfs = find_rootfs(p, err);
        if (!rootfs)
            return false;
        fingerprint_add_listing(inputs, rootfs, NOT_FILES);
    }
    AUTO_FREE char *settings = plan_common_path("etc");
    fingerprint_add_json(inputs, p->default_env);
    return fingerprint_add_files(inputs, settings, err) && interpreter_describe(p, inputs, err);
}

static bool import_rootfs(const draft *d, error *err)
{
    AUTO_FREE char *rootfs = find_rootfs(d->plan, err);
    if (!rootfs)
        return false;
    struct stat info;
    tree_copy_options options = {.keep_owners = true, .skip = NOT_FILES};
    bool imported = stat(rootfs, &info) == 0 && S_ISDIR(info.st_mode)
                        ? tree_copy(rootfs, d->root_fd, "/", &options, err)
                        : unpack_archive(rootfs, d->dir, d->root_fd, err);
    if (imported && !tree_has(d->root_fd, "/bin/sh"))
        imported = error_set(err, ERR_INVALID, "%s has no /bin/sh, so it is not a root file system",
                             rootfs);
    if (!imported)
        return recipe_blame(d->plan->recipe, "rootfs", NULL, err);
    return !tree_has(d->root_fd, "/etc/apt") ||
           tree_write(d->root_fd, LAYOUT_APT_FILE, SPAN(LAYOUT_APT_SETTINGS), err);
}

static bool run(const draft *d, error *err)
{
    return (d->plan->borrows_host || import_rootfs(d, err)) &&
           skeleton_make(d->root_fd, d->plan->borrows_host, err) && host_settings_copy(d, err) &&
           interpreter_install(d, err);
}

const stage STAGE_SYSTEM = {"system folders and Python", applies, describe, run};
