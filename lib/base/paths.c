#include "base/paths.h"

#include "base/alloc.h"

#include <libgen.h>
#include <stdbool.h>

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

/* A checkout has build/cellbridge beside build/lib; an installation has bin beside lib. */
static char *prefix_dir(bool *is_checkout)
{
    AUTO_FREE char *executable = paths_executable();
    char *dir = dirname(executable);
    AUTO_FREE char *beside = xasprintf("%s/lib/cellbridge", dir);
    *is_checkout = access(beside, F_OK) == 0;
    return xstrdup(*is_checkout ? dir : dirname(dir));
}

char *paths_lib(const char *name)
{
    bool is_checkout;
    AUTO_FREE char *prefix = prefix_dir(&is_checkout);
    return xasprintf("%s/lib/cellbridge/%s", prefix, name);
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

char *paths_installed_template_dir(void)
{
    return own_dir("XDG_DATA_HOME", ".local/share", "/templates");
}

char *paths_template_dir(void)
{
    const char *chosen = setting("CELLBRIDGE_TEMPLATE_DIR");
    if (chosen)
        return xstrdup(chosen);
    bool is_checkout;
    AUTO_FREE char *prefix = prefix_dir(&is_checkout);
    return is_checkout ? xasprintf("%s/templates", prefix) : paths_installed_template_dir();
}
