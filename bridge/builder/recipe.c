#include "builder/recipe.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "base/path.h"
#include "builder/yaml_schema.h"
#include "protocol/isolation_kind.h"
#include "templates/template.h"

#include <ctype.h>
#include <libgen.h>
#include <sys/stat.h>

struct recipe {
    char *path;
    char *dir;
    json_t *fields;
    json_t *lines;
};

static const char *const ROOT_KEYS[] = {"extends", "rootfs", "image"};
static const char *const DOCKERFILES[] = {"Dockerfile", "Containerfile", "e2b.Dockerfile",
                                          "dockerfile"};

static const char *check_name(const char *text)
{
    return template_is_name(text) ? NULL
                                  : "is not a name: use up to 63 lower-case letters, digits, "
                                    "'-', '_' and '.', and start with a letter or digit";
}

static const char *check_variable(const char *text)
{
    return *text && !strchr(text, '=') ? NULL : "is not a variable's name";
}

static const char *check_package(const char *text)
{
    return *text && *text != '-' ? NULL : "is not a package; options go in a requirements file";
}

static const char *check_module(const char *text)
{
    const char *end = text;
    while (isalnum((unsigned char)*end) || *end == '_' || *end == '.')
        end++;
    return end > text && !*end ? NULL : "is not a module's name, as `import` takes it";
}

static const char *check_filled(const char *text)
{
    return *text ? NULL : "is empty";
}

static const char *check_absolute(const char *text)
{
    return *text == '/' ? NULL : "is not an absolute path in the sandbox";
}

static const char *check_isolation(const char *text)
{
    isolation_kind kind;
    return isolation_kind_parse(text, &kind, NULL) ? NULL : "is neither namespaces nor gvisor";
}

static const yaml_field LIMIT_FIELDS[] = {
    {"cpu_count", .kind = FIELD_COUNT},
    {"memory_mb", .kind = FIELD_COUNT},
    {"max_processes", .kind = FIELD_COUNT},
    {"disk_mb", .kind = FIELD_COUNT},
    {0},
};

static const yaml_field KERNEL_FIELDS[] = {
    {"kernelspec", FIELD_TEXT, .check = check_filled},
    {"argv", .kind = FIELD_LIST},
    {"display_name", .kind = FIELD_TEXT},
    {"aliases", FIELD_LIST, .check = check_filled},
    {"env", FIELD_MAP, .check_key = check_variable},
    {"needs", FIELD_MAP, .check_key = check_filled},
    {"packages", FIELD_LIST, .check = check_package},
    {"npm", FIELD_LIST, .check = check_package},
    {"setup", .kind = FIELD_TEXT},
    {"startup_code", .kind = FIELD_TEXT},
    {"set_variable_code", .kind = FIELD_TEXT},
    {"restore_variables_code", .kind = FIELD_TEXT},
    {"interrupt_by_message", .kind = FIELD_FLAG},
    {"misses_interrupts", .kind = FIELD_FLAG},
    {"forwards_descriptors", .kind = FIELD_FLAG},
    {"listed_at_start", .kind = FIELD_FLAG},
    {"native", .kind = FIELD_FLAG},
    {"from_zygote", .kind = FIELD_FLAG},
    {"checkpoints", .kind = FIELD_FLAG},
    {0},
};

static const yaml_field RECIPE_FIELDS[] = {
    {"format", .kind = FIELD_COUNT},
    {"name", FIELD_TEXT, .check = check_name},
    {"description", .kind = FIELD_TEXT},
    {"aliases", FIELD_LIST, .check = check_name},
    {"extends", FIELD_TEXT, .check = check_filled},
    {"rootfs", FIELD_TEXT, .check = check_filled},
    {"image", FIELD_TEXT, .check = check_filled},
    {"packages", FIELD_LIST, .check = check_package},
    {"requirements", FIELD_TEXT, .check = check_filled},
    {"npm", FIELD_LIST, .check = check_package},
    {"kernels", FIELD_SECTIONS, .check_key = check_name, .fields = KERNEL_FIELDS},
    {"preload", FIELD_LIST, .check = check_module},
    {"env", FIELD_MAP, .check_key = check_variable},
    {"files", FIELD_MAP, .check = check_absolute, .check_key = check_filled},
    {"setup", .kind = FIELD_TEXT},
    {"start", .kind = FIELD_TEXT},
    {"isolation", FIELD_TEXT, .check = check_isolation},
    {"limits", FIELD_SECTION, .fields = LIMIT_FIELDS},
    {0},
};

static bool check_combinations(const recipe *r, error *err)
{
    if (json_get_integer(r->fields, "format", RECIPE_FORMAT) != RECIPE_FORMAT) {
        error_format(err, ERR_UNSUPPORTED, "this cellbridge reads only format %d", RECIPE_FORMAT);
        return recipe_blame(r, "format", NULL, err);
    }
    const char *first = NULL;
    for (size_t i = 0; i < ARRAY_LEN(ROOT_KEYS); i++) {
        if (!recipe_get(r, ROOT_KEYS[i]))
            continue;
        if (first) {
            error_format(err, ERR_INVALID, "cannot go with `%s`, which brings its own root", first);
            return recipe_blame(r, ROOT_KEYS[i], NULL, err);
        }
        first = ROOT_KEYS[i];
    }
    return true;
}

recipe *recipe_parse(span text, const char *path, error *err)
{
    AUTO_FREE char *copy = xstrdup(path);
    AUTO_RECIPE recipe *r = xalloc(sizeof *r);
    r->path = xstrdup(path);
    r->dir = xstrdup(dirname(copy));
    r->lines = json_object();
    r->fields = yaml_schema_read(text, path, RECIPE_FIELDS, r->lines, err);
    return r->fields && check_combinations(r, err) ? TAKE(r) : NULL;
}

static bool name_after_folder(recipe *r, error *err)
{
    AUTO_FREE char *dir = recipe_find(r, ".", err);
    if (!dir)
        return false;
    char *name = basename(dir);
    for (char *letter = name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    if (!template_is_name(name))
        return error_set(err, ERR_INVALID, "%s: add a `name:`, since the folder's name '%s' %s",
                         r->path, name, check_name(name));
    json_object_set_new(r->fields, "name", json_string(name));
    return true;
}

const char *recipe_find_dockerfile(const char *dir)
{
    for (size_t i = 0; i < ARRAY_LEN(DOCKERFILES); i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", dir, DOCKERFILES[i]);
        if (access(path, F_OK) == 0)
            return DOCKERFILES[i];
    }
    return NULL;
}

const char *recipe_unused_dockerfile(const recipe *r)
{
    for (size_t i = 0; i < ARRAY_LEN(ROOT_KEYS); i++)
        if (recipe_get(r, ROOT_KEYS[i]))
            return NULL;
    return recipe_find_dockerfile(r->dir);
}

static recipe *stand_for_dockerfile(const char *dir, const char *name, error *err)
{
    AUTO_FREE char *path = xasprintf("%s/%s", dir, name);
    AUTO_RECIPE recipe *r = recipe_parse(SPAN(""), path, err);
    if (!r)
        return NULL;
    json_object_set_new(r->fields, "image", json_string(name));
    return name_after_folder(r, err) ? TAKE(r) : NULL;
}

recipe *recipe_load(const char *path, error *err)
{
    struct stat info;
    bool is_folder = stat(path, &info) == 0 && S_ISDIR(info.st_mode);
    const char *separator = is_folder && path[strlen(path) - 1] == '/' ? "" : "/";
    AUTO_FREE char *file =
        is_folder ? xasprintf("%s%stemplate.yaml", path, separator) : xstrdup(path);
    const char *dockerfile =
        is_folder && access(file, F_OK) < 0 ? recipe_find_dockerfile(path) : NULL;
    if (dockerfile)
        return stand_for_dockerfile(path, dockerfile, err);
    AUTO_BUFFER buffer text = {0};
    if (!file_read(AT_FDCWD, file, RECIPE_MAX_LEN, &text, err))
        return NULL;
    AUTO_RECIPE recipe *r = recipe_parse(buffer_span(&text), file, err);
    return r && (recipe_get(r, "name") || name_after_folder(r, err)) ? TAKE(r) : NULL;
}

void recipe_free(recipe *r)
{
    if (!r)
        return;
    json_decref(r->fields);
    json_decref(r->lines);
    free(r->dir);
    free(r->path);
    free(r);
}

json_t *recipe_get(const recipe *r, const char *key)
{
    return json_object_get(r->fields, key);
}

const char *recipe_text(const recipe *r, const char *key)
{
    return json_get_string(r->fields, key);
}

char *recipe_find(const recipe *r, const char *name, error *err)
{
    AUTO_FREE char *path = *name == '/' ? xstrdup(name) : xasprintf("%s/%s", r->dir, name);
    char *real = realpath(path, NULL);
    if (!real)
        error_errno(err, errno, "%s", path);
    return real;
}

char *recipe_find_inside(const recipe *r, const char *name, error *err)
{
    AUTO_FREE char *dir = recipe_find(r, ".", err);
    AUTO_FREE char *path = dir ? recipe_find(r, name, err) : NULL;
    if (!path)
        return NULL;
    if (path_is_within(path, dir))
        return TAKE(path);
    error_format(err, ERR_INVALID, "%s is outside the template's folder; copy it there", path);
    return NULL;
}

bool recipe_blame(const recipe *r, const char *key, const char *item, error *err)
{
    AUTO_FREE char *path = item ? xasprintf("%s.%s", key, item) : xstrdup(key);
    int64_t line = json_get_integer(r->lines, path, json_get_integer(r->lines, key, 0));
    if (line == 0)
        return error_wrap(err, "%s", r->path);
    return error_wrap(err, "%s:%lld: %s", r->path, (long long)line, key);
}
