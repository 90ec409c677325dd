#include "base/paths.h"

#include "base/alloc.h"

#include <libgen.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

#define LIB_DIR "/lib/cellbridge"

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

char *paths_executable(void)
{
    char *path = realpath("/proc/self/exe", NULL);
    return path ? path : xstrdup(program_invocation_name);
}

/* The folder that holds lib/cellbridge. This program is in either of those two, or in bin. */
static char *prefix_dir(void)
{
    AUTO_FREE char *executable = paths_executable();
    char *dir = dirname(executable);
    AUTO_FREE char *beside = xasprintf("%s" LIB_DIR, dir);
    if (access(beside, F_OK) == 0)
        return xstrdup(dir);
    size_t len = strlen(dir);
    bool is_in_lib = len >= strlen(LIB_DIR) && strcmp(dir + len - strlen(LIB_DIR), LIB_DIR) == 0;
    return is_in_lib ? xstrndup(dir, len - strlen(LIB_DIR)) : xstrdup(dirname(dir));
}

/* A checkout has build/cellbridge beside build/lib; an installation has it in bin. */
static bool is_checkout(const char *prefix)
{
    AUTO_FREE char *program = xasprintf("%s/cellbridge", prefix);
    struct stat status;
    return lstat(program, &status) == 0 && S_ISREG(status.st_mode);
}

char *paths_lib(const char *name)
{
    AUTO_FREE char *prefix = prefix_dir();
    return xasprintf("%s" LIB_DIR "/%s", prefix, name);
}

static char *own_dir(const char *xdg_name, const char *under_home, const char *suffix)
{
    if (geteuid() == 0)
        return xasprintf("/var/lib/cellbridge%s", suffix);
    const char *xdg_dir = setting(xdg_name);
    if (xdg_dir)
        return xasprintf("%s/cellbridge%s", xdg_dir, suffix);
    const char *home = setting("HOME");
    return xasprintf("%s/%s/cellbridge%s", home ? home : ".", under_home, suffix);
}

char *paths_state_dir(void)
{
    const char *chosen = setting("CELLBRIDGE_STATE_DIR");
    return chosen ? xstrdup(chosen) : own_dir("XDG_STATE_HOME", ".local/state", "");
}

char *paths_template_dir(void)
{
    const char *chosen = setting("CELLBRIDGE_TEMPLATE_DIR");
    if (chosen)
        return xstrdup(chosen);
    AUTO_FREE char *prefix = prefix_dir();
    return is_checkout(prefix) ? xasprintf("%s/templates", prefix)
                               : own_dir("XDG_DATA_HOME", ".local/share", "/templates");
}
