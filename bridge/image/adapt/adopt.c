#include "image/adapt/adopt.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "base/path.h"
#include "builder/layout.h"
#include "image/adapt/access.h"
#include "image/adapt/accounts.h"
#include "image/adapt/kernels.h"
#include "image/files.h"
#include "protocol/sandbox_variables.h"

#define USER_BASE IMAGE_TOP "/user"

/* As in templates/common/defaults.yaml. */
static const char *const DEFAULTS[][2] = {
    {"HOME", LAYOUT_HOME},
    {"USER", "user"},
    {"LOGNAME", "user"},
    {"SHELL", "/bin/bash"},
    {"LANG", "C.UTF-8"},
    {"PIP_DISABLE_PIP_VERSION_CHECK", "1"},
    {"MPLCONFIGDIR", LAYOUT_MATPLOTLIB},
    {"DUCKDB_JE_MALLOC_CONF", "dirty_decay_ms:0"},
    {"NODE_PATH", LAYOUT_NODE "/lib/node_modules"},
    {"NPM_CONFIG_PREFIX", LAYOUT_NODE},
};

static const char *const WRITTEN_FOLDERS[] = {"HOME", "MPLCONFIGDIR", "NPM_CONFIG_PREFIX",
                                              SANDBOX_VARIABLE_WORKDIR};

/* Each folder once, and none within `unwanted`. */
static void set_path(json_t *env, const char *folders, const char *unwanted)
{
    AUTO_FREE char *copy = xstrdup(folders);
    AUTO_JSON json_t *seen = json_object();
    AUTO_BUFFER buffer path = {0};
    for (char *rest = copy, *folder; (folder = strsep(&rest, ":"));) {
        if (*folder && !json_object_get(seen, folder) &&
            !(unwanted && path_is_within(folder, unwanted)))
            buffer_printf(&path, "%s%s", path.len ? ":" : "", folder);
        json_object_set_new(seen, folder, json_true());
    }
    json_object_set_new(env, "PATH", json_from_text(buffer_span(&path)));
}

/* A Python that we brought before must not pass for the image's. */
static void forget_earlier_run(json_t *env)
{
    const char *path = json_get_string(env, "PATH") ?: "";
    set_path(env, *path ? path : IMAGE_DEFAULT_PATH, IMAGE_TOP);
    if (strcmp(json_get_string(env, "VIRTUAL_ENV") ?: "", KERNELS_OUR_VENV) == 0)
        json_object_del(env, "VIRTUAL_ENV");
}

/* Makes `pip install` work for `user`. Returns the prefix that it installs to. */
static const char *let_user_install(const json_t *python, json_t *env, error *err)
{
    const char *venv = json_get_string(python, "venv");
    if (venv) {
        json_object_set_new(env, "VIRTUAL_ENV", json_string(venv));
        return access_let_user_change(venv, err) ? venv : NULL;
    }
    /* What the image installed with --user stays in sight, though HOME changes. */
    const char *own_base = json_get_string(python, "user_base");
    const char *own_site = json_get_string(python, "user_site");
    bool is_used = json_object_get(env, "PYTHONUSERBASE") || access(own_site, F_OK) == 0;
    const char *base = is_used ? own_base : USER_BASE;
    AUTO_FREE char *site =
        xasprintf("%s%s", base, span_after(span_of(own_site), strlen(own_base)).data);
    json_object_set_new(env, "PYTHONUSERBASE", json_string(base));
    if (json_is_true(json_object_get(python, "is_managed")))
        json_object_set_new(env, "PIP_BREAK_SYSTEM_PACKAGES", json_string("1"));
    return file_make_dirs(AT_FDCWD, site, 0755, err) && access_let_user_change(base, err) ? base
                                                                                          : NULL;
}

static void complete(json_t *env, const char *pips_prefix, const char *workdir)
{
    for (size_t i = 0; i < ARRAY_LEN(DEFAULTS); i++)
        if (!json_object_get(env, DEFAULTS[i][0]))
            json_object_set_new(env, DEFAULTS[i][0], json_string(DEFAULTS[i][1]));
    AUTO_FREE char *path = xasprintf(PATHS_RUNTIME_MOUNT "/bin:%s:" IMAGE_SHIMS ":%s/bin:%s/bin",
                                     json_get_string(env, "PATH"), pips_prefix,
                                     json_get_string(env, "NPM_CONFIG_PREFIX"));
    set_path(env, path, NULL);
    files_note_workdir(env, workdir);
}

static bool open_to_user(const json_t *python, const json_t *env, error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(WRITTEN_FOLDERS); i++) {
        const char *folder = json_get_string(env, WRITTEN_FOLDERS[i]) ?: "";
        if (*folder == '/' && !access_let_user_write(folder, err))
            return error_wrap(err, "%s", WRITTEN_FOLDERS[i]);
    }
    access_let_user_reach(json_get_string(python, "executable"));
    const json_t *modules = json_object_get(python, "path");
    for (size_t i = 0; i < json_array_size(modules); i++)
        access_let_user_reach(json_string_value(json_array_get(modules, i)) ?: "");
    AUTO_FREE char *programs = xstrdup(json_get_string(env, "PATH"));
    for (char *rest = programs, *folder; (folder = strsep(&rest, ":"));)
        access_let_user_reach(folder);
    return true;
}

bool adopt_root(json_t *env, const char *workdir, const char *user, error *err)
{
    forget_earlier_run(env);
    AUTO_FREE char *home = accounts_home_of(user);
    AUTO_JSON json_t *as_in_image = json_pack("{so}", "HOME", json_from_text(span_of(home)));
    json_object_update(as_in_image, env);
    AUTO_JSON json_t *python = kernels_install(as_in_image, err);
    const char *pips_prefix = python ? let_user_install(python, env, err) : NULL;
    if (!pips_prefix)
        return false;
    complete(env, pips_prefix, workdir);
    return open_to_user(python, env, err) && files_write_variables("/", env, err);
}
