#include "image/supply/furnish.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "builder/layout.h"
#include "builder/needed_libraries.h"
#include "builder/tree.h"
#include "templates/image_layout.h"

#include <fnmatch.h>
#include <glob.h>
#include <libgen.h>

static const char KERNEL_BINARIES[] =
    "{" PATHS_RUNTIME_MOUNT "/{bin/driver,python/cellbridge_kernel/_native.abi3.so}," IMAGE_CHECK
    "}";
static const char PYTHON_BINARIES[] = LAYOUT_PYTHON "/{bin/python3,lib*/python3*/lib-dynload/*.so}";
static const char SETTINGS[] =
    "/etc/{profile,hosts,hostname,resolv.conf,nsswitch.conf,ld.so.preload}";
static const char *const MOUNT_POINTS[] = {"/proc", "/sys", "/dev", PATHS_RUNTIME_MOUNT};

/* The parts of one glibc work only with each other, so all that a program might load are needed. */
static const char GLIBC_PARTS[] = "lib{c,m,mvec,dl,rt,util,pthread,resolv,anl,nsl}.so.[0-9]";
static const char IS_GLIBC[] = "@(ld.so|lib@(c|m|mvec|dl|rt|util|pthread|resolv|anl).so.*)";

static bool copy_to(int root_fd, const char *source, const char *folder, const char *name,
                    error *err)
{
    AUTO_FREE char *copy = xasprintf("%s/%s", folder, name);
    return tree_copy(source, root_fd, copy, &(tree_copy_options){0}, err);
}

static bool copy_matches(int root_fd, const char *pattern, const char *folder, error *err)
{
    AUTO(globfree) glob_t found = {0};
    glob(pattern, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (!copy_to(root_fd, found.gl_pathv[i], folder, strrchr(found.gl_pathv[i], '/') + 1, err))
            return false;
    return true;
}

static json_t *find_libraries(const char *pattern, error *err)
{
    AUTO(globfree) glob_t found = {0};
    glob(pattern, GLOB_BRACE, NULL, &found);
    AUTO_JSON json_t *binaries = json_array();
    for (size_t i = 0; i < found.gl_pathc; i++)
        json_array_append_new(binaries, json_string(found.gl_pathv[i]));
    return needed_libraries(binaries, err);
}

static bool copy_libraries(int root_fd, const json_t *libraries, const char *folder, error *err)
{
    const char *name;
    json_t *path;
    json_object_foreach ((json_t *)libraries, name, path)
        if (fnmatch(IS_GLIBC, name, FNM_EXTMATCH) != 0 &&
            !copy_to(root_fd, json_string_value(path), folder, name, err))
            return false;
    return true;
}

static bool copy_glibc(int root_fd, const json_t *libraries, error *err)
{
    const char *libc = json_get_string(libraries, "libc.so.6");
    const char *loader = json_get_string(libraries, NEEDED_LOADER);
    if (!libc || !loader)
        return error_set(err, ERR_UNSUPPORTED, "the host's glibc was not found");
    AUTO_FREE char *folder = xstrdup(libc);
    AUTO_FREE char *parts = xasprintf("%s/%s", dirname(folder), GLIBC_PARTS);
    return copy_matches(root_fd, parts, IMAGE_GLIBC, err) &&
           copy_to(root_fd, loader, IMAGE_GLIBC, NEEDED_LOADER, err);
}

static bool copy_all_libraries(int root_fd, error *err)
{
    AUTO_JSON json_t *kernels = find_libraries(KERNEL_BINARIES, err);
    AUTO_JSON json_t *pythons = kernels ? find_libraries(PYTHON_BINARIES, err) : NULL;
    return pythons && copy_glibc(root_fd, kernels, err) &&
           copy_libraries(root_fd, kernels, IMAGE_KERNEL_LIBRARIES, err) &&
           copy_libraries(root_fd, pythons, IMAGE_PYTHON_LIBRARIES, err);
}

/* The interpreter gets another name, since its own may have to be a script. */
static bool copy_python(int root_fd, error *err)
{
    static const char *const INTERPRETER[] = {"/bin/python3.*", NULL};
    /* Those stubs are a third of all the files, and only hint at other packages' types. */
    static const char *const UNWANTED[] = {"/*.pth", "/jedi/third_party/typeshed/stubs", NULL};
    AUTO(globfree) glob_t packages = {0};
    if (glob(LAYOUT_VENV "/lib/python3*/site-packages", 0, NULL, &packages) != 0)
        return error_set(err, ERR_NOT_FOUND, "the template `base` has no Python");
    return tree_copy(LAYOUT_PYTHON, root_fd, IMAGE_OUR_PYTHON,
                     &(tree_copy_options){.skip = INTERPRETER}, err) &&
           tree_copy(LAYOUT_PYTHON "/bin/python3", root_fd, IMAGE_OUR_INTERPRETER,
                     &(tree_copy_options){0}, err) &&
           tree_copy(packages.gl_pathv[0], root_fd, IMAGE_PACKAGES,
                     &(tree_copy_options){.skip = UNWANTED}, err);
}

bool furnish_root(const char *root, error *err)
{
    AUTO_FD int root_fd =
        file_make_dirs(AT_FDCWD, root, 0755, err) ? file_open_dir(AT_FDCWD, root, err) : -1;
    if (root_fd < 0 || !tree_remove(root_fd, IMAGE_TOP, err))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(MOUNT_POINTS); i++) {
        AUTO_FD int folder = tree_make_dir(root_fd, MOUNT_POINTS[i], TREE_ROOT, err);
        if (folder < 0)
            return false;
    }
    return copy_python(root_fd, err) && copy_all_libraries(root_fd, err) &&
           copy_matches(root_fd, SETTINGS, IMAGE_SETTINGS, err);
}
