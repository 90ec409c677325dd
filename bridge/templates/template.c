/* Finds built templates in the store and reads their manifests. */
#include "templates/template.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "base/paths.h"
#include "protocol/sandbox_variables.h"

#include <ctype.h>
#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <strings.h>

struct template
{
    char *dir;
    char *root;
    json_t *manifest;
    template_kernel *kernels;
    size_t kernel_count;
};

bool template_is_name(const char *text)
{
    size_t len = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-_.");
    return isalnum((unsigned char)text[0]) && text[len] == '\0' && len <= TEMPLATE_MAX_NAME_LEN;
}

static bool has_name(const json_t *names, const char *wanted)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (name && strcasecmp(name, wanted) == 0)
            return true;
    }
    return false;
}

static bool read_kernel(json_t *entry, template_kernel *kernel)
{
    *kernel = (template_kernel){
        .interrupt_by_message = json_is_true(json_object_get(entry, "interrupt_by_message")),
        .misses_interrupts = json_is_true(json_object_get(entry, "misses_interrupts")),
        .native = json_is_true(json_object_get(entry, "native")),
        .from_zygote = json_is_true(json_object_get(entry, "from_zygote")),
        .checkpoints = json_is_true(json_object_get(entry, "checkpoints")),
        .forwards_descriptors = json_is_true(json_object_get(entry, "forwards_descriptors")),
        .listed_at_start = json_is_true(json_object_get(entry, "listed_at_start")),
        .startup_code = json_get_string(entry, "startup_code"),
        .set_variable_code = json_get_string(entry, "set_variable_code"),
        .restore_variables_code = json_get_string(entry, "restore_variables_code"),
    };
    return json_unpack(entry, "{s:s, s:s, s:o, s:o, s:o}", "language", &kernel->language,
                       "display_name", &kernel->display_name, "aliases", &kernel->aliases, "argv",
                       &kernel->argv, "env", &kernel->env) == 0;
}

static bool read_manifest(template *t, error *err)
{
    AUTO_FREE char *path = xasprintf("%s/template.json", t->dir);
    if (json_get_integer(t->manifest, "format", 0) != TEMPLATE_FORMAT)
        return error_set(err, ERR_UNSUPPORTED,
                         "%s is not in format %d; build the template again with this cellbridge",
                         path, TEMPLATE_FORMAT);

    const json_t *kernels = json_object_get(t->manifest, "kernels");
    t->kernel_count = json_array_size(kernels);
    t->kernels = xalloc((t->kernel_count + 1) * sizeof *t->kernels);
    bool whole = t->kernel_count > 0 && template_name(t) && template_version(t) &&
                 json_is_object(template_env(t)) && json_is_array(template_zygote_argv(t));
    for (size_t i = 0; whole && i < t->kernel_count; i++)
        whole = read_kernel(json_array_get(kernels, i), &t->kernels[i]);
    return whole || error_set(err, ERR_INTERNAL, "%s is damaged; build the template again", path);
}

template *template_from_manifest(const char *dir, json_t *manifest, error *err)
{
    AUTO_TEMPLATE template *t = xalloc(sizeof *t);
    t->dir = xstrdup(dir);
    t->root = xasprintf("%s/root", dir);
    t->manifest = json_incref(manifest);
    return read_manifest(t, err) ? TAKE(t) : NULL;
}

template *template_open_dir(const char *dir, error *err)
{
    AUTO_FREE char *path = xasprintf("%s/template.json", dir);
    AUTO_BUFFER buffer text = {0};
    if (!file_read(AT_FDCWD, path, TEMPLATE_MAX_MANIFEST_LEN, &text, err))
        return NULL;
    AUTO_JSON json_t *manifest = json_parse_object(buffer_span(&text), err);
    if (!manifest)
        error_prefix(err, "%s", path);
    return manifest ? template_from_manifest(dir, manifest, err) : NULL;
}

void template_free(template *t)
{
    if (!t)
        return;
    json_decref(t->manifest);
    free(t->kernels);
    free(t->root);
    free(t->dir);
    free(t);
}

bool template_current_dir(const char *name, char *dir, size_t size, error *err)
{
    if (!template_is_name(name))
        return error_set(err, ERR_NOT_FOUND, "not a template's name");
    AUTO_FREE char *store = paths_template_dir();
    AUTO_FREE char *link = xasprintf("%s/%s/current", store, name);
    AUTO_FREE char *resolved = realpath(link, NULL);
    if (!resolved)
        return error_errno(err, errno, "find template %s", name);
    return (size_t)snprintf(dir, size, "%s", resolved) < size ||
           error_errno(err, ENAMETOOLONG, "find template %s", name);
}

json_t *template_names(void)
{
    json_t *names = json_array();
    AUTO_FREE char *store = paths_template_dir();
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(store, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        char dir[PATH_MAX];
        if (template_current_dir(entries[i]->d_name, dir, sizeof dir, NULL))
            json_array_append_new(names, json_string(entries[i]->d_name));
        free(entries[i]);
    }
    return names;
}

json_t *template_catalog(void)
{
    AUTO_JSON json_t *names = template_names();
    json_t *catalog = json_object();
    for (size_t i = 0; i < json_array_size(names); i++) {
        AUTO_TEMPLATE template *t =
            template_open(json_string_value(json_array_get(names, i)), NULL);
        if (t)
            json_object_set(catalog, t->dir, t->manifest);
    }
    return catalog;
}

static template *open_by_alias(const char *alias, error *err)
{
    AUTO_JSON json_t *names = template_names();
    AUTO_BUFFER buffer known = {0};
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        char dir[PATH_MAX];
        if (!template_current_dir(name, dir, sizeof dir, NULL))
            continue;
        AUTO_TEMPLATE template *t = template_open_dir(dir, NULL);
        if (t && (strcasecmp(name, alias) == 0 || has_name(template_aliases(t), alias)))
            return TAKE(t);
        buffer_printf(&known, "%s%s", known.len ? ", " : "", name);
    }
    error_format(err, ERR_NOT_FOUND,
                 "template '%.100s' was not found (built templates: %s); "
                 "`cellbridge template build NAME` builds one",
                 alias, known.len ? buffer_string(&known) : "none");
    return NULL;
}

template *template_open(const char *name, error *err)
{
    char dir[PATH_MAX];
    error why;
    if (template_current_dir(name, dir, sizeof dir, &why))
        return template_open_dir(dir, err);
    if (why.code != ERR_DENIED)
        return open_by_alias(name, err);
    error_format(err, ERR_NOT_FOUND,
                 "template '%s' was built by another user, and only they can read it; build it as "
                 "this user, in a store of your own (CELLBRIDGE_TEMPLATE_DIR)",
                 name);
    return NULL;
}

const json_t *template_manifest(const template *t)
{
    return t->manifest;
}

const char *template_name(const template *t)
{
    return json_get_string(t->manifest, "name");
}

const char *template_version(const template *t)
{
    return json_get_string(t->manifest, "version");
}

const char *template_description(const template *t)
{
    const char *description = json_get_string(t->manifest, "description");
    return description ? description : "";
}

const json_t *template_aliases(const template *t)
{
    return json_object_get(t->manifest, "aliases");
}

const char *template_dir(const template *t)
{
    return t->dir;
}

const char *template_root(const template *t)
{
    return t->root;
}

bool template_borrows_host(const template *t)
{
    return json_is_true(json_object_get(t->manifest, "borrows_host"));
}

const json_t *template_image(const template *t)
{
    return json_object_get(t->manifest, "image");
}

const json_t *template_env(const template *t)
{
    return json_object_get(t->manifest, "env");
}

const json_t *template_zygote_argv(const template *t)
{
    return json_object_get(t->manifest, "zygote");
}

sandbox_limits template_default_limits(const template *t)
{
    return sandbox_limits_from_json(json_object_get(t->manifest, "limits"));
}

bool template_has_desktop(const template *t)
{
    return json_object_get(template_env(t), SANDBOX_VARIABLE_DESKTOP) != NULL;
}

const char *template_start_command(const template *t)
{
    return json_get_string(t->manifest, "start");
}

size_t template_kernel_count(const template *t)
{
    return t->kernel_count;
}

const template_kernel *template_kernel_at(const template *t, size_t index)
{
    return &t->kernels[index];
}

/* For a sandbox, which can read no recipe and no template but its own. */
static const char *hint_for_language(const char *language)
{
    static const struct {
        const char *names[7];
        const char *hint;
    } shipped[] = {
        {{"javascript", "js", "node", "typescript", "ts"},
         ". A sandbox made from the template 'data-analysis' has that language"},
        {{"r", "java", "ruby", "rb", "cpp", "c++"},
         ". A sandbox made from the template 'polyglot' has that language"},
    };
    for (size_t i = 0; i < ARRAY_LEN(shipped); i++)
        for (const char *const *name = shipped[i].names; *name; name++)
            if (strcasecmp(*name, language) == 0)
                return shipped[i].hint;
    return "";
}

const template_kernel *template_find_kernel(const template *t, const char *language, error *err)
{
    for (size_t i = 0; i < t->kernel_count; i++) {
        const template_kernel *kernel = &t->kernels[i];
        if (!language || strcasecmp(kernel->language, language) == 0 ||
            has_name(kernel->aliases, language))
            return kernel;
    }
    AUTO_BUFFER buffer known = {0};
    for (size_t i = 0; i < t->kernel_count; i++)
        buffer_printf(&known, "%s%s", i ? ", " : "", t->kernels[i].language);
    error_format(err, ERR_INVALID, "template '%s' has no language '%.100s'; it has: %s%s",
                 template_name(t), language, buffer_string(&known), hint_for_language(language));
    return NULL;
}
