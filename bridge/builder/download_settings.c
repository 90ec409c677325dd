#include "builder/download_settings.h"

#include "base/alloc.h"
#include "base/json.h"
#include "builder/layout.h"
#include "builder/tree.h"

#include <fnmatch.h>
#include <sys/stat.h>

/* Named one by one: other settings, such as PIP_USER, would install things in the wrong place. */
static const char *const VARIABLES[] = {
    "*_PROXY",           "PIP_*INDEX*",           "PIP_*CERT",
    "PIP_*TIMEOUT",      "PIP_FIND_LINKS",        "PIP_TRUSTED_HOST",
    "PIP_RETRIES",       "PIP_CONFIG_FILE",       "NPM_CONFIG_*REGISTRY",
    "NPM_CONFIG_CAFILE", "NPM_CONFIG_USERCONFIG", "NODE_EXTRA_CA_CERTS",
    "SSL_CERT_FILE",     "REQUESTS_CA_BUNDLE",    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
};

/* Where the variable is not set, the first of its files that exists stands in. */
static const struct {
    const char *variable;
    const char *path; /* from the operator's home, unless absolute */
} USUAL_FILES[] = {
    {"PIP_CONFIG_FILE", ".config/pip/pip.conf"}, {"PIP_CONFIG_FILE", ".pip/pip.conf"},
    {"PIP_CONFIG_FILE", "/etc/pip.conf"},        {"NPM_CONFIG_USERCONFIG", ".npmrc"},
    {"NPM_CONFIG_USERCONFIG", "/etc/npmrc"},
};

static bool is_download_setting(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(VARIABLES); i++)
        if (fnmatch(VARIABLES[i], name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static bool lend(download_settings *settings, int root_fd, json_t *env, const char *name,
                 const char *value, error *err)
{
    struct stat info;
    bool is_path = *value == '/' && stat(value, &info) == 0;
    AUTO_FREE char *inside = NULL;
    if (is_path && S_ISREG(info.st_mode)) {
        inside = xasprintf("%s/%s", LAYOUT_SCRATCH, name);
        if (!tree_copy(value, root_fd, inside, &(tree_copy_options){.owner = TREE_USER}, err))
            return false;
    } else if (is_path && S_ISDIR(info.st_mode) &&
               settings->input_count < ARRAY_LEN(settings->inputs)) {
        inside = xasprintf("/dev/build/%s", name);
        settings->inputs[settings->input_count++] =
            (build_container_input){.host_path = xstrdup(value), .name = xstrdup(name)};
    }
    json_object_set_new(env, name, json_from_text(span_of(inside ? inside : value)));
    return true;
}

bool download_settings_collect(download_settings *settings, int root_fd, json_t *env, error *err)
{
    for (char **entry = environ; *entry; entry++) {
        const char *equals = strchrnul(*entry, '=');
        AUTO_FREE char *name = xstrndup(*entry, (size_t)(equals - *entry));
        if (*equals && is_download_setting(name) &&
            !lend(settings, root_fd, env, name, equals + 1, err))
            return false;
    }
    const char *home = getenv("HOME");
    for (size_t i = 0; i < ARRAY_LEN(USUAL_FILES); i++) {
        const char *variable = USUAL_FILES[i].variable;
        const char *file = USUAL_FILES[i].path;
        AUTO_FREE char *path =
            *file == '/' || !home ? xstrdup(file) : xasprintf("%s/%s", home, file);
        if (*path == '/' && !json_object_get(env, variable) && access(path, R_OK) == 0 &&
            !lend(settings, root_fd, env, variable, path, err))
            return false;
    }
    return true;
}

void download_settings_release(download_settings *settings)
{
    for (size_t i = 0; i < settings->input_count; i++) {
        free((char *)settings->inputs[i].host_path);
        free((char *)settings->inputs[i].name);
    }
}
