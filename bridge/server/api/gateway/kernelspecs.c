#include "server/api/gateway/kernelspecs.h"

#include "templates/languages.h"

#define DEFAULT_NAME "python3"
#define INSTALLED_PREFIX "cellbridge-"

const char *kernelspecs_name(const char *language)
{
    return strcmp(language, "python") == 0 ? DEFAULT_NAME : language;
}

const char *kernelspecs_language(const char *name)
{
    if (!name || !*name || strcmp(name, DEFAULT_NAME) == 0)
        return "python";
    return span_starts_with(span_of(name), INSTALLED_PREFIX) ? name + strlen(INSTALLED_PREFIX)
                                                             : name;
}

static json_t *describe(const char *language, const json_t *offer)
{
    return json_pack("{s:s, s:{}, s:{s:s, s:s+, s:[], s:{}, s:s, s:{s:b}}}", "name",
                     kernelspecs_name(language), "resources", "spec", "language", language,
                     "display_name", json_get_string(offer, "display_name"), " (cellbridge)",
                     "argv", "env", "interrupt_mode", "message", "metadata", "debugger",
                     strcmp(language, "python") == 0);
}

void kernelspecs_list(api_request *request)
{
    AUTO_JSON json_t *languages = template_languages(scope_template_catalog(request->scope));
    json_t *specs = json_object();
    const char *language;
    json_t *offer;
    json_object_foreach (languages, language, offer)
        json_object_set_new(specs, kernelspecs_name(language), describe(language, offer));
    api_reply(request, 200, json_pack("{s:s, s:o}", "default", DEFAULT_NAME, "kernelspecs", specs));
}

void kernelspecs_get(api_request *request)
{
    const char *name = http_param(request->http, "name");
    const char *language = kernelspecs_language(name);
    AUTO_JSON json_t *languages = template_languages(scope_template_catalog(request->scope));
    const json_t *offer = json_object_get(languages, language);
    if (offer)
        api_reply(request, 200, describe(language, offer));
    else
        api_refuse(request, ERR_NOT_FOUND, "kernelspec %s was not found", name);
}
