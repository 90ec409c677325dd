#include "builder/libraries.h"

#include "base/alloc.h"
#include "base/json.h"
#include "base/paths.h"
#include "builder/layout.h"
#include "builder/needed_libraries.h"
#include "builder/skeleton.h"
#include "builder/step.h"
#include "builder/tree.h"

#include <fnmatch.h>

/* The C library cannot be mixed with another's loader, so a root must bring its own. */
static const char C_LIBRARY[] = "lib@(c|m|dl|rt|util|pthread|resolv).so*";

static const char *const KERNEL_BINARIES[] = {
    "runtime/bin/driver",
    "runtime/python/cellbridge_kernel/_native.abi3.so",
};

static const char CHECK_ROOT[] =
    LAYOUT_PYTHON "/bin/python3 -c 'import ctypes, ssl'\n"
                  "! ldd " PATHS_RUNTIME_MOUNT "/bin/driver 2>&1 | grep 'not found'";

static json_t *find_libraries(const plan *p, const json_t *binaries, error *err)
{
    AUTO_JSON json_t *all = json_copy((json_t *)binaries);
    for (size_t i = 0; !p->borrows_host && i < ARRAY_LEN(KERNEL_BINARIES); i++) {
        AUTO_FREE char *path = paths_lib(KERNEL_BINARIES[i]);
        json_array_append_new(all, json_string(path));
    }
    json_t *libraries = needed_libraries(all, err);
    json_object_del(libraries, NEEDED_LOADER);
    return libraries;
}

static bool copy_library(const draft *d, const char *name, const char *path, error *err)
{
    bool is_libpython = span_starts_with(span_of(name), "libpython");
    /* An interpreter from pyenv, conda or uv has libraries of its own, and looks beside itself. */
    bool is_interpreters = is_libpython || !skeleton_is_borrowed(path);
    if (!is_interpreters && (d->plan->borrows_host || fnmatch(C_LIBRARY, name, FNM_EXTMATCH) == 0))
        return true;
    AUTO_FREE char *copy =
        xasprintf("%s/%s", is_interpreters ? LAYOUT_PYTHON "/lib" : LAYOUT_LIBRARIES, name);
    if (!tree_copy(path, d->root_fd, copy, &(tree_copy_options){0}, err))
        return false;
    /* Sorts first, so that no other Python's library of the same name is found. */
    return !is_libpython || tree_write(d->root_fd, "/etc/ld.so.conf.d/00-cellbridge.conf",
                                       SPAN(LAYOUT_PYTHON "/lib\n"), err);
}

bool libraries_index(const draft *d, error *err)
{
    return step_run(d, "ldconfig -X", NULL, &(step_options){.as_root = true}, err) ||
           error_wrap(err, "run ldconfig");
}

static bool prepare_own_root(const draft *d, error *err)
{
    /* Sorts last, so that the root's own libraries are preferred. */
    if (!tree_write(d->root_fd, "/etc/ld.so.conf.d/zzz-cellbridge.conf",
                    SPAN(LAYOUT_LIBRARIES "\n"), err))
        return false;
    if (libraries_index(d, err) && step_run(d, CHECK_ROOT, NULL, &(step_options){0}, err))
        return true;
    error_prefix(err, "the host's programs do not run in this root, which needs /bin/sh and a "
                      "glibc as new as the host's");
    return recipe_blame(d->plan->recipe, "rootfs", NULL, err);
}

bool libraries_install(const draft *d, const json_t *binaries, error *err)
{
    AUTO_JSON json_t *libraries = find_libraries(d->plan, binaries, err);
    if (!libraries)
        return false;
    const char *name;
    json_t *path;
    json_object_foreach (libraries, name, path)
        if (!copy_library(d, name, json_string_value(path), err))
            return false;
    return d->plan->borrows_host ? libraries_index(d, err) : prepare_own_root(d, err);
}
