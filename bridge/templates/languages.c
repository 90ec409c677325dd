#include "templates/languages.h"

#include "base/json.h"

static void add_language(json_t *languages, const char *language, const char *template_name,
                         const char *display_name)
{
    json_object_set_new(
        languages, language,
        json_pack("{s:s, s:s}", "template", template_name, "display_name", display_name));
}

json_t *template_languages_of(const template *t)
{
    json_t *languages = json_object();
    for (size_t i = 0; i < template_kernel_count(t); i++) {
        const template_kernel *kernel = template_kernel_at(t, i);
        add_language(languages, kernel->language, template_name(t), kernel->display_name);
    }
    return languages;
}

json_t *template_languages(json_t *catalog)
{
    AUTO_JSON json_t *owned = catalog;
    AUTO_JSON json_t *of_others = json_object();
    json_t *languages = json_object();
    add_language(languages, "python", TEMPLATE_DEFAULT, "Python");
    const char *dir;
    json_t *manifest;
    json_object_foreach (catalog, dir, manifest) {
        AUTO_TEMPLATE template *t = template_from_manifest(dir, manifest, NULL);
        AUTO_JSON json_t *offered = t ? template_languages_of(t) : NULL;
        if (t && strcmp(template_name(t), TEMPLATE_DEFAULT) == 0)
            json_object_update(languages, offered);
        else
            json_object_update_missing(of_others, offered);
    }
    json_object_update_missing(languages, of_others);
    return languages;
}
