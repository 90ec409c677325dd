#include "builder/kernels.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "base/path.h"
#include "base/paths.h"
#include "builder/layout.h"
#include "builder/skeleton.h"
#include "builder/tree.h"
#include "templates/image_manifest.h"
#include "templates/placeholder.h"

static const size_t MAX_KERNELSPEC_LEN = MIB;

static const char KERNELSPEC_PATH[] =
    LAYOUT_HOME "/.local/share/jupyter/kernels:" LAYOUT_VENV "/share/jupyter/kernels:"
                "/usr/local/share/jupyter/kernels:/usr/share/jupyter/kernels";

static const char *const PREFIX_VARIABLES[] = {"VIRTUAL_ENV", "PYTHONUSERBASE", "CONDA_PREFIX"};

/* The files as a sandbox will see them. */
typedef struct {
    const plan *plan;
    int root_fd;
} view;

static bool is_on_host(const view *v, const char *path)
{
    return v->plan->borrows_host && skeleton_is_borrowed(path) && !strstr(path, "/..");
}

static bool exists(const view *v, const char *path)
{
    return is_on_host(v, path) ? access(path, F_OK) == 0 : tree_has(v->root_fd, path);
}

/* Looks for `name` in each folder of a colon-separated list, unless it is an absolute path. */
static char *search(const view *v, const char *folders, const char *name)
{
    if (*name == '/')
        return exists(v, name) || path_is_within(name, PATHS_RUNTIME_MOUNT) ? xstrdup(name) : NULL;
    AUTO_FREE char *copy = xstrdup(folders);
    for (char *rest = copy, *folder; (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
        if (*path == '/' && exists(v, path))
            return TAKE(path);
    }
    return NULL;
}

static char *find_program(const view *v, const char *name)
{
    return search(v, json_get_string(v->plan->env, "PATH"), name);
}

static bool check_needs(const view *v, json_t *kernel, error *err)
{
    const char *name;
    json_t *package;
    json_object_foreach (json_object_get(kernel, "needs"), name, package) {
        AUTO_FREE char *path = find_program(v, name);
        if (!path)
            return error_set(err, ERR_NOT_FOUND, "needs %s; install the package %s %s", name,
                             json_string_value(package),
                             v->plan->borrows_host ? "on the host" : "in `setup`");
    }
    return true;
}

static json_t *read_kernelspec(const view *v, const char *dir, error *err)
{
    AUTO_FREE char *path = xasprintf("%s/kernel.json", dir);
    AUTO_BUFFER buffer text = {0};
    if (is_on_host(v, path) ? !file_read(AT_FDCWD, path, MAX_KERNELSPEC_LEN, &text, err)
                            : !tree_read(v->root_fd, path, &text, err))
        return NULL;
    AUTO_JSON json_t *spec = json_parse_object(buffer_span(&text), err);
    json_t *argv = NULL, *env = NULL;
    const char *display_name = NULL, *interrupt_mode = "signal";
    if (!spec || !json_field_string_list(spec, "argv", &argv, err) ||
        !json_field_string_map(spec, "env", &env, err) ||
        !json_field_string(spec, "display_name", &display_name, err) ||
        !json_field_string(spec, "interrupt_mode", &interrupt_mode, err)) {
        error_prefix(err, "%s", path);
        return NULL;
    }
    for (size_t i = 0; i < json_array_size(argv); i++) {
        AUTO_FREE char *filled =
            placeholder_fill(json_string_value(json_array_get(argv, i)), "{resource_dir}", dir);
        json_array_set_new(argv, i, json_string(filled));
    }
    return json_pack("{s:O*, s:O*, s:s*, s:b}", "argv", argv, "env", env, "display_name",
                     display_name, "interrupt_by_message", strcmp(interrupt_mode, "message") == 0);
}

static bool add_kernelspec(const view *v, const char *name, json_t *kernel, error *err)
{
    /* In an image, pip installs beneath one of these. */
    AUTO_BUFFER buffer folders = {0};
    for (size_t i = 0; v->plan->on_image && i < ARRAY_LEN(PREFIX_VARIABLES); i++) {
        const char *prefix = json_get_string(v->plan->env, PREFIX_VARIABLES[i]);
        if (prefix)
            buffer_printf(&folders, "%s/share/jupyter/kernels:", prefix);
    }
    buffer_add_text(&folders, KERNELSPEC_PATH);
    AUTO_FREE char *dir = search(v, buffer_string(&folders), name);
    if (!dir)
        return error_set(err, ERR_NOT_FOUND, "there is no kernelspec '%s' in %s", name,
                         buffer_string(&folders));
    AUTO_JSON json_t *spec = read_kernelspec(v, dir, err);
    return spec && json_object_update(kernel, spec) == 0;
}

static bool any_argument_holds(const json_t *argv, const char *text)
{
    for (size_t i = 0; i < json_array_size(argv); i++)
        if (strstr(json_string_value(json_array_get(argv, i)), text))
            return true;
    return false;
}

static bool settle_command(const view *v, json_t *kernel, error *err)
{
    json_t *argv = json_object_get(kernel, "argv");
    if (!any_argument_holds(argv, "{connection_file}"))
        return error_set(err, ERR_INVALID, "its argv lacks {connection_file}");
    if (v->plan->on_image)
        image_manifest_adapt_command(argv);
    const char *name = json_string_value(json_array_get(argv, 0));
    AUTO_FREE char *program = find_program(v, name);
    if (!program)
        return error_set(err, ERR_NOT_FOUND, "its program %s is not in the template", name);
    json_array_set_new(argv, 0, json_string(program));
    if (!json_object_get(kernel, "forwards_descriptors"))
        json_object_set_new(kernel, "forwards_descriptors",
                            json_boolean(any_argument_holds(argv, "ipykernel")));
    return true;
}

static json_t *resolve(const view *v, const char *language, const json_t *given, error *err)
{
    AUTO_JSON json_t *own = json_deep_copy(given);
    AUTO_JSON json_t *kernel = json_pack("{s:s, s:s, s:[], s:{}}", "language", language,
                                         "display_name", language, "aliases", "env");
    const char *kernelspec = json_get_string(own, "kernelspec");
    if (!check_needs(v, own, err) || (kernelspec && !add_kernelspec(v, kernelspec, kernel, err)))
        return NULL;
    json_object_update_recursive(kernel, own);
    return settle_command(v, kernel, err) ? TAKE(kernel) : NULL;
}

static void replace_or_append(json_t *kernels, json_t *kernel)
{
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        if (json_equal(json_object_get(json_array_get(kernels, i), "language"),
                       json_object_get(kernel, "language"))) {
            json_array_set(kernels, i, kernel);
            return;
        }
    }
    json_array_append(kernels, kernel);
}

json_t *kernels_resolve(const plan *p, int root_fd, error *err)
{
    AUTO_JSON json_t *kernels = json_array();
    if (p->parent)
        json_array_extend(kernels, json_object_get(template_manifest(p->parent), "kernels"));
    const char *language;
    json_t *given;
    json_object_foreach (p->kernels, language, given) {
        AUTO_JSON json_t *kernel = resolve(&(view){p, root_fd}, language, given, err);
        if (!kernel) {
            error_prefix(err, "%s", language);
            recipe_blame(p->recipe, "kernels", language, err);
            return NULL;
        }
        replace_or_append(kernels, kernel);
    }
    return TAKE(kernels);
}
