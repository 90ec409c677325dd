#include "image/adapt/glibc.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "image/files.h"
#include "image/program.h"
#include "templates/image_layout.h"

#include <glob.h>
#include <stdio.h>

#define LACKING IMAGE_TOP "/lib/lacking"
#define LDCONFIG "/sbin/ldconfig"

/* 36 for glibc 2.36; 0 for what is not glibc. */
static long minor_version(const char *libc)
{
    static const char BANNER[] = "release version 2.";
    AUTO_BUFFER buffer content = {0};
    if (!file_read(AT_FDCWD, libc, 64 * MIB, &content, NULL))
        return 0;
    const char *found = memmem(buffer_string(&content), content.len, BANNER, strlen(BANNER));
    return found ? strtol(found + strlen(BANNER), NULL, 10) : 0;
}

/* Of the one which its Bash loads. */
static long images_minor_version(void)
{
    AUTO_JSON json_t *env = json_pack("{ss}", "LD_TRACE_LOADED_OBJECTS", "1");
    AUTO_BUFFER buffer listing = {0};
    program_run(PROGRAM_ARGV("/bin/bash", "-c", ":"), env, &listing, NULL);
    const char *line = strstr(buffer_string(&listing), "libc.so.6 => ");
    char libc[4096];
    return line && sscanf(line, "%*s => %4095s", libc) == 1 ? minor_version(libc) : 0;
}

bool glibc_require(error *err)
{
    AUTO(globfree) glob_t musl = {0};
    if (glob("/lib/ld-musl-*", 0, NULL, &musl) == 0 && access("/etc/ld.so.conf", F_OK) < 0)
        return error_set(err, ERR_UNSUPPORTED,
                         "The image is built on musl, as Alpine is, and the kernels need glibc.");
    if (access("/bin/bash", X_OK) < 0)
        return error_set(err, ERR_UNSUPPORTED,
                         "The image has no /bin/bash, which runs commands and Bash cells.");
    return images_minor_version() > 0 ||
           error_set(err, ERR_UNSUPPORTED,
                     "The image's /bin/bash does not run on glibc, which the kernels need.");
}

bool glibc_is_older(void)
{
    return images_minor_version() < minor_version(IMAGE_GLIBC "/libc.so.6");
}

static bool link_lacking(const char *pattern, const char *known, error *err)
{
    AUTO(globfree) glob_t ours = {0};
    glob(pattern, GLOB_BRACE, NULL, &ours);
    for (size_t i = 0; i < ours.gl_pathc; i++) {
        const char *name = strrchr(ours.gl_pathv[i], '/') + 1;
        AUTO_FREE char *row = xasprintf("\t%s (", name);
        AUTO_FREE char *path = xasprintf(LACKING "/%s", name);
        if (!strstr(known, row) && symlink(ours.gl_pathv[i], path) < 0 && errno != EEXIST)
            return error_errno(err, errno, "link %s", path);
    }
    return true;
}

bool glibc_add_libraries(bool for_our_python, error *err)
{
    const char *ours = for_our_python ? "{" IMAGE_KERNEL_LIBRARIES "," IMAGE_PYTHON_LIBRARIES "}/*"
                                      : IMAGE_KERNEL_LIBRARIES "/*";
    AUTO_BUFFER buffer known = {0};
    return (file_remove_tree(AT_FDCWD, LACKING, err) &&
            file_make_dirs(AT_FDCWD, LACKING, 0755, err) &&
            files_replace("/etc/ld.so.conf.d/zzz-cellbridge.conf", LACKING "\n", err) &&
            program_run(PROGRAM_ARGV(LDCONFIG, "-X"), NULL, NULL, err) &&
            program_run(PROGRAM_ARGV(LDCONFIG, "-p"), NULL, &known, err) &&
            link_lacking(ours, buffer_string(&known), err) &&
            program_run(PROGRAM_ARGV(LDCONFIG, "-X", LACKING), NULL, NULL, err)) ||
           error_wrap(err, "The kernels' libraries cannot be added to the image");
}
