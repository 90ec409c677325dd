#include "sandbox/template/languages.h"

#include "base/json.h"
#include "sandbox/template/template.h"

static void add_language(json_t *languages, const char *language, const char *template_name,
                         const char *display_name)
{
    json_object_set_new(
        languages, language,
        json_pack("{s:s, s:s}", "template", template_name, "display_name", display_name));
}

json_t *template_languages_of(const char *name, error *err)
{
    template *t = template_open(name, err);
    if (!t)
        return NULL;
    json_t *languages = json_object();
    for (size_t i = 0; i < template_kernel_count(t); i++) {
        const template_kernel *kernel = template_kernel_at(t, i);
        add_language(languages, kernel->language, template_name(t), kernel->display_name);
    }
    template_free(t);
    return languages;
}

json_t *template_languages(void)
{
    error ignored;
    json_t *languages = template_languages_of(TEMPLATE_DEFAULT, &ignored);
    if (!languages) {
        languages = json_object();
        add_language(languages, "python", TEMPLATE_DEFAULT, "Python");
    }
    AUTO_JSON json_t *names = template_names();
    for (size_t i = 0; i < json_array_size(names); i++) {
        AUTO_JSON json_t *more =
            template_languages_of(json_string_value(json_array_get(names, i)), &ignored);
        json_object_update_missing(languages, more);
    }
    return languages;
}
